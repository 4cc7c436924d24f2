import { inParallel } from '../base/concurrency.ts';
import { hasCode, messageOf, SiltError } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import { type CommitSummary, type HeadActions, summarizeCommit } from '../protocol/actions.ts';
import { hasFeature } from '../protocol/features.ts';
import { commitName, LAST_CHECKPOINT, LOG_FOLDER } from '../protocol/log-files.ts';
import { isRemote } from '../storage/folder-or-bucket.ts';
import type { ObjectStore, StoredObject } from '../storage/object-store.ts';
import { readCheckpointHead } from './checkpoint-head.ts';
import { horizonOf } from './horizon.ts';
import { probeLog } from './probe.ts';
import {
  filesOf,
  latestVersion,
  listLog,
  listLogFromKnown,
  type LogFile,
  readHint,
  type Segment,
  segmentAt,
} from './segment.ts';
import { damaged, replayHead, type Snapshot } from './snapshot.ts';
import pLimit from 'p-limit';

const REMEMBERED_COMMITS = 32;
/** How often to search for a newer checkpoint. In between, only the entries after the held version are listed. */
const CHECKPOINT_LOOK_INTERVAL_MS = 1000;
/** For this long after a bucket's log was listed, it is only probed. */
const PROBING_MS = 600_000;
const RECENT_MS = 30_000;
const LISTINGS = 3;

export interface Commit extends CommitSummary {
  version: number;
  etag: string;
  size: number;
  timestampMs: number;
}

interface Held {
  snapshot: Snapshot;
  /** The newest file of that version. Its ETag tells this log from one that has taken its place. */
  anchor: LogFile;
}

/** Whether log cleanup may take the files that a snapshot is made of, once there is a newer checkpoint. */
function mayBeCut(snapshot: Snapshot | undefined): boolean {
  return !!snapshot && horizonOf(snapshot) > (snapshot.segment.checkpoint?.version ?? 0);
}

/** A `commitInfo` may hold any JSON. */
function isTime(value: unknown): boolean {
  return typeof value === 'number' && !Number.isNaN(new Date(value).getTime());
}

/** Reads one table's log. It keeps the newest snapshot, so that a later read costs only what is new. */
export class DeltaLog {
  readonly name: string;
  /** Rooted at the table's folder. */
  readonly store: ObjectStore;
  readonly neighbours: Snapshot['neighbours'];
  /** This process's commits take turns, instead of racing each other. */
  readonly inTurn = pLimit(1);
  readonly #commits = new Map<number, Commit>();
  readonly #runtime: Runtime;
  #held: Held | undefined;
  #lookedAtMs = 0;
  #probedAtMs = 0;
  /** The last listing found several new entries, which a probe cannot follow. */
  #isBusy = false;

  constructor(name: string, store: ObjectStore, runtime: Runtime, neighbours: Snapshot['neighbours']) {
    this.neighbours = neighbours;
    this.name = name;
    this.store = store;
    this.#runtime = runtime;
  }

  /** The snapshot that `latest` last gave. */
  get held(): Snapshot | undefined {
    return this.#held?.snapshot;
  }

  /**
   * The held snapshot, if it was read recently. A blind append can build on it, since its commit checks the
   * log anyway.
   */
  get recent(): Snapshot | undefined {
    const ageMs = this.#runtime.now() - Math.max(this.#lookedAtMs, this.#probedAtMs);
    return ageMs < RECENT_MS && !mayBeCut(this.held) ? this.held : undefined;
  }

  /** The newest version, or undefined where there is no log. */
  async latest({ withNewestCheckpoint = false } = {}): Promise<Snapshot | undefined> {
    try {
      const probed = withNewestCheckpoint ? undefined : await this.#probe();
      return (
        probed ?? (await this.#relistingIfGone((isRetry) => this.#look(withNewestCheckpoint || isRetry)))
      );
    } catch (error) {
      this.listNextTime();
      throw error;
    }
  }

  /** For a log that is damaged or was replaced. The quick checks look only for newer entries, and would miss that. */
  listNextTime(): void {
    this.#lookedAtMs = 0;
    this.#probedAtMs = 0;
  }

  /** A log cleanup may delete a checkpoint between its listing and its reading. `read` must then list again. */
  async #relistingIfGone<T>(read: (isRetry: boolean) => Promise<T>): Promise<T> {
    for (let tries = 1; ; tries++) {
      try {
        return await read(tries > 1);
      } catch (error) {
        if (!hasCode(error, 'not_found') || tries === LISTINGS) throw error;
      }
    }
  }

