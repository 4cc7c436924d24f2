import { shown, SiltError } from '../../base/errors.ts';
import { assertLambdaDepth, limitExceeded, type Limits } from '../../base/limits.ts';

export type PrimitiveType =
  | 'string'
  | 'long'
  | 'integer'
  | 'short'
  | 'byte'
  | 'float'
  | 'double'
  | `decimal(${number},${number})`
  | 'boolean'
  | 'binary'
  | 'date'
  | 'timestamp'
  | 'timestamp_ntz'
  | 'variant'
  | 'void';

export interface StructField {
  name: string;
  type: DataType;
  nullable: boolean;
  metadata: Record<string, unknown>;
}

export interface StructType {
  type: 'struct';
  fields: StructField[];
}

export interface ArrayType {
  type: 'array';
  elementType: DataType;
  containsNull: boolean;
}

export interface MapType {
  type: 'map';
  keyType: DataType;
  valueType: DataType;
  valueContainsNull: boolean;
}

export type DataType = PrimitiveType | StructType | ArrayType | MapType;

/** Keys of a column's metadata. */
export const GENERATION = 'delta.generationExpression';
export const DEFAULT = 'CURRENT_DEFAULT';
export const IDENTITY_STEP = 'delta.identity.step';

export const MAX_PRECISION = 38;

/** Narrowest first, each with the number of digits that its largest value has. */
export const INTEGER_DIGITS: Partial<Record<PrimitiveType, number>> = {
  byte: 3,
  short: 5,
  integer: 10,
  long: 19,
};

export function field(name: string, type: DataType, metadata: StructField['metadata'] = {}): StructField {
  return { name, type, nullable: true, metadata };
}

export function struct(fields: StructField[]): StructType {
  return { type: 'struct', fields };
}

export function arrayOf(elementType: DataType): ArrayType {
  return { type: 'array', elementType, containsNull: true };
}

export function mapOf(keyType: DataType, valueType: DataType): MapType {
  return { type: 'map', keyType, valueType, valueContainsNull: true };
}

export function isStruct(type: DataType): type is StructType {
  return typeof type !== 'string' && type.type === 'struct';
}

/** Whether parsed JSON has the shape of a type. A name that we do not know is refused where it is used. */
export function isDataType(value: unknown): value is DataType {
  if (typeof value === 'string') return true;
  const type = value as Exclude<DataType, string> | null | undefined;
  if (type?.type === 'array') return isDataType(type.elementType);
  if (type?.type === 'map') return isDataType(type.keyType) && isDataType(type.valueType);
  const isField = (child: StructField | null): boolean =>
    typeof child?.name === 'string' && typeof (child.metadata ?? {}) === 'object' && isDataType(child.type);
  return type?.type === 'struct' && Array.isArray(type.fields) && type.fields.every(isField);
}

export function isInteger(type: DataType): boolean {
  return typeof type === 'string' && type in INTEGER_DIGITS;
}

export function isFloating(type: DataType): boolean {
  return type === 'float' || type === 'double';
}

export function isNumeric(type: DataType): boolean {
  return isInteger(type) || isFloating(type) || decimalOf(type) !== undefined;
}

export function isTemporal(type: DataType): boolean {
  return type === 'date' || type === 'timestamp' || type === 'timestamp_ntz';
}

export function decimalOf(type: DataType): { precision: number; scale: number } | undefined {
  const match = typeof type === 'string' ? /^decimal\((\d+),\s*(\d+)\)$/.exec(type) : null;
  return match ? { precision: Number(match[1]), scale: Number(match[2]) } : undefined;
}

export function sameName(a: string, b: string): boolean {
  return a.toLowerCase() === b.toLowerCase();
}

export function findField(type: StructType, name: string): StructField | undefined {
  return type.fields.find((candidate) => sameName(candidate.name, name));
}

function childTypes(type: DataType): DataType[] {
  if (typeof type === 'string') return [];
  if (type.type === 'struct') return type.fields.map((child) => child.type);
  return type.type === 'array' ? [type.elementType] : [type.keyType, type.valueType];
}

