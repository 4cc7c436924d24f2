// File operations that survive a power cut.
import { type BigIntStats, fstatSync, statSync, writeFileSync } from 'node:fs';
import { mkdir, open } from 'node:fs/promises';
import { dirname } from 'node:path';
import { sharingRuns } from '../../base/concurrency.ts';
import { BRIEF_BYTES } from '../../base/files.ts';

export async function writeSynced(path: string, bytes: Uint8Array): Promise<BigIntStats> {
  const file = await open(path, 'wx');
  try {
    if (bytes.length <= BRIEF_BYTES) writeFileSync(file.fd, bytes);
    else await file.writeFile(bytes);
    await file.sync();
    return fstatSync(file.fd, { bigint: true });
  } finally {
    await file.close();
  }
}

async function sync(path: string, flags: string): Promise<void> {
  const file = await open(path, flags);
  try {
    await file.sync();
  } finally {
    await file.close();
  }
}

export async function syncFile(path: string): Promise<void> {
  await sync(path, process.platform === 'win32' ? 'r+' : 'r');
}

/** Makes a folder's entries durable. Windows has no such call. */
export const syncFolder = sharingRuns(async (path) => {
  if (process.platform !== 'win32') await sync(path, 'r');
});

/** Creates a folder and its parents, and makes each new entry durable. */
export async function makeFolder(path: string): Promise<void> {
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) return;
  const firstCreated = await mkdir(path, { recursive: true });
  if (firstCreated === undefined) return;
  for (let folder = path; folder.length >= firstCreated.length; folder = dirname(folder)) {
    await syncFolder(dirname(folder));
  }
}