  /** The newest version of a bucket's log, if that can be told without a listing. */
  async #probe(): Promise<Snapshot | undefined> {
    const [held, startMs] = [this.#held, this.#runtime.now()];
    if (!held || !isRemote(this.store) || this.#isBusy || mayBeCut(held.snapshot)) return undefined;
    if (startMs - this.#lookedAtMs >= PROBING_MS) return undefined;
    const found = await probeLog(this.store, this.#runtime, held.snapshot.segment, held.anchor);
    if (!found) return undefined;
    let probed = held;
    if (found.next) {
      const commit = this.#remember(held.snapshot.version + 1, found.next);
      if (commit.protocol) return undefined;
      probed = this.#extended(held.snapshot, commit, found.next);
    }
    if (this.#held === held) this.#held = probed;
    this.#probedAtMs = startMs;
    return probed.snapshot;
  }

  async #look(withNewestCheckpoint: boolean): Promise<Snapshot | undefined> {
    const held = this.#held;
    const isFresh =
      held &&
      !withNewestCheckpoint &&
      !mayBeCut(held.snapshot) &&
      this.#runtime.now() - this.#lookedAtMs < CHECKPOINT_LOOK_INTERVAL_MS;
    if (!isFresh) this.#lookedAtMs = this.#runtime.now();
    const known = held ? filesOf(held.snapshot.segment) : [];
    const hint = held ? undefined : await readHint(this.store);
    const from = (isFresh ? held.snapshot.version : known[0]?.version) ?? hint?.version ?? 0;
    // A checkpoint at the held version itself would not be found by asking for entries.
    const isQuick =
      isFresh && held.anchor.kind === 'commit' && held.snapshot.segment.checkpoint?.version !== from;
    let files = await (isQuick ? listLogFromKnown : listLog)(this.store, from);
    // The folder may have been wiped and filled again, which gives the same name another ETag.
    const etags = new Map(files.map(({ key, etag }) => [key, etag]));
    const isSameLog =
      held &&
      etags.get(held.anchor.key) === held.anchor.etag &&
      known.every(({ key, etag }) => (etags.get(key) ?? etag) === etag);
    if (isSameLog) files = [...known.filter((file) => file.version < from), ...files];
    let segment = segmentAt(files, latestVersion(files));
    // The hint may be stale, and a listing may miss a file that appears while it runs.
    if ('missing' in segment || (segment.version < 0 && from > 0)) {
      files = await listLog(this.store, 0);
      segment = segmentAt(files, latestVersion(files));
    }
    if ('missing' in segment)
      throw damaged(this.name, `the log entry ${commitName(segment.missing)} is missing.`);
    const { version } = segment;
    const anchor = files.findLast((file) => file.version === version);
    if (!anchor) return (this.#held = undefined);
    // The log has lost entries, unless a copy was put in its place, which would share no ETag with it.
    if (
      held &&
      version < held.snapshot.version &&
      known.some(({ key, etag }) => files.some((file) => file.key === key && file.etag === etag))
    )
      throw this.#lostEnd(version, held.snapshot.version, 'restart this process');

    const newFiles = files.filter(
      (file) => file.kind === 'commit' && file.version > (held?.snapshot.version ?? 0),
    );
    // Only a checkpoint itself names its sidecars.
    const hasNewSidecars =
      held &&
      hasFeature(held.snapshot.protocol, 'v2Checkpoint') &&
      segment.checkpoint?.parts[0]?.key !== held.snapshot.segment.checkpoint?.parts[0]?.key;
    const isPlain =
      !hasNewSidecars &&
      !(await this.readCommits(isSameLog ? newFiles.slice(0, REMEMBERED_COMMITS) : [])).some(
        (commit) => commit.protocol,
      );
    const canExtend =
      isSameLog &&
      isPlain &&
      newFiles.length === version - held.snapshot.version &&
      newFiles.length <= REMEMBERED_COMMITS;
    const snapshot = canExtend
      ? replayHead(this, segment, held.snapshot, await this.readCommits(newFiles))
      : await this.#load(segment);
    const witness = held && version < held.snapshot.version ? await readHint(this.store) : hint;
    if (witness && witness.version > version && witness.isProofFor(snapshot.metadata.id))
      throw this.#lostEnd(version, witness.version, `delete ${LAST_CHECKPOINT}`);
    this.#held = { snapshot, anchor };
    this.#isBusy = !!held && newFiles.length > 1;
    return snapshot;
  }

  async at(version: number, latest: Snapshot): Promise<Snapshot> {
    if (version === latest.version) return latest;
    if (version > latest.version) {
      throw new SiltError(
        'version_not_found',
        `${this.name} has no version ${version}; its newest is ${latest.version}.`,
      );
    }
    const isRecent = version >= (latest.segment.checkpoint?.version ?? 0);
    return this.#relistingIfGone(async (isRetry) =>
      this.#loadFrom(isRecent && !isRetry ? filesOf(latest.segment) : await listLog(this.store, 0), version),
    );
  }

  async #loadFrom(files: LogFile[], version: number): Promise<Snapshot> {
    const segment = segmentAt(files, version);
    if (!('missing' in segment)) return this.#load(segment);
    throw new SiltError(
      'version_not_found',
      `Version ${version} of ${this.name} can no longer be read: the log entry ${commitName(segment.missing)} is gone.`,
    );
  }

  /** Undefined where there is no such entry. Given its ETag, a recent one comes from memory. */
  async readCommit(version: number, etag?: string): Promise<Commit | undefined> {
    const remembered = this.#commits.get(version);
    if (remembered && remembered.etag === etag) return remembered;
    const object = await this.store.get(LOG_FOLDER + commitName(version));
    return object && this.#remember(version, object);
  }

  readCommits(files: readonly LogFile[]): Promise<Commit[]> {
    return inParallel(files, async ({ version, etag }) => {
      const commit = await this.readCommit(version, etag);
      if (commit) return commit;
      throw new SiltError(
        'storage_failed',
        `The log entry ${commitName(version)} of ${this.name} went away. Try again.`,
      );
    });
  }

  /** When `version` was committed, if that is known without a read. */
  knownTimestampMs(version: number): number | undefined {
    return this.#commits.get(version)?.timestampMs;
  }

  /** Remembers an entry that a commit has just written or lost to, so that it need not be read again. */
  advance(version: number, entry: StoredObject): Commit {
    const commit = this.#remember(version, entry);
    const { held } = this;
    if (held?.version === version - 1) this.#held = this.#extended(held, commit, entry);
    return commit;
  }

  #extended(before: Snapshot, commit: Commit, { bytes: _, ...info }: StoredObject): Held {
    const { version } = commit;
    const anchor: LogFile = { ...info, kind: 'commit', version };
    const segment = { ...before.segment, version, commits: [...before.segment.commits, anchor] };
    return { snapshot: replayHead(this, segment, before, [commit]), anchor };
  }

  #lostEnd(version: number, reached: number, remedy: string): SiltError {
    return damaged(
      this.name,
      `the log entry ${commitName(version + 1)} is missing, though it had reached version ${reached}. Put the entries back, or ${remedy} to go on without them.`,
    );
  }

