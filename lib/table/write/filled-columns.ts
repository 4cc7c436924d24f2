// Columns that a table fills in itself when a write leaves them out: defaults, identities and generated columns.
import { parse, stringify } from 'lossless-json';
import { SiltError } from '../../base/errors.ts';
import { physical } from '../../protocol/schema/column-mapping.ts';
import type { Definition } from '../../protocol/features.ts';
import {
  DEFAULT,
  GENERATION,
  IDENTITY_STEP,
  type StructField,
  type StructType,
} from '../../protocol/schema/schema.ts';
import { translateSpark } from '../../values/spark-expression.ts';
import { sqlOf } from '../../values/sql-types.ts';

export const HIGH_WATER_MARK = 'delta.identity.highWaterMark';

/** Rows on their way into a table: a query with its columns as `c0`, `c1`…, and ROW_NUMBER. */
export interface InputRows {
  sql: string;
  /** The names of the columns that the write gave no values for. They are null in `sql`. */
  omitted: readonly string[];
  /** Its identities came from the table, and not from a user. */
  hasIdentities?: boolean;
}

export function isFilled({ metadata }: StructField): boolean {
  return GENERATION in metadata || DEFAULT in metadata || IDENTITY_STEP in metadata;
}

/** The schema with every digit of its numbers, which an identity's may need. */
function exactSchema({ metadata }: Definition): StructType {
  return parse(metadata.schemaString, undefined, (digits) =>
    /^-?\d+$/.test(digits) ? BigInt(digits) : Number(digits),
  ) as StructType;
}

function nextIdentity({ metadata }: StructField): { next: bigint; step: bigint } {
  const [step, start, mark] = [IDENTITY_STEP, 'delta.identity.start', HIGH_WATER_MARK].map(
    (key) => metadata[key] as bigint | undefined,
  );
  if (!step || start === undefined)
    throw new SiltError('damaged_table', 'An identity column lacks its start or step.');
  // After SYNC IDENTITY the mark may lie between two values of the series.
  const taken = mark === undefined || (mark - start) * step < 0n ? 0n : (mark - start) / step + 1n;
  return { next: start + taken * step, step };
}

/** Fills the omitted columns. Generated ones come last, since they may use the others. */
export function filledRows(definition: Definition, { sql, omitted, hasIdentities }: InputRows): string {
  const { schema } = definition;
  const first: string[] = [];
  const generated: string[] = [];
  for (const [index, { name, type, metadata }] of schema.fields.entries()) {
    const as = (value: string): string => `(${value})::${sqlOf(type)} AS c${index}`;
    const isIdentity = IDENTITY_STEP in metadata;
    if (!omitted.includes(name)) {
      if (!isIdentity || hasIdentities || metadata['delta.identity.allowExplicitInsert'] === true) continue;
      throw new SiltError(
        'constraint_violated',
        `The column ${name} is GENERATED ALWAYS AS IDENTITY, and takes no values. Leave it out.`,
      );
    }
    if (isIdentity) {
      const { next, step } = nextIdentity(exactSchema(definition).fields[index] as StructField);
      first.push(as(`(${next})::HUGEINT + (row_number() OVER () - 1)::HUGEINT * (${step})`));
    } else if (GENERATION in metadata)
      generated.push(as(translateSpark(String(metadata[GENERATION]), schema)));
    else if (DEFAULT in metadata)
      first.push(as(translateSpark(String(metadata[DEFAULT]), { ...schema, fields: [] })));
  }
  return [first, generated].reduce(
    (rows, values) => (values.length > 0 ? `SELECT * REPLACE (${values.join(', ')}) FROM (${rows})` : rows),
    sql,
  );
}

/** The table after `rows` rows were filled. Moving a mark changes its metadata, so two writers cannot take the same values. */
export function afterFilling(definition: Definition, { omitted }: InputRows, rows: number): Definition {
  const isAdvanced = ({ name, metadata }: StructField): boolean =>
    IDENTITY_STEP in metadata && omitted.includes(name);
  if (rows === 0 || !definition.schema.fields.some(isAdvanced)) return definition;
  const schema = exactSchema(definition);
  for (const field of schema.fields.filter(isAdvanced)) {
    const { next, step } = nextIdentity(field);
    field.metadata[HIGH_WATER_MARK] = next + BigInt(rows - 1) * step;
  }
  return withExactSchema(definition, schema);
}

/** `restored` with each identity as far on as it is in `latest`, so that no value is given twice. */
export function withIdentityMarks(restored: Definition, latest: Definition): Definition {
  if (!restored.schema.fields.some(({ metadata }) => IDENTITY_STEP in metadata)) return restored;
  const [schema, newest] = [exactSchema(restored), exactSchema(latest)];
  const [storedNames, newestNames] = [restored, latest].map((one) =>
    physical(one).schema.fields.map(({ name }) => name),
  );
  for (const [index, field] of schema.fields.entries()) {
    const twin = newest.fields[newestNames?.indexOf(storedNames?.[index] ?? '') ?? -1];
    const mark = twin?.metadata[HIGH_WATER_MARK] as bigint | undefined;
    if (mark === undefined || !(IDENTITY_STEP in field.metadata)) continue;
    const { next, step } = nextIdentity(field);
    if ((mark - next) * step >= 0n) field.metadata[HIGH_WATER_MARK] = mark;
  }
  return withExactSchema(restored, schema);
}

function withExactSchema({ protocol, metadata }: Definition, schema: StructType): Definition {
  const schemaString = stringify(schema) ?? '';
  return { protocol, metadata: { ...metadata, schemaString }, schema: JSON.parse(schemaString) };
}
