// What a table demands of every row, whichever way the row comes in.
import { type MisfitKind, raiseMisfit } from '../../formats/convert/misfit.ts';
import { mappingMode } from '../../protocol/schema/column-mapping.ts';
import type { Definition } from '../../protocol/features.ts';
import { CONSTRAINT_PREFIX } from '../../protocol/properties/properties.ts';
import {
  allFields,
  type DataType,
  GENERATION,
  sameName,
  type StructType,
} from '../../protocol/schema/schema.ts';
import { analyzeSpark, translateSpark } from '../../values/spark-expression.ts';
import { member, sqlOf, toSqlType } from '../../values/sql-types.ts';
import { jsonObject, jsonText } from '../../values/value-text.ts';
import { filledRows, type InputRows, isFilled } from './filled-columns.ts';

/** The column of an input that holds the row's number, or NULL. */
export const ROW_NUMBER = 'silt_row';

const SHOWN_COLUMNS = 20;

export interface Rule {
  kind: MisfitKind;
  isBroken: string;
  /** The names of the columns that it reads. */
  reads: string[];
}

function nullRules(value: string, type: DataType, isNullable: boolean, path: string[]): Rule[] {
  const own: Rule = {
    kind: { problem: 'null', path },
    isBroken: `${value} IS NULL`,
    reads: path.slice(0, 1),
  };
  const rules = isNullable ? [] : [own];
  if (typeof type === 'string') return rules;
  const item = `item_${path.length}`;
  const within = (inner: Rule[], condition: (isBroken: string) => string): Rule[] =>
    inner.map((rule) => ({ ...rule, isBroken: condition(rule.isBroken) }));
  const anyOf = (list: string) => (isBroken: string) =>
    `len(list_filter(${list}, lambda ${item}: ${isBroken})) > 0`;
  if (type.type === 'array') {
    return [
      ...rules,
      ...within(nullRules(item, type.elementType, type.containsNull, [...path, 'element']), anyOf(value)),
    ];
  }
  if (type.type === 'map') {
    return [
      ...rules,
      ...within(
        nullRules(item, type.valueType, type.valueContainsNull, [...path, 'value']),
        anyOf(`map_values(${value})`),
      ),
    ];
  }
  const inner = type.fields.flatMap((child, index) =>
    nullRules(member(value, child.name, index), child.type, child.nullable, [...path, child.name]),
  );
  return [...rules, ...within(inner, (isBroken) => `${value} IS NOT NULL AND ${isBroken}`)];
}

function check(description: string, holds: string, reads: string[]): Rule {
  // Delta wants true, where standard SQL would let null pass.
  return {
    kind: { problem: 'check', path: [], type: description },
    isBroken: `(${holds}) IS NOT TRUE`,
    reads,
  };
}

function columnsIn(text: string, schema: StructType): string[] {
  return analyzeSpark(text, schema).references.flatMap(({ path }) => path.slice(0, 1));
}

function statedRules(
  { schema, metadata: { configuration } }: Definition,
  omitted: readonly string[],
): Rule[] {
  const constraints = Object.entries(configuration).flatMap(([key, text]) =>
    key.startsWith(CONSTRAINT_PREFIX)
      ? [
          check(
            `the constraint ${key.slice(CONSTRAINT_PREFIX.length)} (${text})`,
            translateSpark(text, schema),
            columnsIn(text, schema),
          ),
        ]
      : [],
  );
  const invariants = allFields(schema).flatMap(({ metadata: { 'delta.invariants': json } }) => {
    const text =
      typeof json === 'string'
        ? (JSON.parse(json) as { expression: { expression: string } }).expression.expression
        : undefined;
    return text === undefined
      ? []
      : [check(`the invariant ${text}`, translateSpark(text, schema), columnsIn(text, schema))];
  });
  const columns = schema.fields.flatMap(({ name, type, metadata }, index) => {
    const generation = omitted.includes(name) ? undefined : (metadata[GENERATION] as string | undefined);
    const length = /^(?:var)?char\((\d+)\)$/i.exec(String(metadata.__CHAR_VARCHAR_TYPE_STRING))?.[1];
    return [
      ...(generation
        ? [
            check(
              `${name} = ${generation}`,
              `c${index} IS NOT DISTINCT FROM (${translateSpark(generation, schema)})::${sqlOf(type)}`,
              [name, ...columnsIn(generation, schema)],
            ),
          ]
        : []),
      ...(length
        ? [
            check(
              `the length limit of ${length} on ${name}`,
              `coalesce(length(c${index}) <= ${length}, true)`,
              [name],
            ),
          ]
        : []),
      ...(type === 'void' ? [check(`the type void of ${name}`, `c${index} IS NULL`, [name])] : []),
    ];
  });
  return [...constraints, ...invariants, ...columns];
}

/** Whether a flat row needs more than its types and NOT NULL looked at, which only a query can do. */
export function needsQuery(definition: Definition): boolean {
  return definition.schema.fields.some(isFilled) || statedRules(definition, []).length > 0;
}

/** The same, or it is not stored in one file under its own names. */
export function hasRules(definition: Definition): boolean {
  return (
    needsQuery(definition) ||
    definition.metadata.partitionColumns.length > 0 ||
    mappingMode(definition) !== 'none'
  );
}

export function rulesOf(definition: Definition, omitted: readonly string[] = []): Rule[] {
  const { schema, metadata } = definition;
  const columnRules = schema.fields.flatMap(({ name, type, nullable }, index): Rule[] => {
    const isPartition = metadata.partitionColumns.some((column) => sameName(column, name));
    const empty: Rule = {
      kind: { problem: 'emptyPartition', path: [name] },
      isBroken: `c${index} = ''`,
      reads: [name],
    };
    return [
      ...nullRules(`c${index}`, type, nullable, [name]),
      ...(isPartition && (type === 'string' || type === 'binary') ? [empty] : []),
    ];
  });
  return [...columnRules, ...statedRules(definition, omitted)];
}

/** The input with its omitted columns filled. It raises a misfit at the first row that breaks a rule. */
export function checkedRows(definition: Definition, input: InputRows): string {
  return enforced(definition.schema, filledRows(definition, input), rulesOf(definition, input.omitted));
}

export function enforced(schema: StructType, rows: string, rules: readonly Rule[]): string {
  if (rules.length === 0) return rows;
  const row = jsonObject(
    schema.fields
      .slice(0, SHOWN_COLUMNS)
      .map(({ name, type }, index) => [name, jsonText(`c${index}`, toSqlType(type))]),
  );
  const cases = rules.map(
    ({ kind, isBroken }) => `WHEN ${isBroken} THEN ${raiseMisfit(kind, row, ROW_NUMBER)}`,
  );
  return `FROM (${rows}) WHERE CASE ${cases.join(' ')} ELSE true END`;
}
