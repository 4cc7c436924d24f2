// Says why a backfill loaded nothing. A file that was dealt with before gets no new answer, so its receipt is read.
import { groupBy } from '../../../base/collections.ts';
import { inParallel } from '../../../base/concurrency.ts';
import type { Resolver } from '../../../catalog/resolver.ts';
import { statusOf } from '../../../receipts/receipt.ts';
import { fileReceipts } from '../../../receipts/receipts.ts';
import type { FileReceipt } from '../../load/receipt-view.ts';
import { readRouter } from '../../routing/routes.ts';
import { tableNamed } from '../dispatch.ts';

/** What became of a file. One with no receipt of its own is `unknown`. */
export type Fate = FileReceipt['status'] | 'unknown';

const REASONS: Record<Fate, string> = {
  committed: 'loaded before',
  duplicate: 'equal to what is loaded',
  rejected: 'rejected (silt loads --status rejected says why, and silt retry tries again)',
  removed: 'taken out by silt unload, DROP or RESTORE (silt ingest --force brings a file back)',
  superseded: 'replaced by a later upload',
  pending: 'waiting for a marker, a writer or a job (see silt loads --status pending)',
  unknown: "dealt with before, or with a marker's folder (see silt loads)",
};

/** The fate of each file: its answer, or else what its receipt says. */
export async function fatesOf(
  resolver: Resolver,
  files: readonly string[],
  answers: readonly FileReceipt[],
): Promise<Partial<Record<Fate, number>>> {
  const router = await readRouter(resolver);
  const answered = new Map(answers.map(({ file, status }) => [file, status]));
  const counts: Partial<Record<Fate, number>> = {};
  for (const [name, own] of groupBy(files, (file) => router.destinationOf(file))) {
    const table = await tableNamed(resolver, name);
    const latest = await table.log.latest();
    const receipts = fileReceipts(table, latest?.version);
    await inParallel(own, async (file) => {
      const last = answered.has(file) ? undefined : (await receipts.peek(file)).entries.at(-1);
      const fate = last ? statusOf(last, latest) : (answered.get(file) ?? 'unknown');
      counts[fate] = (counts[fate] ?? 0) + 1;
    });
  }
  return counts;
}

export function whyNothing(countOf: (fate: Fate) => number): string {
  const reasons = (Object.keys(REASONS) as Fate[]).flatMap((fate) => {
    const count = countOf(fate);
    return count > 0 ? [`${count === 1 ? '1 file was' : `${count} files were`} ${REASONS[fate]}`] : [];
  });
  return `Nothing was loaded: ${reasons.join('; ')}.`;
}
