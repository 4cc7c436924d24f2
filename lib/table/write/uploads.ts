// Staged files on their way into a table's folder, under names that nothing has had.
import { inParallel } from '../../base/concurrency.ts';
import { type Add, CHECKSUM_TAG } from '../../protocol/actions.ts';
import { partitionFolder, toLogPath } from '../../protocol/paths.ts';
import { checksumOf } from '../../storage/folder/file-identity.ts';
import type { Table } from '../table.ts';
import type { StagedFile } from './write.ts';

/** Each holds two buffers. */
const CHECKSUMS_AT_ONCE = 4;

interface Upload {
  localPath: string;
  key: string;
  add: Add;
}

/** The unique part of a new data file's name. That of a job's plan starts with the plan's id, by which it is found. */
export function dataFileId({ planId }: Table, uuid: string): string {
  return planId === undefined ? uuid : `${planId}-${uuid}`;
}

export function uploadsOf(
  table: Table,
  files: readonly StagedFile[],
  nowMs: number,
  folder = '',
): Promise<Upload[]> {
  return inParallel(
    files.entries(),
    async ([index, { localPath, rows: _, checksum, ...file }]) => {
      const id = dataFileId(table, table.runtime.uuid());
      const name = `part-${String(index).padStart(5, '0')}-${id}.snappy.parquet`;
      const key = folder + partitionFolder(Object.entries(file.partitionValues)) + name;
      const tags = {
        ...file.tags,
        [CHECKSUM_TAG]: checksum ?? (await checksumOf(localPath, file.size)),
      };
      return {
        localPath,
        key,
        add: { path: toLogPath(key), ...file, tags, modificationTime: nowMs, dataChange: true },
      };
    },
    CHECKSUMS_AT_ONCE,
  );
}

export function upload({ log }: Table, uploads: readonly Upload[]): Promise<unknown> {
  return inParallel(uploads, ({ key, localPath }) => log.store.createFrom(key, localPath));
}

/** Stores files ahead of their commit, and returns their add actions. */
export async function storeFiles(table: Table, files: readonly StagedFile[], folder = ''): Promise<Add[]> {
  const uploads = await uploadsOf(table, files, table.runtime.now(), folder);
  await upload(table, uploads);
  return uploads.map(({ add }) => add);
}

/** Deletes files that we stored, and that are proven to be in no commit. What stays is left to VACUUM. */
export function discardFiles({ log }: Table, files: readonly { path: string }[]): Promise<void> {
  return log.store.delete(files.map(({ path }) => decodeURIComponent(path))).catch(() => undefined);
}
