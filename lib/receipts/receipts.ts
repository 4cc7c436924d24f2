// The exactly-once protocol of docs/architecture.md: read, open, commit, close.
import { memoized, toArray } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { SiltError } from '../base/errors.ts';
import { sha256 } from '../base/hash.ts';
import type { Runtime } from '../base/runtime.ts';
import type { DeltaLog } from '../log/delta-log.ts';
import { damaged } from '../log/snapshot.ts';
import type { Load } from '../protocol/actions.ts';
import { LOG_FOLDER } from '../protocol/log-files.ts';
import { isUnreadableDocument } from '../storage/document.ts';
import { type ObjectInfo, putOver, type StoredObject } from '../storage/object-store.ts';
import { flagChange } from './change-flags.ts';
import { ownPath, type ReadReceipt, type Receipt, RECEIPT_FORMAT, receiptPath, withLoad } from './receipt.ts';
import { type Restore, standingRestores, withReverted } from './restores.ts';
import { firstUnsettled } from './settled.ts';

export const FILE_RECEIPTS = '_silt/receipts/';
export const REQUEST_RECEIPTS = '_silt/requests/';
const FOLDERS = { files: FILE_RECEIPTS, requests: REQUEST_RECEIPTS };

interface CommitLoads {
  timestampMs: number;
  loads: Map<string, Load>;
}

/** What lies under a receipt's name: nothing, a receipt, or an object that cannot be read. */
export interface NamedReceipt {
  stored?: StoredObject;
  receipt?: ReadReceipt;
  fault?: SiltError;
}

/** One table's receipts, seen from one version. That version must have been read before any receipt is. */
export class Receipts {
  readonly #log: DeltaLog;
  readonly #runtime: Runtime;
  readonly #version: number;
  readonly #folder: string;
  readonly #loadsAt = memoized((version: number) => this.#readLoads(version));
  #restores: Promise<Restore[]> | undefined;

  constructor(log: DeltaLog, runtime: Runtime, version: number | undefined, kind: keyof typeof FOLDERS) {
    this.#log = log;
    this.#runtime = runtime;
    this.#version = version ?? -1;
    this.#folder = FOLDERS[kind];
  }

