// An original is a loaded file whose content has turned up under another path. Whether that is a copy, a move
// or an equal new batch depends on whether the original is still there, and on when it went.
import { stat } from 'node:fs/promises';
import { posix } from 'node:path';
import { hasCode, hasErrno } from '../../base/errors.ts';
import { sha256 } from '../../base/hash.ts';
import type { Session } from '../../engine/session.ts';
import { type ReceiptEntry, orderOf, type ReadReceipt, uploadsIn } from '../../receipts/receipt.ts';
import { isEditedInPlace } from '../../storage/folder-or-bucket.ts';
import type { ObjectInfo, ObjectStore } from '../../storage/object-store.ts';
import type { Listed } from './content-index.ts';
import { readContent } from '../load/content.ts';
import type { Delivery } from '../landing/delivery.ts';
import { fingerprintOf, plainContentOf } from './fingerprint.ts';
import { folderColumnsAlong, givesOtherValues, uncompressedName } from '../landing/landing-path.ts';
import type { Runtime } from '../../base/runtime.ts';

/** A move never deletes first, but clocks differ and events are late. */
const GONE_FIRST_MS = 5000;
/** An original that was there this shortly before its copy came is not long gone. Sweeps are closer than that. */
const LATELY_MS = 60_000;
/** Far longer than a copy is watched. */
const REMEMBERED_MS = 60 * 60 * 1000;

export interface Original {
  file: string;
  receipt: ReadReceipt;
  /** The loads that hold the content, oldest first. A file that grew has several. */
  loads: ReceiptEntry[];
  /** The longest of them. */
  last: ReceiptEntry;
  source?: Listed['source'];
}

export interface Surroundings {
  session: Session;
  landing: ObjectStore;
  departures?: Departures;
}

/** What is needed to find a copy's rows by their values. */
export interface Doubling {
  landing: ObjectStore;
  /** False where the original's rows were unloaded or undone, so that none of them is to stay. */
  isOriginalIn: boolean;
}

export function sourceOf({ origin, store, object }: Delivery): Listed['source'] {
  return origin === 'direct'
    ? { store: sha256(store.url('')), key: object.key, etag: object.etag }
    : undefined;
}

/** The versions or ETags that the original has had. */
function uploadsOf({ file, receipt, last, source }: Original): string[] {
  const handled = receipt.handledSha256?.[file] === last.sha256 ? receipt.handled?.[file] : undefined;
  return [...uploadsIn([last]).map(({ upload }) => upload), handled, source?.etag].filter(
    (upload) => upload !== undefined,
  );
}

async function holds(
  session: Session,
  store: ObjectStore,
  object: ObjectInfo,
  load: ReceiptEntry,
): Promise<boolean> {
  try {
    const delivery: Delivery = { file: object.key, store, object, origin: 'direct' };
    const [part] = (await readContent(session, delivery, new Map())).parts;
    return (
      !!part &&
      (await (await plainContentOf(part, delivery.store)).continues([fingerprintOf(load)])).length > 0
    );
  } catch (error) {
    if (hasErrno(error, 'ENOENT') || hasCode(error, 'not_found')) return false;
    // Nothing shows that a file which cannot be read here has changed.
    if (hasErrno(error, 'EACCES', 'EPERM') || hasCode(error, 'limit_exceeded')) return true;
    throw error;
  }
}

/** Undefined while the original is there, grown or not. One that lies out of `copy`'s sight is taken to be. */
export async function departureOf(
  { session, landing, departures }: Surroundings,
  original: Original,
  copy: Delivery,
): Promise<Departure | undefined> {
  const { file, receipt, last, source } = original;
  const isLanded = last.upload !== undefined || receipt.handled?.[file] !== undefined;
  if (!isLanded && (!source || source.store !== sourceOf(copy)?.store)) return undefined;
  const [store, key] = isLanded || !source ? [landing, file] : [copy.store, source.key];
  const object = await store.head(key);
  if (object && uploadsOf(original).includes(object.versionId ?? object.etag)) return undefined;
  if (object && (await holds(session, store, object, last))) return undefined;

  const cameMs = orderOf(last) / 1000;
  const seen = isLanded ? departures?.seenToGo(file, cameMs) : undefined;
  if (seen) return seen;
  const isVersioned = copy.origin === 'landing' && copy.object.versionId !== undefined;
  const nextMs = Math.min(
    ...receipt.entries.map((entry) => orderOf(entry) / 1000).filter((ms) => ms > cameMs),
  );
  if (object && isVersioned && Number.isFinite(nextMs))
    return { afterMs: nextMs, beforeMs: nextMs, isExact: true };
  const overwrittenMs = object && Math.min(nextMs, object.placedMs ?? object.modifiedMs);
  const goneMs = overwrittenMs ?? (isVersioned ? await store.deletedMs?.(key) : undefined);
  if (goneMs !== undefined) return { afterMs: goneMs, beforeMs: goneMs };
  return {
    afterMs: Math.max(cameMs, Date.parse(last.at), (isLanded && departures?.lastListedMs(file)) || 0),
  };
}

/**
 * Equal bytes under other `key=value` folders make other rows, as when two days have had the same counts. Only
 * a sure sign makes such a file a move: in a folder the original's time, and in a bucket a deletion after it came.
 */
