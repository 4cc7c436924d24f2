// Checks a constraint, default or generation expression before it is stored, since every later write must run it.
import { present } from '../../base/collections.ts';
import { shown, SiltError } from '../../base/errors.ts';
import { literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { Configuration } from '../../protocol/actions.ts';
import { CONSTRAINT_PREFIX } from '../../protocol/properties/properties.ts';
import {
  decimalOf,
  DEFAULT,
  findField,
  GENERATION,
  IDENTITY_STEP,
  isFloating,
  isInteger,
  isNumeric,
  isTemporal,
  type PrimitiveType,
  struct,
  type StructField,
  type StructType,
  typeName,
} from '../../protocol/schema/schema.ts';
import { analyzeSpark, sparkTypeName, translateSpark } from '../../values/spark-expression.ts';
import { isCastTo } from '../../values/spark-text.ts';

export interface Constraint {
  /** One with none is given a free one. */
  name?: string;
  /** Spark SQL. */
  expression: string;
}

const NO_COLUMNS = struct([]);

/** The property that adds a constraint to those in `configuration`. */
export function constraintProperty(
  schema: StructType,
  configuration: Configuration,
  { name, expression }: Constraint,
): Configuration {
  const { type, references } = analyzeSpark(expression, schema);
  if (type !== 'boolean')
    throw new SiltError(
      'invalid_schema',
      `CHECK needs a condition, but ${shown(expression)} is ${typeName(type)}.`,
    );
  const stem =
    CONSTRAINT_PREFIX +
    (name ?? `${references[0]?.path[0] ?? 'row'}_check`.replace(/[^\p{L}\p{N}]+/gu, '_')).toLowerCase();
  if (name !== undefined && stem in configuration) {
    throw new SiltError(
      'invalid_schema',
      `There is a constraint ${shown(name)} already: ${configuration[stem]}. Choose another name, or DROP CONSTRAINT first.`,
    );
  }
  let key = stem;
  for (let number = 2; key in configuration; number++) key = `${stem}_${number}`;
  return { [key]: expression };
}

/** Spark wants the very type of the column. A cast is put in where it cannot surprise. */
function asTypeOf({ name, type }: StructField, expression: string, schema: StructType): string {
  const { type: from, text } = analyzeSpark(expression, schema);
  if (typeName(from) === typeName(type) && (!decimalOf(type) || isCastTo(expression, type)))
    return expression;
  const isPlain =
    from === 'void' ||
    (isInteger(from) && (isNumeric(type) || type === 'string')) ||
    (decimalOf(from) && decimalOf(type)) ||
    (isNumeric(from) && isFloating(type)) ||
    (isTemporal(type) && (text !== undefined || from === 'date'));
  if (!isPlain || typeof type !== 'string') {
    throw new SiltError(
      'invalid_schema',
      `${shown(expression)} is ${typeName(from)}, but the column ${name} is ${typeName(type)}. Make it that type, with CAST if need be.`,
    );
  }
  return `CAST(${expression} AS ${sparkTypeName(type as PrimitiveType)})`;
}

function generation(column: StructField, expression: string, schema: StructType): string {
  const { readsClock, references } = analyzeSpark(expression, schema);
  const used = references.map(({ path: [name = ''] }) => present(findField(schema, name)));
  const filled = used.find(({ metadata }) => GENERATION in metadata || IDENTITY_STEP in metadata);
  const fault = filled
    ? `the generated column ${filled.name}`
    : readsClock && 'the time of the write; a DEFAULT can';
  if (fault)
    throw new SiltError('invalid_schema', `The generated column ${column.name} cannot use ${fault}.`);
  return asTypeOf(column, expression, schema);
}

async function defaultValue(session: Session, column: StructField, expression: string): Promise<string> {
  const stored = expression.toUpperCase() === 'NULL' ? expression : asTypeOf(column, expression, NO_COLUMNS);
  const [written, cast] = [expression, stored].map((source) => translateSpark(source, NO_COLUMNS));
  const fits =
    isFloating(column.type) || isTemporal(column.type)
      ? `try(${cast}) IS NOT NULL`
      : `try(${cast} = ${written})`;
  const { isFit } = await session.row<{ isFit: boolean | null }>(
    `SELECT ${fits} OR (${written} IS NULL AND ${literal(column.nullable)}) AS isFit`,
  );
  if (isFit) return stored;
  throw new SiltError(
    'invalid_schema',
    `The default ${shown(expression)} does not fit the column ${column.name}, which is ${typeName(column.type)}${column.nullable ? '' : ' NOT NULL'}.`,
  );
}

/** A column of `schema`, with its default or generation expression as it is to be stored. */
export async function checkedColumn(
  session: Session,
  schema: StructType,
  column: StructField,
): Promise<StructField> {
  const { name, type, metadata } = column;
  const [key, ...others] = [DEFAULT, GENERATION, IDENTITY_STEP].filter((candidate) => candidate in metadata);
  if (others.length > 0)
    throw new SiltError(
      'invalid_schema',
      `The column ${name} can have only one of DEFAULT, GENERATED and IDENTITY.`,
    );
  if (key === IDENTITY_STEP && type !== 'long')
    throw new SiltError('invalid_schema', `The identity column ${name} must be BIGINT.`);
  if (key === undefined || key === IDENTITY_STEP) return column;
  const written = String(metadata[key]);
  const stored =
    key === DEFAULT ? await defaultValue(session, column, written) : generation(column, written, schema);
  return { ...column, metadata: { ...metadata, [key]: stored } };
}
