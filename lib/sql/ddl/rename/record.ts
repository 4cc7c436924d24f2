// The record of the lake's one rename in progress. Whoever holds its lease takes the next step.
import { hasCode, SiltError } from '../../../base/errors.ts';
import { qualified, type TableName } from '../../../catalog/names.ts';
import type { Resolver } from '../../../catalog/resolver.ts';
import { StoredDocument } from '../../../storage/document.ts';
import { deleteFenced, stopDeletions } from '../../../storage/fenced-delete.ts';
import { isRemote } from '../../../storage/folder-or-bucket.ts';
import type { ObjectStore, StoredObject } from '../../../storage/object-store.ts';

const KEY = '.silt/rename';
const LEASE_MS = 15_000;
/** No request is sent with less of the lease left than this, so that it ends before anyone takes over. */
const MARGIN_MS = 10_000;
/** A job's tasks may wait this long for a worker. */
const JOB_LEASE_MS = 15 * 60_000;
/** No function runs longer than this, and S3 refuses a request that was signed longer ago. */
const LATE_REQUEST_MS = 15 * 60_000;
const REMEMBERED_ANSWERS = 256;
const CLOCK_SKEW_MS = 5000;
const JOB = 'job';

export const STEPS = [
  'seal',
  'clear',
  'copyData',
  'copyNotes',
  'switch',
  'copyLog',
  'follow',
  'vacate',
  'open',
] as const;
export type RenameStep = (typeof STEPS)[number];

/** One name that changes. `from` and `to` are folders of the lake. */
export interface Move {
  kind: 'table' | 'view' | 'registered';
  from: TableName;
  to: TableName;
  /** This is the id of the table or view, or the URL of the registered table. */
  identity: string;
}

export interface Rename {
  id: string;
  /** The first is the one that was asked for, and the others are its side tables. */
  moves: [Move, ...Move[]];
  step: RenameStep;
  /** The step has dealt with the keys up to these, by the folder that they are in. */
  doneUpTo?: Record<string, string>;
  userName?: string;
  /** The landing folder of the old name leads to the table by the route of this pattern. */
  route?: string;
  lease?: { owner: string; untilMs: number };
  /** It was taken over at this time from a process that may have been about to delete the old files. */
  takenOverMs?: number;
}

/** A rename that has ended, by which a repeated request gets its first answer. */
export interface Ended {
  id: string;
  route?: string;
  endedMs: number;
  /** A late deletion may reach the old folder until then, so this table must not go back to it. */
  noReturn?: { from: TableName; identity: string; untilMs: number };
}

interface Stored {
  current?: Rename;
  ended: Ended[];
}

export interface ReadRecord {
  value: Stored;
  stored?: StoredObject;
}

function recordDocument({ storage }: Resolver): StoredDocument<Stored> {
  const remedy = 'It holds the rename in progress. Put back an earlier copy, or delete it if there is none.';
  return new StoredDocument(storage.tables, KEY, remedy, ({ ended }) => Array.isArray(ended));
}

export async function readRecord(resolver: Resolver): Promise<ReadRecord> {
  return (await recordDocument(resolver).readForSwap()) ?? { value: { ended: [] } };
}

export function isLeased({ services }: Resolver, { lease }: Rename): boolean {
  return !!lease && services.runtime.now() < lease.untilMs;
}

export function isWithJob({ lease }: Rename): boolean {
  return lease?.owner === JOB;
}

/** Whether a rename is left to a job, so that whatever needs either of its names waits for that job. */
export async function awaitsJob(resolver: Resolver): Promise<boolean> {
  // A damaged record says so to whoever needs it, and must not stop every job.
  const current = (await readRecord(resolver).catch(() => undefined))?.value.current;
  return !!current && isWithJob(current) && isLeased(resolver, current);
}

/** Keeps others from taking the rename over while a job's tasks copy its files. False means that it is past that. */
export async function extendJobLease(resolver: Resolver, id: string): Promise<boolean> {
  const { value, stored } = await readRecord(resolver);
  const { current } = value;
  if (current?.id !== id || current.step !== 'copyData') return false;
  const untilMs = resolver.services.runtime.now() + JOB_LEASE_MS;
  if (isWithJob(current) && (current.lease?.untilMs ?? 0) < untilMs - JOB_LEASE_MS / 3)
    await recordDocument(resolver).swap(stored, {
      ...value,
      current: { ...current, lease: { owner: JOB, untilMs } },
    });
  return true;
}

export function assertMayReturn({ services }: Resolver, { ended }: Stored, [move]: Rename['moves']): void {
  for (const { noReturn } of ended) {
    const leftMs = (noReturn?.untilMs ?? 0) - services.runtime.now();
    if (noReturn?.identity !== move.identity || leftMs <= 0) continue;
    if (qualified(noReturn.from) === qualified(move.to))
      throw new SiltError(
        'not_ready',
        `The process that took this table from ${qualified(move.to)} stopped while it deleted the files there, and may yet go on. Try again in ${Math.ceil(leftMs / 60_000)} minutes, or choose another name.`,
      );
  }
}

/** This process stood still until its lease ran out. The rename goes on elsewhere. */
export class TakenOver extends SiltError {}

function takenOver(): TakenOver {
  return new TakenOver('name_changed', 'Another process has taken this rename over.');
}

