import { hasCode } from '../../base/errors.ts';
import { LOG_FOLDER } from '../../protocol/log-files.ts';
import { isAboutLostFiles } from '../../table/commit/transact.ts';
import type { Table } from '../../table/table.ts';

/** Another vacuum or a purge may delete the entries that `work` has listed. It then runs again on what is left. */
export async function despiteCleanup<T>({ log }: Table, work: () => Promise<T>): Promise<T> {
  const oldestEntry = async (): Promise<string | undefined> => {
    for await (const { key } of log.store.list(LOG_FOLDER)) if (/\/\d{20}\.json$/.test(key)) return key;
    return undefined;
  };
  for (;;) {
    const oldest = await oldestEntry();
    try {
      return await work();
    } catch (error) {
      const isAboutFiles = isAboutLostFiles(error) || hasCode(error, 'storage_failed');
      if (!isAboutFiles || (await oldestEntry()) === oldest) throw error;
    }
  }
}
