// Writes a table's rows into a local folder as plain Parquet files.
import { constants, copyFile, mkdir, readdir, rename, rm, rmdir, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { present } from '../base/collections.ts';
import { hasErrno, shown, SiltError } from '../base/errors.ts';
import { literal } from '../base/quote.ts';
import type { Session } from '../engine/session.ts';
import { damaged, type Snapshot } from '../log/snapshot.ts';
import { syncFile, syncFolder } from '../storage/folder/durable.ts';
import { checksumOf, OTHER_BYTES } from '../storage/folder/file-identity.ts';
import { noRows } from '../table/scan/scan.ts';
import type { FilePart } from './parts.ts';
import { plainFiles, shapeOf, writeCopy } from './plain-files.ts';

/** Parquet readers pass over names that start with `_`. */
const MANIFEST = '_export.json';
const DRAFT = '_unfinished';

export interface ExportedFile {
  /** Its name in the folder. */
  path: string;
  size: number;
  rows: number;
  shard: number;
}

function taken(folder: string, names: readonly string[]): SiltError {
  const what = names.includes(DRAFT)
    ? 'an export that is running or was killed'
    : names.includes(MANIFEST)
      ? 'another export'
      : shown(names[0] ?? '');
  return new SiltError(
    'invalid_argument',
    `${folder} holds ${what}. Export to a new or empty folder, or empty this one first.`,
  );
}

/**
 * Fills a folder that is new or empty, and leaves it empty on failure. `work` writes into the folder that it is given;
 * what it returns is the manifest, which appears last.
 */
export async function intoFolder<T extends { files: ExportedFile[] }>(
  folder: string,
  work: (draft: string) => Promise<T>,
): Promise<T> {
  const draft = join(folder, DRAFT);
  await mkdir(folder, { recursive: true }).catch((cause: unknown) => {
    if (!hasErrno(cause, 'EEXIST', 'ENOTDIR')) throw cause;
    throw new SiltError('invalid_argument', `${folder} is not a folder. Export to a new or empty one.`, {
      cause,
    });
  });
  // Creating this folder is the lock: of two exports at once, only one succeeds.
  await mkdir(draft).catch((error: unknown) => {
    throw hasErrno(error, 'EEXIST') ? taken(folder, [DRAFT]) : error;
  });
  let manifest: T;
  try {
    const others = (await readdir(folder)).filter((name) => name !== DRAFT);
    if (others.length > 0) throw taken(folder, others);
    manifest = await work(draft);
    await writeFile(join(draft, MANIFEST), `${JSON.stringify({ format: 1, ...manifest }, undefined, 2)}\n`);
  } catch (error) {
    await rm(draft, { recursive: true, force: true });
    throw error;
  }
  for (const name of [...manifest.files.map(({ path }) => path), MANIFEST]) {
    await syncFile(join(draft, name));
    await rename(join(draft, name), join(folder, name));
  }
  await rmdir(draft);
  await syncFolder(folder);
  return manifest;
}

/** Writes each part as a file. With no rows, one empty file still gives the columns. */
export async function exportParts(
  session: Session,
  snapshot: Snapshot,
  parts: ReadonlyMap<FilePart, number>,
  folder: string,
  onProgress?: (fraction: number) => void,
): Promise<ExportedFile[]> {
  const shape = shapeOf(snapshot, { isUniform: true });
  const files: ExportedFile[] = [];
  const add = async (
    file: Omit<ExportedFile, 'path' | 'size'>,
    write: (to: string) => Promise<void>,
  ): Promise<void> => {
    const digits = Math.max(5, String(parts.size).length);
    const path = `part-${String(files.length).padStart(digits, '0')}.parquet`;
    await session.step(() => write(join(folder, path)));
    files.push({ path, size: (await stat(join(folder, path))).size, ...file });
    onProgress?.(files.length / Math.max(1, parts.size));
  };
  for (const { part, stored } of await plainFiles(session, snapshot, shape, [...parts.keys()])) {
    session.throwIfStopped();
    await add({ rows: present(part.rows), shard: present(parts.get(part)) }, async (to) => {
      if (stored && (await stored.store.download(stored.key, to))) {
        if (!part.checksum || part.checksum === (await checksumOf(to, stored.size))) return;
        throw damaged(snapshot.name, `the data file ${part.url} ${OTHER_BYTES}.`);
      }
      const copy = await writeCopy(session, shape, part);
      if (!copy) throw damaged(snapshot.name, `${part.url} has fewer rows than its log says.`);
      await copyFile(copy, to, constants.COPYFILE_FICLONE);
    });
  }
  if (files.length > 0) return files;
  await add({ rows: 0, shard: 0 }, async (to) => {
    const empty = session.newPath();
    await session.run(`COPY (${noRows(snapshot).sql}) TO ${literal(empty)} (FORMAT parquet)`);
    await copyFile(empty, to);
  });
  return files;
}
