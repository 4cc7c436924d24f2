// Reads back what an earlier load did, so that it can be checked or taken back: the rows that it brought, as the
// table has them and as its bytes give them, and the rows that it overwrote.
import { ignoring, SiltError } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { stagedRows } from '../../table/rows/target.ts';
import { scanTable } from '../../table/scan/scan.ts';
import { type RowOrigin, rowsFrom, SOURCE_FILE } from '../place/lineage.ts';
import { splitBadRows, type SplitRows } from '../quarantine/split-bad-rows.ts';
import { asFault, Stager } from '../convert/stage.ts';
import { type InputFile, openInput } from '../target.ts';
import type { LoadAttempt } from '../load/load-attempt.ts';
import { identifier, literal } from '../../base/quote.ts';
import { findField } from '../../protocol/schema/schema.ts';
import { isKept } from '../../table/versions/kept-versions.ts';
import type { Editing } from '../../table/rows/partial-edit.ts';
import type { Filter } from '../../table/scan/skipping.ts';
import { settingsAt } from '../settings.ts';
import type { Table } from '../../table/table.ts';
import { physicalPath } from '../../protocol/schema/column-mapping.ts';

export interface Reread {
  /** A query with the table's columns. */
  sql: string;
  /** The columns that the file lacks. */
  omitted: readonly string[];
  /** Whether it has columns that the table lacks. */
  hasOtherColumns: boolean;
  /** How many of its rows were skipped. */
  badRows: number;
}

/** Converts a file as a load would, and commits nothing. The file's own fault is returned. */
export async function reread(
  { session, table, target }: Pick<LoadAttempt, 'session' | 'table' | 'target'>,
  file: InputFile,
  { ingestedAtMs = 0, skipsBadRows = false } = {},
): Promise<Reread | SiltError> {
  const stage = async ({ input, badRows }: SplitRows): Promise<Reread | SiltError> => {
    const options = { ...target, runtime: table.runtime, kept: undefined, ingestedAtMs };
    const written = await new Stager(session, { ...options, firstLook: 'all' }).stageOne(input);
    const { sql } = await stagedRows(session, table, written.definition, written.files);
    const hasOtherColumns = written.definition.schema.fields.length > target.definition.schema.fields.length;
    return {
      sql,
      omitted: written.loaded.get(input)?.omitted ?? [],
      hasOtherColumns,
      badRows: badRows.length,
    };
  };
  const opening = skipsBadRows
    ? splitBadRows(session, table, target, file)
    : openInput(session, table, target, file).then((input) => ({ input, badRows: [] }));
  return opening.then(stage).catch(asFault);
}

/** A query for the rows of one origin. */
export async function loadedRows(session: Session, snapshot: Snapshot, origin: RowOrigin): Promise<string> {
  const { condition, filter } = rowsFrom(snapshot.schema, [origin], 'loaded');
  const { sql } = await scanTable(session, snapshot, { filter });
  return `FROM (${sql}) AS loaded WHERE ${condition}`;
}

type Reading = Omit<Editing, 'edit'>;

/** An earlier version of the same table, if it can still be read. */
export async function keptVersion(
  table: Table,
  base: Snapshot,
  version: number,
): Promise<Snapshot | undefined> {
  if (version < 0 || !isKept(base, version)) return undefined;
  const snapshot = await table.log.at(version, base).catch(ignoring('version_not_found'));
  return snapshot?.metadata.id === base.metadata.id ? snapshot : undefined;
}

/** SQL for each column: whether two rows have the same value in it. */
export function sameValues(names: readonly string[], left: string, right: string): string[] {
  return names.map((name) => `${left}.${identifier(name)} IS NOT DISTINCT FROM ${right}.${identifier(name)}`);
}

/**
 * A query for the rows that had the keys of the table `keyRows` just before the commit of `version`, under today's
 * column names. Undefined where that version is gone, or lacked the key.
 */
export async function rowsBefore(
  { session, table, base }: Reading,
  version: number,
  keys: readonly string[],
  keyRows: string,
): Promise<string | undefined> {
  const before = await keptVersion(table, base, version - 1);
  if (!before) return undefined;
  // A column keeps its physical name through a rename, and gets another if it is dropped and added again.
  const storedName = (snapshot: Snapshot, name: string): string => physicalPath(snapshot, [name]).join();
  const oldFields = new Map(before.schema.fields.map((old) => [storedName(before, old.name), old]));
  const filters: Filter[] = [];
  for (const name of keys) {
    const old = oldFields.get(storedName(base, name));
    if (!old) return undefined;
    const among: Filter = {
      op: 'among',
      path: [old.name],
      query: `SELECT ${identifier(name)} FROM ${keyRows}`,
    };
    if (old.type === findField(base.schema, name)?.type)
      filters.push({ op: 'or', filters: [among, { op: 'isNull', path: [old.name] }] });
  }
  const { sql } = await scanTable(session, before, {
    filter: { op: 'and', filters },
  });
  const columns = base.schema.fields.flatMap(({ name }) => {
    const old = oldFields.get(storedName(base, name));
    return old ? `${identifier(old.name)} AS ${identifier(name)}` : [];
  });
  return `FROM (FROM ${keyRows} WHERE false UNION ALL BY NAME SELECT ${columns.join(', ')} FROM (${sql})) AS old
    SEMI JOIN ${keyRows} AS wanted ON ${sameValues(keys, 'old', 'wanted').join(' AND ')}`;
}

/**
 * A writer that paused within a key left a row under a shorter key, which may have overwritten another row. This adds
 * such rows to `rows`, which have one for each key. `grown` are the loads that they go on from: a key that one of
 * those has, and that its grown file lacks, was cut.
 */
export async function withOverwritten(
  reading: Reading,
  rows: string,
  keys: readonly string[],
  grown: readonly RowOrigin[],
): Promise<string> {
  const { session, base } = reading;
  const key = keys.map(identifier).join(', ');
  let all = rows;
  if (!keys.every((name) => findField(base.schema, name))) return all;
  for (const origin of grown.filter(({ version }) => version)) {
    const { condition, filter, columns } = rowsFrom(base.schema, [origin], 'loaded');
    const loaded = await scanTable(session, base, {
      filter,
      columns: [...columns, ...keys],
    });
    const cut = await session.temporary(
      `SELECT ${key} FROM (${loaded.sql}) AS loaded WHERE ${condition} EXCEPT SELECT ${key} FROM (${all})`,
    );
    const old =
      (await session.hasRows(`FROM ${cut}`)) && (await rowsBefore(reading, origin.version ?? 0, keys, cut));
    if (!old) continue;
    // Under `replace` the path's own earlier rows were meant to go.
    const isMeant =
      settingsAt(base).mode === 'replace' ? `${SOURCE_FILE} = ${literal(origin.file)}` : 'false';
    all = `(${all}) UNION ALL BY NAME FROM (${old}) WHERE (${isMeant}) IS NOT TRUE`;
  }
  return all;
}
