// An object in a bucket is whole, but a file in a folder may still be being written. Text gives no sure sign of
// its end, so a doubtful end is left alone for a while. What is loaded too early all the same, cut-back.ts mends.
import { hasCode } from '../../base/errors.ts';
import { chunksOf, readRange } from '../../base/files.ts';
import { compressionOf } from '../../formats/decode.ts';
import { unitsOf } from '../../formats/text/grown-text.ts';
import { formatOf } from '../../formats/formats.ts';
import { badFile, inspect } from '../../formats/source.ts';
import type { ReceiptEntry } from '../../receipts/receipt.ts';
import { isEditedInPlace } from '../../storage/folder-or-bucket.ts';
import type { ContentFile } from '../load/content.ts';
import type { Delivery } from './delivery.ts';
import { isIgnored } from './landing-path.ts';

/** A file with a doubtful end is taken as whole once it has not changed for this long. */
export const STILL_MS = 10_000;
const SAMPLE_BYTES = 64 * 1024;
/** No text has this many NUL bytes in a row. A block that has not been written yet does. */
const UNWRITTEN_BLOCK = Buffer.alloc(4096);

interface Doubt {
  reason: string;
  /** The size of its whole rows, if it has any. */
  wholeSize?: number;
}

/** A rename leaves a file's time of writing behind the time at which it came under its name. */
function mayBeOpen({ origin, store, object }: Delivery): boolean {
  const { placedMs = 0, modifiedMs } = object;
  return origin === 'landing' && isEditedInPlace(store) && placedMs - modifiedMs < 1;
}

/** So that a read starts at a character of UTF-16. */
function evenOffset(offset: number): number {
  return Math.max(0, offset - (offset % 2));
}

function isText(file: string, head: Buffer): boolean {
  return !compressionOf(head) && !formatOf(head).isBinary && !formatOf(head, file).isBinary;
}

/** As far as line ends go. In UTF-16, the first character is a byte order mark or has a NUL byte. */
function encodingOf(head: Buffer): string {
  const start = head.toString('hex', 0, 2);
  if (start === 'feff' || /^00(?!00)/.test(start)) return 'utf-16be';
  return start === 'fffe' || /^(?!00)..00/.test(start) ? 'utf-16le' : 'latin1';
}

async function doubtOf({ file, store, object }: Delivery): Promise<Doubt | undefined> {
  const { key, size } = object;
  const head = await store.getRange(key, 0, Math.min(size, SAMPLE_BYTES));
  if (!isText(file, head)) return undefined;
  const from = evenOffset(size - SAMPLE_BYTES);
  const encoding = encodingOf(head);
  const start = unitsOf(head, encoding).text.replace(/^(\ufeff|\xef\xbb\xbf)?\s*/, '');
  const tail = from === 0 && size <= SAMPLE_BYTES ? head : await store.getRange(key, from, size);
  const { text: end, unitBytes } = unitsOf(tail, encoding);
  if (end.endsWith('\0')) return { reason: 'It ends in NUL bytes' };
  const isJson = /^(\[\s*([{\]]|$)|\{\s*(["}]|$))/.test(start);
  const lineEnd = Math.max(end.lastIndexOf('\n'), end.lastIndexOf('\r')) + 1;
  const hasRows = isJson
    ? /^\{.*\}\r?\n/.test(start)
    : /[\r\n]\s*\S.*[\r\n]/.test(start) || size > SAMPLE_BYTES;
  if (isJson ? /[}\]]\s*$/.test(end) : hasRows && lineEnd === end.length) return undefined;
  if (!isJson && lineEnd === end.length) return { reason: 'It has only one line' };
  const wholeSize = hasRows && lineEnd > 0 ? from + lineEnd * unitBytes : undefined;
  return { reason: isJson ? 'Its last record is not closed' : 'Its last row has no line end', wholeSize };
}

/** Why a landing file should not be loaded yet, if there is a reason. */
async function doubtAbout(delivery: Delivery, nowMs: number): Promise<Doubt | undefined> {
  const { file, object } = delivery;
  // The folder's clock may be ahead of ours.
  const isFresh = Math.abs(nowMs - object.modifiedMs) < STILL_MS;
  if (!isFresh || object.size === 0 || !mayBeOpen(delivery) || isIgnored(file)) return undefined;
  // A file that cannot be read gets its answer from its load.
  return doubtOf(delivery).catch((error: unknown) => {
    if (!hasCode(error, 'not_found') && !(error instanceof Error && 'syscall' in error)) throw error;
    return undefined;
  });
}

/** A landing file that is left for later. */
export interface Held {
  file: string;
  /** How long until it counts as whole, unless it changes. */
  waitMs: number;
  /** The answer for now. It is not stored. */
  entry: ReceiptEntry;
}

/** What to deliver of a landing file now: all of it, nothing, or its whole rows if its writer never seems to finish one. */
export async function holdIfUnfinished(
  delivery: Delivery,
  nowMs: number,
  isSlow: boolean,
): Promise<{ delivery?: Delivery; held?: Held }> {
  const doubt = await doubtAbout(delivery, nowMs);
  if (!doubt) return { delivery };
  const { file, object } = delivery;
  const { reason, wholeSize: size } = doubt;
  const notes = [
    `${reason}, so it may still be being written. It loads when it has not changed for ${STILL_MS / 1000} s.`,
  ];
  const at = new Date(nowMs).toISOString();
  const entry: ReceiptEntry = { file, sha256: '', size: object.size, status: 'pending', at, notes };
  const held = { file, waitMs: object.modifiedMs + STILL_MS - nowMs, entry };
  if (!isSlow || size === undefined) return { held };
  // Under an ETag of its own, the start does not count as the file.
  const start = { ...object, size, etag: `${object.etag}:${size}` };
  return { held, delivery: { ...delivery, object: start, isStart: true } };
}

async function hasUnwrittenBlock(path: string): Promise<boolean> {
  for await (const chunk of chunksOf(path)) if (chunk.includes(UNWRITTEN_BLOCK)) return true;
  return false;
}

/** Rejects text whose writer has set its size and not filled it, however long ago that was. */
export async function assertFilled(
  delivery: Delivery,
  { file, path }: ContentFile,
  encoding: string,
): Promise<void> {
  const { size, head } = await inspect(path);
  if (!isText(file, head)) return;
  const from = evenOffset(size - 2);
  const end = size <= head.length ? head.subarray(from) : await readRange(path, from, 4);
  const isUnfilled =
    unitsOf(end, encoding === 'utf-8' ? encodingOf(head) : encoding).text.endsWith('\0') ||
    (mayBeOpen(delivery) && (await hasUnwrittenBlock(path)));
  if (isUnfilled)
    throw badFile(
      'The file has NUL bytes in place of text, as when a copy has set its size and not finished. Finish the copy, or send the file again.',
    );
}
