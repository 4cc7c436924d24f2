// Lists a table's commits, and finds the version that was current at a given time.
import { present } from '../base/collections.ts';
import { SiltError } from '../base/errors.ts';
import { commitName } from '../protocol/log-files.ts';
import { firstVersion, isPlaceholder } from '../protocol/properties/properties.ts';
import type { Commit, DeltaLog } from './delta-log.ts';
import { listLog, type LogFile } from './segment.ts';
import type { Snapshot } from './snapshot.ts';

export async function listCommits(log: DeltaLog, from: number, to: number): Promise<LogFile[]> {
  if (from > to) return [];
  return (await listLog(log.store, from)).filter(({ kind, version }) => kind === 'commit' && version <= to);
}

/** The table's commits, newest first. */
export async function history(
  log: DeltaLog,
  latest: Snapshot,
  limit = Number.POSITIVE_INFINITY,
): Promise<Commit[]> {
  const from = Math.max(firstVersion(latest.metadata), latest.version - limit + 1);
  const commits = await log.readCommits(await listCommits(log, from, latest.version));
  return commits.filter((commit) => !isPlaceholder(commit)).toReversed();
}

/** The newest version committed at or before `timestampMs`. */
export async function versionAt(
  log: DeltaLog,
  latest: Snapshot,
  timestampMs: number,
  from = firstVersion(latest.metadata),
): Promise<number> {
  const files = await listCommits(log, from, latest.version);
  const timeOf = async (index: number): Promise<number> =>
    present((await log.readCommits(files.slice(index, index + 1)))[0]).timestampMs;
  let [low, high] = [0, files.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((await timeOf(middle)) <= timestampMs) low = middle + 1;
    else high = middle;
  }
  // What a rename has left before the table's own entries has the time 0.
  const isOwn = low > 0 && !isPlaceholder((await log.readCommits(files.slice(low - 1, low)))[0]);
  const found = isOwn ? files[low - 1] : undefined;
  if (found && found.version + 1 < (files[low]?.version ?? latest.version + 1))
    throw new SiltError(
      'version_not_found',
      `The version of ${log.name} at that time is not known: the log entry ${commitName(found.version + 1)} is gone.`,
    );
  if (found) return found.version;
  const earliest =
    low < files.length ? `; its history starts at ${new Date(await timeOf(low)).toISOString()}` : '';
  throw new SiltError('version_not_found', `${log.name} has no version that early${earliest}.`);
}

/** The oldest version committed at or after `timestampMs`; one past the newest if there is none yet. */
export async function versionFrom(log: DeltaLog, latest: Snapshot, timestampMs: number): Promise<number> {
  const [first] = await log.readCommits(
    (await listCommits(log, firstVersion(latest.metadata), latest.version)).slice(0, 1),
  );
  if (first && first.timestampMs >= timestampMs)
    return first.version === firstVersion(latest.metadata) ? first.version : first.version - 1;
  return (await versionAt(log, latest, Math.ceil(timestampMs) - 1)) + 1;
}
