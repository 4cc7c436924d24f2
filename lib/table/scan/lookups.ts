// The values that a filter looks up, by which bloom filters can spare a scan of remote files most of their row groups.
import { present } from '../../base/collections.ts';
import type { Lookup } from '../../engine/bloom-probe.ts';
import type { Session } from '../../engine/session.ts';
import type { DataType } from '../../protocol/schema/schema.ts';
import type { Filter } from './skipping.ts';

/** Among more values, nearly every row group has one, or seems to. */
const MAX_VALUES = 100;

/** Every writer hashes these types alike. */
export function takesBloomFilter(type: DataType): boolean {
  return type === 'integer' || type === 'long' || type === 'string';
}

/** SQL for some values, of which every row that passes the filter has one in this column. */
function valuesOf(filter: Filter, column: string): string[] | undefined {
  if (filter.op === '=')
    return filter.path.length === 1 && filter.path[0] === column ? filter.values : undefined;
  if (!('filters' in filter)) return undefined;
  const lists = filter.filters.map((part) => valuesOf(part, column)).filter((list) => list !== undefined);
  if (filter.op === 'and') return lists[0];
  return lists.length > 0 && lists.length === filter.filters.length ? lists.flat() : undefined;
}

/** `columns` are those that are read, each with its name in the table and in the files. */
export async function lookupsOf(
  session: Session,
  filter: Filter,
  columns: readonly { name: string; type: DataType; stored: string }[],
): Promise<Lookup[]> {
  const lookups: Lookup[] = [];
  for (const { name, type, stored } of columns) {
    const given = takesBloomFilter(type) ? valuesOf(filter, name) : undefined;
    if (!given || given.length > MAX_VALUES) continue;
    // Text comes as bytes, since a decoder would drop a leading BOM.
    const value = type === 'string' ? 'encode(value::VARCHAR)' : 'TRY_CAST(value AS BIGINT)';
    const rows = await session.rows<{ value: bigint | Uint8Array | null }>(
      `SELECT ${value} AS value FROM unnest([${given.join(', ')}]) AS given(value)`,
    );
    if (rows.every((row) => row.value !== null))
      lookups.push({ column: stored, values: rows.map((row) => present(row.value)) });
  }
  return lookups;
}
