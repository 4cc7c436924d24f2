// Yields the rows that are appended to a table, a batch of whole commits at a time.
import { SiltError } from '../../base/errors.ts';
import { MIB } from '../../base/limits.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { TableName } from '../../catalog/names.ts';
import type { Row } from '../../engine/values.ts';
import { readRows, type ResultColumn } from '../../formats/output/result.ts';
import { assertReadable } from '../../protocol/features.ts';
import { appendedRows, newCommitsOf } from '../../table/feed/new-commits.ts';
import { scanTable } from '../../table/scan/scan.ts';
import { ANY_ROW } from '../../table/scan/skipping.ts';

export interface StreamOptions {
  /** This is the version of the last batch that was dealt with. Without it, the first batch is the whole table. */
  after?: number;
  /** Passes over commits that only delete, where by default they end the stream with an error. */
  skipsDeletes?: boolean;
  /** False ends the stream when it has caught up. */
  follows?: boolean;
  pollMs?: number;
  /** Ends the stream. */
  signal?: AbortSignal;
}

export interface Batch {
  /** Pass it as `after` to go on from here. */
  version: number;
  columns: ResultColumn[];
  rows: Row[];
}

/** A batch's rows are objects in memory, which take many times the room of their files. */
const BATCH_BYTES = 8 * MIB;

export async function* streamOf(
  resolver: Resolver,
  name: TableName,
  options: StreamOptions,
): AsyncGenerator<Batch> {
  const { skipsDeletes: skipsTrims, follows = true, pollMs = 500, signal } = options;
  let position = options.after;
  if (position !== undefined && !(Number.isSafeInteger(position) && position >= 0))
    throw new SiltError('invalid_argument', "`after` must be a batch's version, as a number.");
  while (!signal?.aborted) {
    const { table, latest } = await resolver.readTable(name);
    assertReadable(table.name, latest);
    if (position === latest.version) {
      if (!follows) return;
      await table.runtime.sleep(pollMs);
      continue;
    }
    const newCommits =
      position === undefined
        ? undefined
        : await newCommitsOf(table, latest, position, { maxBytes: BATCH_BYTES, skipsTrims });
    if (newCommits && 'cause' in newCommits)
      throw new SiltError(
        'refresh_stopped',
        `The stream of ${table.name} cannot go on: ${newCommits.cause}. Start it again without \`after\`, or read table_changes.`,
      );
    const snapshot = await table.log.at(newCommits?.to ?? latest.version, latest);
    const batch = await table.engine.withSession(undefined, async (session) =>
      readRows(
        session,
        await (newCommits
          ? appendedRows(session, snapshot, newCommits.appends, { filter: ANY_ROW })
          : scanTable(session, snapshot)),
      ),
    );
    position = snapshot.version;
    if (batch.rows.length > 0) yield { version: position, ...batch };
  }
}
