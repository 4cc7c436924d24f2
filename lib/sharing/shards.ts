// One version of a table, cut into shards of equal length.
import { present, sum } from '../base/collections.ts';
import { SiltError } from '../base/errors.ts';
import type { Session } from '../engine/session.ts';
import { liveFiles } from '../log/file-list.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { rowCounts } from './footers.ts';
import { liveParts, type FilePart, sliceOf } from './parts.ts';

const MAX_SHARDS = 10_000;

export interface Sharding {
  /** Into how many shards the rows are cut. Their lengths differ by one row at most. */
  shards?: number;
  /** Only this one, counting from 0. */
  shard?: number;
}

export function assertSharding({ shard, shards }: Sharding): void {
  const isWithin = (value: number, low: number, high: number): boolean =>
    Number.isInteger(value) && value >= low && value <= high;
  if (shards !== undefined && !isWithin(shards, 1, MAX_SHARDS))
    throw new SiltError('invalid_argument', `shards must be a whole number from 1 to ${MAX_SHARDS}.`);
  if (shard !== undefined && !isWithin(shard, 0, (shards ?? 0) - 1))
    throw new SiltError(
      'invalid_argument',
      'shard goes with shards, and counts from 0 to one less than that.',
    );
}

/** Each part with its shard, in the order of the rows. A file is cut only where a shard ends inside it. */
export async function shardsOf(
  session: Session,
  snapshot: Snapshot,
  { shard: only, shards = 1 }: Sharding,
): Promise<{ parts: Map<FilePart, number>; numRecords: number }> {
  const files = await liveParts(session, snapshot, `FROM ${await liveFiles(session, snapshot)}`);
  const counts = await rowCounts(session, snapshot, files);
  const numRecords = sum(counts);
  const endOf = (shard: number): number =>
    Number((BigInt(numRecords) * BigInt(shard + 1) + BigInt(shards - 1)) / BigInt(shards));
  const parts = new Map<FilePart, number>();
  let [shard, before] = [0, 0];
  for (const [index, file] of files.entries()) {
    const rows = present(counts[index]);
    for (let start = 0; start < rows;) {
      while (endOf(shard) <= before + start) shard++;
      const end = Math.min(rows, endOf(shard) - before);
      if (shard === (only ?? shard)) parts.set(sliceOf(file, rows, start, end), shard);
      start = end;
    }
    before += rows;
  }
  return { parts, numRecords };
}
