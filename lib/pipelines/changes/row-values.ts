// Compares whole rows by value, in SQL: their hashes, and the difference between two sets of them.
import { sha256 } from '../../base/hash.ts';
import { MIB } from '../../base/limits.ts';
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { type Column, type SqlType, typeSql } from '../../engine/types.ts';
import type { QueryRows } from '../../table/write/insert.ts';
import { member } from '../../values/sql-types.ts';

/** This column is 1 for a row that came, and -1 for one that went. */
export const SIGN = '"silt sign"';

const BUCKET_BITS = 16;
/** Each bucket takes time to set up, so there is only one for about this much input. */
const BYTES_PER_BUCKET = 2048;
/** Up to this much, grouping all the rows takes less time than reading them twice. */
const SMALL_BYTES = 4 * MIB;

function hasLeaf(type: SqlType, names: readonly string[]): boolean {
  if (type.kind === 'scalar') return names.includes(type.name);
  if (type.kind === 'list') return hasLeaf(type.element, names);
  if (type.kind === 'map') return hasLeaf(type.key, names) || hasLeaf(type.value, names);
  return type.fields.some((inner) => hasLeaf(inner.type, names));
}

/** Expressions that are all the same only for the same value. To DuckDB, -0.0 equals 0.0. */
export function comparable(value: string, type: SqlType): string[] {
  if (hasLeaf(type, ['VARIANT'])) return [`${value}::JSON::VARCHAR`];
  if (!hasLeaf(type, ['FLOAT', 'DOUBLE'])) return [value];
  return [value, type.kind === 'scalar' ? `(${value} = 0 AND signbit(${value}))` : `${value}::VARCHAR`];
}

function salt(text: string): string {
  return `${BigInt(`0x${sha256(text).slice(0, 16)}`)}::UBIGINT`;
}

/** A null adds nothing, so a row keeps its hash when its table gains a column or a field. */
function fieldsHash(seed: string, fields: [Column, string][], depth: number): string {
  const parts = fields.map(
    ([{ name, type }, value]) =>
      `CASE WHEN ${value} IS NULL THEN 0::UBIGINT ELSE hash(xor(${valueHash(value, type, depth)}, ${salt(name)})) END`,
  );
  // Adding in pairs keeps the expression shallow, however many columns there are.
  const joined = (some: string[]): string =>
    some.length === 1
      ? String(some[0])
      : `xor(${joined(some.slice(0, some.length >> 1))}, ${joined(some.slice(some.length >> 1))})`;
  return `hash(${joined([salt(seed), ...parts])})`;
}

function valueHash(value: string, type: SqlType, depth: number): string {
  if (type.kind === 'scalar') return `hash(${comparable(value, type).join(', ')})`;
  if (type.kind === 'struct')
    return fieldsHash(
      '',
      type.fields.map((inner, index) => [inner, member(value, inner.name, index)]),
      depth,
    );
  const [list, element]: [string, SqlType] =
    type.kind === 'list'
      ? [value, type.element]
      : [
          `map_entries(${value})`,
          {
            kind: 'struct',
            fields: [
              { name: 'key', type: type.key },
              { name: 'value', type: type.value },
            ],
          },
        ];
  const item = `"silt item ${depth}"`;
  const each = fieldsHash('', [[{ name: '', type: element }, item]], depth + 1);
  return `hash(list_transform(${list}, lambda ${item}: ${each}), len(${list}))`;
}

/** A 64-bit hash of these columns, as a UBIGINT. Another `seed` gives other hashes. */
export function rowHash(columns: readonly Column[], seed = ''): string {
  return fieldsHash(
    seed,
    columns.map((column) => [column, identifier(column.name)]),
    0,
  );
}

let fingerprint: number | undefined;

/** DuckDB does not promise the same hashes in every release. This number changes if they do. */
export async function hashFingerprint(session: Session): Promise<number> {
  if (fingerprint !== undefined) return fingerprint;
  const samples = `true, 3::TINYINT, 3::SMALLINT, -3, 3::BIGINT, 1.5::FLOAT, 1.5::DOUBLE, 1.5::DECIMAL(4, 1), 1.5::DECIMAL(30, 1),
    'short', repeat('long', 9), 'blob'::BLOB, DATE '2020-02-03', TIMESTAMP '2020-02-03', TIMESTAMPTZ '2020-02-03 00:00:00+00', [1, 2]`;
  const { found } = await session.row<{ found: number }>(`SELECT (hash(${samples}) >> 16)::DOUBLE AS found`);
  return (fingerprint = found);
}

/**
 * Cancels each row of `signed` that went against an equal one that came, and holds the rest in a table, with SIGN.
 * Only `compared` are read. The other columns are null.
 */
export async function netRows(
  session: Session,
  signed: QueryRows,
  compared: readonly Column[] = signed.columns,
): Promise<string> {
  let rows = `(${signed.sql})`;
  if (signed.inputBytes > SMALL_BYTES) {
    // Most rows of a rewritten file are as they were. Sums of hashes find the few buckets that hold the others.
    const hash = rowHash(compared);
    const bits = Math.min(BUCKET_BITS, Math.floor(Math.log2(signed.inputBytes / BYTES_PER_BUCKET)));
    const bucket = (of: string): string => `(${of} & ${2 ** bits - 1})::USMALLINT`;
    const uneven = await session.temporary(`
      SELECT ${bucket('hash')} AS bucket FROM (SELECT ${hash} AS hash, ${SIGN} FROM ${rows}) GROUP BY bucket
      HAVING sum(${SIGN} * ((hash >> ${BUCKET_BITS})::BIGINT + 1)) <> 0`);
    rows = `(FROM ${rows} WHERE ${bucket(hash)} IN (FROM ${uneven}))`;
  }
  const keys = compared.flatMap(({ name, type }) => comparable(identifier(name), type));
  const values = signed.columns.map((column) => {
    const name = identifier(column.name);
    if (!compared.includes(column)) return `NULL::${typeSql(column.type)} AS ${name}`;
    return comparable(name, column.type).join() === name ? name : `first(${name}) AS ${name}`;
  });
  const net = '"silt net"';
  return session.temporary(`
    SELECT * EXCLUDE (${net}, "silt copy"), sign(${net})::INTEGER AS ${SIGN}
    FROM (SELECT *, unnest(range(abs(${net}))) AS "silt copy" FROM (
      SELECT ${values.join(', ')}, sum(${SIGN})::BIGINT AS ${net} FROM ${rows} AS "silt signed"
      ${keys.length > 0 ? `GROUP BY ${keys.join(', ')}` : ''} HAVING ${net} <> 0))`);
}

/** The rows that came (1) or went (-1), of a table that `netRows` made. */
export function rowsWithSign(net: string, sign: 1 | -1 | string): string {
  return `SELECT * EXCLUDE (${SIGN}) FROM ${net} WHERE ${SIGN} = ${sign}`;
}

/** What must go and come to turn the rows of `before` into those of `after`, which has the same columns. */
export async function difference(
  session: Session,
  before: string,
  after: QueryRows,
): Promise<{ removed: QueryRows; added: QueryRows }> {
  const sql = `SELECT *, 1 AS ${SIGN} FROM (${after.sql}) UNION ALL SELECT *, -1 FROM (${before})`;
  const net = await netRows(session, { ...after, sql });
  const side = (sign: 1 | -1): QueryRows => ({ ...after, sql: rowsWithSign(net, sign), inputBytes: 0 });
  return { removed: side(-1), added: side(1) };
}
