// An upsert is a merge on key columns, in which null matches null.
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { Definition } from '../../protocol/features.ts';
import {
  findField,
  GENERATION,
  IDENTITY_STEP,
  isFloating,
  type StructField,
} from '../../protocol/schema/schema.ts';
import { toSqlType } from '../../values/sql-types.ts';
import type { Filter } from '../scan/skipping.ts';
import {
  type Assignment,
  filterOnKey,
  holdSource,
  type RowEdit,
  sharedKeys,
  type EditSource,
} from './edit.ts';

export interface Upsert {
  /** The table as it will be. */
  definition: Definition;
  /** A query with the table's columns, as `stagedRows` gives it. No two rows have one key. */
  rows: string;
  keys: readonly string[];
  /** Columns in which a row that is there already keeps its values. */
  kept?: readonly string[];
  /** SQL over `target` and `source`: whether the row that is there gives way. */
  when?: { condition: string; columns: readonly string[] };
}

/** Holds the rows in the session, and returns the edit that upserts them. */
export async function upsertEdit(
  session: Session,
  { definition, rows, keys, kept = [], when }: Upsert,
): Promise<RowEdit> {
  const { fields } = definition.schema;
  const fromSource = ({ name, type }: StructField): Assignment => ({
    path: [name],
    value: { sql: `source.${identifier(name)}`, type: toSqlType(type) },
  });
  const isUpdated = ({ name, metadata }: StructField): boolean =>
    !kept.includes(name) && !(GENERATION in metadata || IDENTITY_STEP in metadata);
  const held = await holdSource(session, rows);
  const filters: Filter[] = [];
  for (const key of sharedKeys(keys)) filters.push(await filterOnKey(session, key));
  const comparing = (isPlain: (key: string, index: number) => boolean): string =>
    keys
      .map(
        (key, index) =>
          `target.${identifier(key)} ${isPlain(key, index) ? '=' : 'IS NOT DISTINCT FROM'} source.${identifier(key)}`,
      )
      .join(' AND ');
  // Where the source has no null key, = means the same, and lets DuckDB skip row groups. Bounds say nothing of NaN.
  const on = comparing((key, index) => {
    const type = findField(definition.schema, key)?.type;
    return filters[index]?.op === 'among' && typeof type === 'string' && !isFloating(type);
  });
  const source: EditSource = {
    alias: 'source',
    on,
    rows: held,
    matched: [{ condition: when?.condition, set: fields.filter(isUpdated).map(fromSource) }],
    notMatched: [{ set: fields.map(fromSource) }],
    isStaged: true,
  };
  return {
    operation: 'MERGE',
    parameters: { predicate: JSON.stringify([comparing(() => false)]) },
    definition,
    alias: 'target',
    source,
    clauses: [],
    filter: { op: 'and', filters },
    findColumns: [...keys, ...(when?.columns ?? [])],
    valueColumns: [],
  };
}
