// Runs before log cleanup: copies into the receipts whatever they would later have needed from the old entries.
import { batchesOf } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import type { Runtime } from '../base/runtime.ts';
import type { DeltaLog } from '../log/delta-log.ts';
import type { LogFile } from '../log/segment.ts';
import { retrySwap } from '../storage/document.ts';
import { Receipts } from './receipts.ts';
import { noteRestores } from './restores.ts';
import { noteSettled } from './settled.ts';

const ENTRIES_AT_ONCE = 256;

function settleLoad(receipts: Receipts, runtime: Runtime, file: string, version: number): Promise<boolean> {
  return retrySwap({ runtime }, `the receipt of ${file}`, async () => {
    const receipt = await receipts.peek(file);
    if (!receipt.isOpen || receipt.asOf >= version) return true;
    return (await receipts.save(await receipts.settle(receipt))) !== undefined;
  });
}

/** Brings up to date every open receipt that these entries name, so that the entries can be deleted. */
export async function settleExpiring(
  log: DeltaLog,
  runtime: Runtime,
  latestVersion: number,
  entries: readonly LogFile[],
): Promise<void> {
  await retrySwap({ runtime }, `the list of restores of ${log.name}`, () => noteRestores(log, latestVersion));
  const files = new Receipts(log, runtime, latestVersion, 'files');
  const requests = new Receipts(log, runtime, latestVersion, 'requests');
  for (const batch of batchesOf(entries, ENTRIES_AT_ONCE)) {
    const commits = await log.readCommits(batch);
    const loads = commits.flatMap(({ version, commitInfo }) =>
      (commitInfo?.siltLoads ?? []).map(({ file }) => ({ file, version })),
    );
    await inParallel(loads, ({ file, version }) =>
      settleLoad(file.startsWith('/requests/') ? requests : files, runtime, file, version),
    );
  }
  // A gap that another engine left stays a gap.
  const first = entries.findLast(({ version }, index) => entries[index - 1]?.version !== version - 1);
  const last = entries.at(-1);
  if (first && last) await noteSettled(log.store, runtime, { from: first.version, through: last.version });
}