export function isOtherPartition(original: Original, copy: Delivery, mayBeMove: boolean): boolean {
  const columns = folderColumnsAlong(original.last.loadedAs?.file ?? '', original.file);
  if (!givesOtherValues(copy.file, columns)) return false;
  return !isEditedInPlace(copy.store) ? !mayBeMove : kinshipOf(original, copy) !== 'same';
}

/**
 * How the copy itself shows where it came from. A folder's ETag is inode, time and size: `mv` keeps them all, and
 * `gzip` keeps the time. Archives give many files one time, but in whole seconds. A new file may be given a freed
 * inode, so that alone counts only for a file that has grown.
 */
export function kinshipOf(
  original: Original,
  { file, store, object }: Delivery,
): 'same' | 'alike' | undefined {
  const [inode, timeNs = ''] = object.etag.split('-');
  const etags = !isEditedInPlace(store) ? [] : uploadsOf(original).map((etag) => etag.split('-'));
  const [sameInode, sameTime] = [
    etags.filter(([otherInode]) => otherInode === inode),
    etags.filter(([, otherNs]) => Math.abs(Number(otherNs) - Number(timeNs)) < 10_000),
  ];
  if (sameTime.some((etag) => sameInode.includes(etag) || !timeNs.endsWith('000000000'))) return 'same';
  const isAlike =
    uncompressedName(file) === uncompressedName(original.file) ||
    sameTime.length > 0 ||
    sameInode.some((etag) => object.size > Number(etag[2]));
  return isAlike ? 'alike' : undefined;
}

/** Whether the copy is the original itself, renamed or compressed, whatever has been written to it since. */
export async function isSameFile(original: Original, copy: Delivery): Promise<boolean> {
  const { file, store, object } = copy;
  if (kinshipOf(original, copy) === 'same') return true;
  if (!isEditedInPlace(store)) return false;
  const plain = uncompressedName(file);
  if (plain !== file && posix.basename(plain) === posix.basename(original.file)) return true;
  const [inode] = object.etag.split('-');
  if (!uploadsOf(original).some((etag) => etag.startsWith(`${inode}-`))) return false;
  // A new file that was given the freed inode is younger than the original's receipt.
  const stats = await stat(store.url(object.key)).catch((error: unknown) => {
    if (hasErrno(error, 'ENOENT')) return undefined;
    throw error;
  });
  return !!stats && stats.birthtimeMs < (original.receipt.stored?.modifiedMs ?? 0);
}

/** `sure`: it cannot be anything else. `likely`: the original went at about the time that the copy came. */
export function moveOf(
  original: Original,
  { afterMs, beforeMs, isExact }: Departure,
  copy: Delivery,
  { cameMs, nowMs }: { cameMs: number; nowMs: number },
): 'sure' | 'likely' | undefined {
  const kinship = kinshipOf(original, copy);
  if (kinship === 'same') return 'sure';
  if (beforeMs !== undefined && beforeMs < cameMs - (isExact ? 0 : GONE_FIRST_MS)) return undefined;
  // S3 gives the time of a deletion in whole seconds.
  const precisionMs = copy.object.versionId === undefined ? 0 : 1000;
  if (kinship || copy.deferredFor === 'original' || afterMs + precisionMs > cameMs) return 'sure';
  return afterMs >= (beforeMs === undefined ? nowMs : cameMs) - LATELY_MS ? 'likely' : undefined;
}

/** When a file went, as closely as that is known. */
export interface Departure {
  afterMs: number;
  beforeMs?: number;
  /** The bucket's own events give this time, as they give that of an upload. */
  isExact?: boolean;
}

/** What this process has seen of files leaving landing. Only a versioned bucket keeps a record of that itself. */
export class Departures {
  readonly #runtime: Runtime;
  readonly #gone = new Map<string, { afterMs: number; beforeMs: number }>();
  #listed = { keys: new Set<string>(), atMs: 0 };

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** The file has gone just now. */
  noteGone(key: string): void {
    const nowMs = this.#runtime.now();
    this.#listed.keys.delete(key);
    this.#gone.set(key, { afterMs: nowMs, beforeMs: nowMs });
  }

  /** These are all the files that lie in landing. */
  noteListing(listed: Iterable<string>): void {
    const [keys, atMs] = [new Set(listed), this.#runtime.now()];
    for (const [key, { beforeMs }] of this.#gone) if (beforeMs < atMs - REMEMBERED_MS) this.#gone.delete(key);
    for (const key of this.#listed.keys)
      if (!keys.has(key)) this.#gone.set(key, { afterMs: this.#listed.atMs, beforeMs: atMs });
    this.#listed = { keys, atMs };
  }

  /** The file of this name that came at `cameMs`, if it has been seen to go. */
  seenToGo(key: string, cameMs: number): Departure | undefined {
    const gone = this.#gone.get(key);
    return gone && gone.beforeMs >= cameMs ? gone : undefined;
  }

  /** When a listing last showed a file of this name, or 0. */
  lastListedMs(key: string): number {
    return this.#listed.keys.has(key) ? this.#listed.atMs : 0;
  }
}