/** A rename whose lease this process holds. */
export class LeasedRename {
  rename: Rename;
  readonly resolver: Resolver;
  readonly #owner: string;
  #saving: Promise<unknown> = Promise.resolve();
  #stopRenewing: (() => void) | undefined;
  #isOver = false;

  private constructor(resolver: Resolver, rename: Rename, owner: string) {
    this.resolver = resolver;
    this.rename = rename;
    this.#owner = owner;
    this.#renewLater();
  }

  /** Gives undefined if the record has changed since it was `found`. */
  static async take(
    resolver: Resolver,
    { value, stored }: ReadRecord,
    rename: Rename,
  ): Promise<LeasedRename | undefined> {
    const { runtime } = resolver.services;
    const lease = { owner: runtime.uuid(), untilMs: runtime.now() + LEASE_MS };
    const current = { ...rename, lease };
    if (rename.lease && !isWithJob(rename)) {
      for (const folders of rename.moves.flatMap(({ from, to }) => [from, to]))
        await stopDeletions(
          (await resolver.forRename().resolve({ folders }, 'alter')).home,
          rename.lease.owner,
        );
      // A bucket has no fence, so there a late deletion must be waited out.
      if (rename.step === 'vacate' && isRemote(resolver.storage.tables)) current.takenOverMs = runtime.now();
    }
    const isTaken = await recordDocument(resolver).swap(stored, { ...value, current });
    return isTaken ? new LeasedRename(resolver.forRename(), current, lease.owner) : undefined;
  }

  /** Call this before each write. It throws if another process has taken over. */
  async hold(): Promise<void> {
    if (this.#isRunningOut())
      await this.#write((ours) => (this.#isRunningOut() ? this.#renewed(ours) : undefined));
  }

  async delete(store: ObjectStore, keys: readonly string[]): Promise<void> {
    if (!(await deleteFenced(store, keys, this.#owner, () => this.hold()))) throw takenOver();
  }

  save(changes: Partial<Rename>): Promise<void> {
    return this.#write((ours) => this.#renewed(ours, changes));
  }

  async end(isDone: boolean): Promise<void> {
    const { id, route, takenOverMs, moves } = this.rename;
    const [{ from, identity }] = moves;
    const noReturn =
      takenOverMs === undefined ? undefined : { from, identity, untilMs: takenOverMs + LATE_REQUEST_MS };
    await this.#write(({ ended }) => ({
      ended: isDone
        ? [...ended, { id, route, noReturn, endedMs: this.resolver.services.runtime.now() }].slice(
            -REMEMBERED_ANSWERS,
          )
        : ended,
    }));
    this.#isOver = true;
  }

  /** Lets the next process go on at once, or else keeps the rename for a job. If this fails, the lease runs out. */
  async release(isForJob = false): Promise<void> {
    this.#stopRenewing?.();
    if (this.#isOver) return;
    this.#isOver = true;
    const untilMs = this.resolver.services.runtime.now() + JOB_LEASE_MS;
    const lease = isForJob ? { owner: JOB, untilMs } : undefined;
    await this.#write((ours) => ours.current && { ...ours, current: { ...ours.current, lease } }).catch(
      () => undefined,
    );
  }

  #isRunningOut(): boolean {
    return (this.rename.lease?.untilMs ?? 0) - this.resolver.services.runtime.now() < MARGIN_MS;
  }

  #renewed(ours: Stored, changes: Partial<Rename> = {}): Stored {
    const lease = { owner: this.#owner, untilMs: this.resolver.services.runtime.now() + LEASE_MS };
    return { ...ours, current: { ...this.rename, ...changes, lease } };
  }

  /** One request, such as the copy of a large file, may outlast the lease. */
  #renewLater(): void {
    this.#stopRenewing = this.resolver.services.runtime.defer(LEASE_MS - MARGIN_MS, () => {
      if (this.#isOver) return;
      this.#renewLater();
      this.hold().catch(() => undefined);
    });
  }

  /** Writes take turns, since each builds on the last. */
  #write(change: (ours: Stored) => Stored | undefined): Promise<void> {
    const writing = this.#saving.then(async () => {
      const { value, stored } = await readRecord(this.resolver);
      const isOurs = value.current?.lease?.owner === this.#owner;
      const next = isOurs ? change(value) : undefined;
      if (!isOurs || (next && !(await recordDocument(this.resolver).swap(stored, next)))) throw takenOver();
      this.rename = next?.current ?? this.rename;
    });
    this.#saving = writing.catch(() => undefined);
    return writing;
  }
}

/** Runs a read once more if it failed for want of a file, while a rename was taking files from their old paths. */
export async function despiteRename<T>(resolver: Resolver, read: () => Promise<T>): Promise<T> {
  const beganMs = resolver.services.runtime.now();
  try {
    return await read();
  } catch (error) {
    if (!hasCode(error, 'damaged_table', 'not_found', 'version_not_found', 'storage_failed')) throw error;
    const { current, ended = [] } = (await readRecord(resolver).catch(() => undefined))?.value ?? {};
    if (!current && (ended.at(-1)?.endedMs ?? 0) < beganMs - CLOCK_SKEW_MS) throw error;
    return read();
  }
}
