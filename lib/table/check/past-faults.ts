// What is wrong with a table's past: the files that time travel and the change feed need.
import { unescape } from 'node:querystring';
import { inParallel } from '../../base/concurrency.ts';
import type { Commit } from '../../log/delta-log.ts';
import { horizonOf } from '../../log/horizon.ts';
import { listLog } from '../../log/segment.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { parseAction } from '../../protocol/actions.ts';
import { commitName, LOG_FOLDER } from '../../protocol/log-files.ts';
import { deletedFileRetentionMs } from '../../protocol/properties/properties.ts';
import type { Table } from '../table.ts';

function isForeign({ commitInfo }: Commit): boolean {
  return commitInfo?.siltActions === undefined;
}

/** The removed files and change files of kept versions. Another engine's vacuum may rightly have taken some. */
async function pastFileFaults(
  { log, runtime }: Table,
  latest: Snapshot,
  commits: Commit[],
): Promise<string[]> {
  const vacuumed = commits.findLast(
    (commit) => isForeign(commit) && String(commit.commitInfo?.operation).startsWith('VACUUM'),
  );
  const expiredMs = runtime.now() - deletedFileRetentionMs(latest.metadata.configuration);
  const faults = new Set<string>();
  for (const { version, timestampMs, removesFiles } of commits) {
    if (version <= horizonOf(latest) || !removesFiles) continue;
    const isKept = timestampMs > expiredMs && version > (vacuumed?.version ?? -1);
    const entry = await log.store.get(LOG_FOLDER + commitName(version));
    const files = (entry?.bytes.toString().split('\n') ?? [])
      .flatMap((line) => (line.trim() === '' ? [] : parseAction(line)))
      .flatMap(({ remove, cdc }) => remove ?? cdc ?? [])
      .filter(({ path }) => !/^(\/|\w+:)/.test(path));
    await inParallel(files, async ({ path, size }) => {
      const key = unescape(path);
      const found = await log.store.head(key);
      if (found ? found.size !== (size ?? found.size) : isKept)
        faults.add(
          `The file ${key}, which older versions or the change feed need, ${found ? `has ${found.size} bytes, but the log says ${size}` : 'is missing'}.`,
        );
    });
  }
  return [...faults].toSorted();
}

export async function pastFaults(table: Table, latest: Snapshot): Promise<string[]> {
  const entries = (await listLog(table.log.store, 0)).filter(
    ({ kind, version }) => kind === 'commit' && version <= latest.version,
  );
  const commits = await table.log.readCommits(entries);
  const faults = await pastFileFaults(table, latest, commits);
  // A vacuum may have begun meanwhile.
  const isOvertaken =
    faults.length > 0 && horizonOf((await table.log.latest()) ?? latest) > horizonOf(latest);
  return isOvertaken ? [] : faults;
}
