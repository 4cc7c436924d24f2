// A writer that keeps losing asks the others to wait. The lease only orders them: no commit is right or wrong by it.
// Other engines do not wait, so a lease ends when one of them commits through it.
import type { Runtime } from '../base/runtime.ts';
import { type ObjectStore, putOver, type StoredObject } from '../storage/object-store.ts';
import type { Commit, DeltaLog } from './delta-log.ts';
import { listLogFromKnown } from './segment.ts';

export const LEASE_KEY = '_silt/lease';
const LOSSES_BEFORE_LEASE = 2;
const SHORTEST_MS = 2000;
const LONGEST_MS = 120_000;
const POLL_MS = 25;

interface Lease {
  owner?: string;
  expiresMs?: number;
  /** The newest version that its owner knew of. */
  version?: number;
}

function leaseOf(stored: StoredObject | undefined): Lease {
  const [owner, expiresMs, version] = stored?.bytes.toString().split(' ') ?? [];
  return {
    owner,
    expiresMs: Number(expiresMs),
    version: /^\d+$/.test(version ?? '') ? Number(version) : undefined,
  };
}

function isForeign({ commitInfo }: Commit): boolean {
  return !String(commitInfo?.engineInfo).startsWith('Siltlake/');
}

async function commitsSince(log: DeltaLog, version: number): Promise<Commit[]> {
  const files = await listLogFromKnown(log.store, version);
  return log.readCommits(files.filter((file) => file.kind === 'commit' && file.version > version));
}

/** Counts the races that one write has lost, over all its attempts, and takes or waits for the lease. */
export class Contention {
  /** It lost at least once to an append that would be no conflict under WriteSerializable. */
  hasLostToAppends = false;
  readonly #store: ObjectStore;
  readonly #runtime: Runtime;
  #owner: string | undefined;
  #losses = 0;
  #triedFromMs: number;
  #longestTryMs = 0;

  constructor(store: ObjectStore, runtime: Runtime) {
    this.#store = store;
    this.#runtime = runtime;
    this.#triedFromMs = runtime.now();
  }

  /** Whether another writer holds the lease. */
  async mustWait(): Promise<boolean> {
    return this.#isOthers(await this.#store.get(LEASE_KEY));
  }

  /**
   * Waits for the lease to end. Its holder may be busy for long, so the waiters watch for another engine's
   * commit.
   */
  async wait(log: DeltaLog, deadlineMs: number): Promise<void> {
    const startMs = this.#runtime.now();
    for (let turn = 1; this.#runtime.now() < deadlineMs; turn++) {
      const stored = await this.#store.get(LEASE_KEY);
      if (!stored || !this.#isOthers(stored)) break;
      const { owner, version } = leaseOf(stored);
      if (version !== undefined && (await commitsSince(log, version)).some(isForeign))
        await this.#store.swap(stored, Buffer.from(`${owner} 0`));
      else await this.#runtime.sleep(this.#runtime.random() * POLL_MS * Math.min(turn, 10));
    }
    this.#triedFromMs += this.#runtime.now() - startMs;
  }

  /** After a few losses in a row to Siltlake's own writers, this takes the lease, for long enough to try once more. */
  async lose(log: DeltaLog, winners: readonly Commit[], deadlineMs: number): Promise<void> {
    const now = this.#runtime.now;
    this.#longestTryMs = Math.max(this.#longestTryMs, now() - this.#triedFromMs);
    this.#losses = winners.some(isForeign) ? 0 : this.#losses + 1;
    if (this.#losses === 0) await this.end();
    const version = winners.at(-1)?.version ?? log.held?.version ?? 0;
    for (let isHeld = this.#losses < LOSSES_BEFORE_LEASE; !isHeld && now() < deadlineMs;) {
      await this.wait(log, deadlineMs);
      const stored = await this.#store.get(LEASE_KEY);
      if (this.#isOthers(stored)) continue;
      this.#owner ??= this.#runtime.uuid();
      const bytes = Buffer.from(
        `${this.#owner} ${now() + Math.min(LONGEST_MS, SHORTEST_MS + 2 * this.#longestTryMs)} ${version}`,
      );
      isHeld = (await putOver(this.#store, LEASE_KEY, stored, bytes)) !== undefined;
    }
    this.#triedFromMs = now();
  }

  /** A lease that cannot be given back expires. */
  async end(): Promise<void> {
    if (this.#owner === undefined) return;
    const stored = await this.#store.get(LEASE_KEY).catch(() => undefined);
    if (leaseOf(stored).owner === this.#owner) await this.#store.delete([LEASE_KEY]).catch(() => undefined);
    this.#owner = undefined;
  }

  #isOthers(stored: StoredObject | undefined): boolean {
    const { owner, expiresMs = 0 } = leaseOf(stored);
    const leftMs = expiresMs - this.#runtime.now();
    // Ignore a lease that ends too far ahead: a writer with a wrong clock would otherwise hold everyone up.
    return owner !== this.#owner && leftMs > 0 && leftMs <= 2 * LONGEST_MS;
  }
}
