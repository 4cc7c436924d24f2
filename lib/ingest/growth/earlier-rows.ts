// The rows that a grown file brought before: as the table has them, and as its earlier bytes give them.
import { SiltError } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import { liveFiles } from '../../log/file-list.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { stagedRows } from '../../table/rows/target.ts';
import { scan } from '../../table/scan/scan.ts';
import type { Input } from '../schema/input.ts';
import { type RowOrigin, rowsFrom } from '../place/lineage.ts';
import { splitBadRows } from '../quarantine/split-bad-rows.ts';
import { asFault, Stager } from '../convert/stage.ts';
import { type InputFile, openInput } from '../target.ts';
import type { LoadAttempt } from '../load/load-attempt.ts';

export interface Reread {
  /** A query with the table's columns. */
  sql: string;
  /** The columns that the file lacks. */
  omitted: readonly string[];
}

/** Converts a file as a load would, and commits nothing. The file's own fault is returned. */
export async function reread(
  { session, table, target }: LoadAttempt,
  file: InputFile,
  { ingestedAtMs = 0, skipsBadRows = false } = {},
): Promise<Reread | SiltError> {
  const stage = async (input: Input): Promise<Reread | SiltError> => {
    const options = { ...target, runtime: table.runtime, kept: undefined, ingestedAtMs };
    const { written, rejected } = await new Stager(session, { ...options, firstLook: 'all' }).stage([input]);
    if (!written) return rejected.get(input) ?? new SiltError('bad_file', 'Its rows do not fit the table.');
    const { sql } = await stagedRows(session, table, written.definition, written.files);
    return { sql, omitted: written.loaded.get(input)?.omitted ?? [] };
  };
  const opening = skipsBadRows
    ? splitBadRows(session, table, target, file).then(({ input }) => input)
    : openInput(session, table, target, file);
  return opening.then(stage).catch(asFault);
}

/** A query for the rows of one origin. */
export async function loadedRows(session: Session, snapshot: Snapshot, origin: RowOrigin): Promise<string> {
  const { condition, filter } = rowsFrom(snapshot.schema, [origin], 'loaded');
  const { sql } = await scan(session, snapshot, await liveFiles(session, snapshot), { filter });
  return `FROM (${sql}) AS loaded WHERE ${condition}`;
}