export function containsType(type: DataType, wanted: PrimitiveType): boolean {
  return type === wanted || childTypes(type).some((child) => containsType(child, wanted));
}

/** Every field at every depth. */
export function allFields(type: DataType): StructField[] {
  return [...(isStruct(type) ? type.fields : []), ...childTypes(type).flatMap(allFields)];
}

/** Rebuilds a type with each field, at every depth, changed. */
export function mapFields(type: DataType, change: (field: StructField) => StructField): DataType {
  if (typeof type === 'string') return type;
  if (type.type === 'array') return { ...type, elementType: mapFields(type.elementType, change) };
  if (type.type === 'map')
    return {
      ...type,
      keyType: mapFields(type.keyType, change),
      valueType: mapFields(type.valueType, change),
    };
  return {
    ...type,
    fields: type.fields.map(change).map((child) => ({ ...child, type: mapFields(child.type, change) })),
  };
}

function depthOf(type: DataType, countsStructs = true): number {
  if (typeof type === 'string') return 0;
  const below = Math.max(0, ...childTypes(type).map((child) => depthOf(child, countsStructs)));
  return below + Number(countsStructs || !isStruct(type));
}

/** The type as people read it, such as `array<struct<a:long>>`. */
export function typeName(type: DataType): string {
  if (typeof type === 'string') return type;
  if (type.type === 'struct') {
    return `struct<${type.fields.map((child) => `${child.name}:${typeName(child.type)}`).join(',')}>`;
  }
  return `${type.type}<${childTypes(type).map(typeName).join(',')}>`;
}

const FORBIDDEN_IN_NAME = /[ ,;{}()=\p{Cc}]+/gu;

/** Makes a header or key into a name that a table without column mapping may hold. */
export function columnName(header: string, position: number): string {
  return header.trim().normalize('NFC').replace(FORBIDDEN_IN_NAME, '_') || `column_${position + 1}`;
}

function assertNames(type: DataType): void {
  if (isStruct(type)) {
    const seen = new Set<string>();
    for (const { name, metadata } of type.fields) {
      const isMapped = 'delta.columnMapping.physicalName' in metadata;
      if (name === '' || (!isMapped && name.search(FORBIDDEN_IN_NAME) >= 0)) {
        throw new SiltError(
          'invalid_schema',
          `Delta allows no spaces and none of ,;{}()= in a column name. Rename ${shown(name)}, in a query with AS, or set 'delta.columnMapping.mode' to 'name'.`,
        );
      }
      if (seen.has(name.toLowerCase())) {
        throw new SiltError(
          'invalid_schema',
          `Two columns are named ${shown(name)}; names ignore case. Rename one.`,
        );
      }
      seen.add(name.toLowerCase());
    }
  }
  childTypes(type).forEach(assertNames);
}

/** Refuses a schema that other engines could not read, or that is past a limit. */
export function assertValidSchema(
  schema: StructType,
  partitionColumns: readonly string[],
  limits: Limits,
): void {
  if (allFields(schema).length > limits.columns) {
    throw limitExceeded('The number of columns', limits.columns, 'Split the table, or keep some in a map.');
  }
  if (depthOf(schema) > limits.nestingDepth) {
    throw limitExceeded('The depth of nesting', limits.nestingDepth, 'Declare the column as STRING.');
  }
  assertLambdaDepth(depthOf(schema, false) - 1);
  assertNames(schema);
  for (const name of partitionColumns) {
    const type = findField(schema, name)?.type;
    if (typeof type !== 'string' || type === 'variant') {
      const cause = type ? `it is ${typeName(type)}` : 'the table has no such column';
      throw new SiltError('invalid_schema', `Cannot partition by ${shown(name)}: ${cause}.`);
    }
  }
  if (new Set(partitionColumns).size < partitionColumns.length) {
    throw new SiltError('invalid_schema', 'PARTITIONED BY names a column twice.');
  }
  if (partitionColumns.length > 0 && partitionColumns.length === schema.fields.length) {
    throw new SiltError('invalid_schema', 'At least one column must stay outside PARTITIONED BY.');
  }
}
