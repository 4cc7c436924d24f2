import { hasCode } from '../../base/errors.ts';
import { listLog } from '../../log/segment.ts';
import { isAboutLostFiles } from '../../table/commit/transact.ts';
import type { Table } from '../../table/table.ts';

/** Another vacuum or a purge may delete the entries that `work` has listed. It then runs again on what is left. */
export async function despiteCleanup<T>({ log }: Table, work: () => Promise<T>): Promise<T> {
  const keys = async (): Promise<string[]> => (await listLog(log.store, 0)).map(({ key }) => key);
  for (;;) {
    const before = await keys();
    try {
      return await work();
    } catch (error) {
      if (!isAboutLostFiles(error) && !hasCode(error, 'storage_failed')) throw error;
      // A bucket deletes a batch in any order, so the oldest need not be the first to go.
      const left = new Set(await keys());
      if (before.every((key) => left.has(key))) throw error;
    }
  }
}