  /** The receipt as stored, or an empty one. */
  async peek(file: string): Promise<ReadReceipt> {
    const { store } = this.#log;
    const [key, ownKey] = [this.#key(file), this.#ownKey(file)];
    const stored = (ownKey === key ? undefined : await store.get(ownKey)) ?? (await store.get(key));
    return stored
      ? this.#withRestores({ ...this.#parse(stored), file })
      : { format: RECEIPT_FORMAT, file, entries: [], asOf: this.#version, isOpen: false };
  }

  /** The receipt with every load up to this version. */
  async read(file: string): Promise<ReadReceipt> {
    return this.settle(await this.peek(file));
  }

  /** Every receipt written since then. With `onUnreadable`, a damaged receipt is passed over. */
  async list(sinceMs = 0, onUnreadable?: (error: SiltError) => void): Promise<ReadReceipt[]> {
    const objects = (await toArray(this.objects())).filter(({ modifiedMs }) => modifiedMs >= sinceMs);
    const receipts = await inParallel(objects, async ({ name }) => {
      const { receipt, fault } = await this.readNamed(name);
      if (fault && !onUnreadable) throw fault;
      if (fault) onUnreadable?.(fault);
      return receipt;
    });
    return receipts.filter((receipt) => receipt !== undefined);
  }

  /** The stored receipts, unread. */
  async *objects(): AsyncGenerator<Pick<ObjectInfo, 'etag' | 'modifiedMs'> & { name: string }> {
    for await (const { key, etag, modifiedMs } of this.#log.store.list(this.#folder))
      yield { name: key.slice(this.#folder.length), etag, modifiedMs };
  }

  /** The names that the object of a path's receipt may have. */
  namesOf(file: string): string[] {
    return [...new Set([this.#ownKey(file), this.#key(file)])].map((key) => key.slice(this.#folder.length));
  }

  /** Only a receipt that shows a load under way is worth a look at the log. */
  async readNamed(name: string): Promise<NamedReceipt> {
    const stored = await this.#log.store.get(this.#folder + name);
    try {
      const receipt = stored && (await this.#withRestores(this.#parse(stored)));
      const isLoading = receipt && Object.keys(receipt.loading ?? {}).length > 0;
      return { stored, receipt: isLoading ? await this.settle(receipt) : receipt };
    } catch (error) {
      if (!isUnreadableDocument(error)) throw error;
      return { stored, fault: error };
    }
  }

  /** Any engine's restores that stand at this version. */
  restores(): Promise<Restore[]> {
    return (this.#restores ??= standingRestores(this.#log, this.#version));
  }

  /** By a listing alone: when the newest receipt was written. It stops at one that is as new as `enoughMs`. */
  async lastWriteMs(enoughMs: number): Promise<number> {
    let lastMs = 0;
    for await (const { modifiedMs } of this.#log.store.list(this.#folder))
      if ((lastMs = Math.max(lastMs, modifiedMs)) >= enoughMs) break;
    return lastMs;
  }

  /** Stores a changed receipt, unless someone else has written it since it was read. */
  async save({ stored, gap, ...receipt }: ReadReceipt): Promise<ReadReceipt | undefined> {
    const next: Receipt = {
      ...receipt,
      asOf: gap === undefined ? this.#version : receipt.asOf,
      savedMs: this.#runtime.now(),
      nonce: this.#runtime.uuid(),
    };
    const bytes = Buffer.from(JSON.stringify({ ...next, entries: withReverted(next.entries, []) }));
    const { store } = this.#log;
    const key = stored?.key ?? this.#key(receipt.file);
    if (this.#folder === FOLDERS.files) await flagChange(store, key, stored, next);
    const saved = await putOver(store, key, stored, bytes);
    return saved && { ...next, stored: saved };
  }

  /** Only the delivery that committed may close. If it cannot, the next reader settles from the log. */
  async close(opened: ReadReceipt, load: Load, version: number): Promise<ReadReceipt> {
    const closed = {
      ...withLoad(opened, load, version, this.#log.knownTimestampMs(version) ?? this.#runtime.now()),
      isOpen: false,
    };
    await this.save(closed).catch(() => undefined);
    return closed;
  }

  /** Only a file's load that later commits may have undone costs a look at the log. */
  async #withRestores(receipt: ReadReceipt): Promise<ReadReceipt> {
    const mayBeUndone = receipt.entries.some(
      ({ version }) => version !== undefined && version < this.#version,
    );
    if (!mayBeUndone || this.#folder !== FOLDERS.files) return receipt;
    const restores = await this.restores();
    return restores.length > 0 ? { ...receipt, entries: withReverted(receipt.entries, restores) } : receipt;
  }

  #path(file: string): string {
    return receiptPath(this.#log.name, file);
  }

  #key(file: string): string {
    return this.#folder + sha256(this.#path(file));
  }

  #ownKey(file: string): string {
    return this.#folder + sha256(ownPath(this.#log.name, file));
  }

  #parse(stored: StoredObject): ReadReceipt {
    let receipt: Receipt;
    try {
      receipt = JSON.parse(stored.bytes.toString()) as Receipt;
      if (!(receipt.format > RECEIPT_FORMAT || Array.isArray(receipt.entries)))
        throw new Error('It has no entries.');
    } catch (error) {
      throw damaged(this.#log.name, `the receipt ${stored.key} cannot be read.`, error);
    }
    if (receipt.format === RECEIPT_FORMAT) return { ...receipt, stored };
    throw new SiltError(
      'unsupported',
      `The receipt ${stored.key} of ${this.#log.name} is from a newer Siltlake. Upgrade.`,
    );
  }

  /** Adds the loads that commits after an open receipt's version name. */
  async settle(receipt: ReadReceipt): Promise<ReadReceipt> {
    if (!receipt.isOpen) return receipt;
    if (receipt.asOf >= this.#version) return receipt;
    const first = await firstUnsettled(this.#log.store, receipt.asOf);
    const versions = Array.from(
      { length: Math.max(0, this.#version + 1 - first) },
      (_, index) => first + index,
    );
    const commits = await inParallel(versions, (version) => this.#loadsAt(version));
    const isCleanedMeanwhile =
      commits.includes(undefined) && (await firstUnsettled(this.#log.store, receipt.asOf)) > first;
    if (isCleanedMeanwhile) return this.settle(receipt);
    let settled = receipt;
    for (const [index, version] of versions.entries()) {
      const commit = commits[index];
      const load = commit?.loads.get(this.#path(receipt.file));
      if (!commit) settled = { ...settled, gap: settled.gap ?? version };
      else if (load) settled = withLoad(settled, load, version, commit.timestampMs);
    }
    // The entry's writer may have died before it was durable, and a receipt must not outlive its commit.
    if (settled.entries === receipt.entries) return settled;
    await this.#log.store.flush?.(LOG_FOLDER);
    return this.#withRestores(settled);
  }

  async #readLoads(version: number): Promise<CommitLoads | undefined> {
    const commit = await this.#log.readCommit(version);
    if (!commit) return undefined;
    const loads = new Map(commit.commitInfo?.siltLoads?.map((load) => [this.#path(load.file), load]));
    return { timestampMs: commit.timestampMs, loads };
  }
}

/** The receipts of a table's files. Without a version they can be listed and peeked at, but not settled. */
export function fileReceipts(
  { log, runtime }: { log: DeltaLog; runtime: Runtime },
  version?: number,
): Receipts {
  return new Receipts(log, runtime, version, 'files');
}

/** Gives the key that a file's stored receipt has once its table is renamed. A damaged one keeps its key. */
export function receiptKeyUnder({ key, bytes }: StoredObject, from: string, to: string): string {
  try {
    const { file } = JSON.parse(bytes.toString()) as Receipt;
    return key === FILE_RECEIPTS + sha256(ownPath(from, file))
      ? FILE_RECEIPTS + sha256(ownPath(to, file))
      : key;
  } catch {
    return key;
  }
}