  #remember(version: number, { bytes, etag, modifiedMs }: StoredObject): Commit {
    let summary: CommitSummary;
    try {
      summary = summarizeCommit(bytes);
    } catch (error) {
      throw damaged(
        this.name,
        `the log entry ${commitName(version)} cannot be read (${messageOf(error)}).`,
        error,
      );
    }
    // The time inside the entry survives a copy of the folder; the file's own does not.
    const timestampMs =
      [summary.commitInfo?.inCommitTimestamp, summary.commitInfo?.timestamp].find(isTime) ?? modifiedMs;
    const commit = { ...summary, version, etag, size: bytes.length, timestampMs };
    this.#commits.set(version, commit);
    if (this.#commits.size > REMEMBERED_COMMITS) this.#commits.delete(Math.min(...this.#commits.keys()));
    return commit;
  }

  async #load(segment: Segment): Promise<Snapshot> {
    const parts = await inParallel(segment.checkpoint?.parts ?? [], (part) => this.#readCheckpoint(part));
    return replayHead(this, segment, undefined, [...parts, ...(await this.readCommits(segment.commits))]);
  }

  async #readCheckpoint(part: LogFile): Promise<HeadActions> {
    try {
      return await readCheckpointHead(this.store, part);
    } catch (error) {
      if (error instanceof SiltError || (error instanceof Error && 'errno' in error)) throw error;
      const remedy = 'If the log entries before it are all there, delete it.';
      throw damaged(
        this.name,
        `the checkpoint ${part.key} cannot be read (${messageOf(error)}). ${remedy}`,
        error,
      );
    }
  }
}
