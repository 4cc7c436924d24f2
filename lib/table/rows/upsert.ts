// An upsert is a merge on key columns, in which null matches null.
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { Definition } from '../../protocol/features.ts';
import { GENERATION, IDENTITY_STEP, type StructField } from '../../protocol/schema.ts';
import { toSqlType } from '../../values/sql-types.ts';
import { type Assignment, holdSource, keyFilter, type RowEdit, sharedKeys, type EditSource } from './edit.ts';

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
  const on = keys
    .map((key) => `target.${identifier(key)} IS NOT DISTINCT FROM source.${identifier(key)}`)
    .join(' AND ');
  const source: EditSource = {
    alias: 'source',
    on,
    rows: await holdSource(session, rows),
    matched: [{ condition: when?.condition, set: fields.filter(isUpdated).map(fromSource) }],
    notMatched: [{ set: fields.map(fromSource) }],
    isStaged: true,
  };
  return {
    operation: 'MERGE',
    parameters: { predicate: JSON.stringify([on]) },
    definition,
    alias: 'target',
    source,
    clauses: [],
    filter: await keyFilter(session, sharedKeys(keys)),
    findColumns: [...keys, ...(when?.columns ?? [])],
    valueColumns: [],
  };
}
