// The uploads of this tab. They go on while other pages are open.
import pLimit from 'p-limit';
import { useSyncExternalStore } from 'react';
import type { FileReceipt } from '../../lib/ingest/load/receipt-view.ts';
import { ask, list, put, tablePath, withQuery, isCode } from '../api/client.ts';

export interface Upload {
  id: number;
  content: File;
  /** The table that was asked for, and the name in its folder. */
  folder: string;
  name: string;
  fraction: number;
  error?: Error;
  /** Set once it is in landing. A route may send it to another table. */
  landed?: { file: string; table: string; sha256: string; before: FileReceipt[] };
}

let uploads: Upload[] = [];
let lastId = 0;
const listeners = new Set<() => void>();
/** Where order matters it is that of upload, so files go one at a time. */
const inTurn = pLimit(1);

function publish(next: Upload[]): void {
  uploads = next;
  for (const listener of listeners) listener();
}

function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

function isUnderWay({ landed, error }: Upload): boolean {
  return !landed && !error;
}

addEventListener('beforeunload', (event) => uploads.some(isUnderWay) && event.preventDefault());

export function useUploads(): Upload[] {
  return useSyncExternalStore(subscribe, () => uploads);
}

export function clearUploads(): void {
  publish(uploads.filter(isUnderWay));
}

export async function destinationOf(file: string): Promise<string | null> {
  return (await ask<{ table: string | null }>(withQuery('/v1/destination', { file }))).table;
}

export async function receiptsOf(table: string, file: string): Promise<FileReceipt[]> {
  const receipts = await list<FileReceipt>(tablePath(table, '/loads', { file })).catch((error: unknown) => {
    if (isCode(error, 'table_not_found')) return [];
    throw error;
  });
  return receipts.filter((receipt) => receipt.file === file);
}

/** The browser's own digest needs the whole file in memory. */
async function hashOf(content: File): Promise<string> {
  const hash = (await import('@noble/hashes/sha2.js')).sha256.create();
  const step = 2 ** 20;
  for (let start = 0; start < content.size; start += step)
    hash.update(new Uint8Array(await content.slice(start, start + step).arrayBuffer()));
  return Array.from(hash.digest(), (byte) => byte.toString(16).padStart(2, '0')).join('');
}

export function startUpload(content: File, folder: string, name = content.name): void {
  const id = ++lastId;
  const update = (change: Partial<Upload>): void =>
    publish(uploads.map((upload) => (upload.id === id ? { ...upload, ...change } : upload)));
  publish([{ id, content, folder, name, fraction: 0 }, ...uploads]);
  inTurn(async () => {
    const path = tablePath(folder, '/uploads', { name });
    const { file } = await ask<{ file: string }>(path, { method: 'POST' });
    const table = (await destinationOf(file)) ?? folder;
    const before = await receiptsOf(table, file);
    const [sha256] = await Promise.all([
      hashOf(content),
      put(path, content, (fraction) => update({ fraction })),
    ]);
    update({ landed: { file, table, sha256, before } });
  }).catch((error: Error) => update({ error }));
}

/** If the first attempt arrived after all, these bytes are a duplicate. */
export function sendAgain({ id, content, folder, name }: Upload): void {
  publish(uploads.filter((upload) => upload.id !== id));
  startUpload(content, folder, name);
}
