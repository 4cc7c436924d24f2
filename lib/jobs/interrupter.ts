import { cancelled } from '../base/errors.ts';
import type { PendingCommit } from '../log/commit-guard.ts';

/** Stops a request through a signal, but lets a statement that is past its point of no return run to its end. */
export class Interrupter {
  readonly #controller = new AbortController();
  readonly #isPointOfNoReturn: (commit: PendingCommit) => boolean;
  /** How many such commits of the running statement have landed, or still may. */
  #holds = 0;
  #isAsked = false;

  constructor(isPointOfNoReturn: (commit: PendingCommit) => boolean) {
    this.#isPointOfNoReturn = isPointOfNoReturn;
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  interrupt(): void {
    this.#isAsked = true;
    this.#abortIfDue();
  }

  /** To be called between statements. */
  release(): void {
    this.#holds = 0;
    this.#abortIfDue();
  }

  /** Does the work of a `CommitGuard`. */
  admit(commit: PendingCommit): (hasWon: boolean) => void {
    if (this.signal.aborted) throw cancelled();
    const holds = Number(this.#isPointOfNoReturn(commit));
    this.#holds += holds;
    return (hasWon) => {
      if (!hasWon) this.#holds -= holds;
      this.#abortIfDue();
    };
  }

  #abortIfDue(): void {
    if (this.#isAsked && this.#holds === 0) this.#controller.abort();
  }
}
