// Remembers when files left landing, which tells a move from an equal new batch.
import type { Runtime } from '../../base/runtime.ts';

/** Far longer than a copy is watched. */
const REMEMBERED_MS = 60 * 60 * 1000;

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
