// Collects the events of the audit trail, and stores them in batches. It makes no request while there are none.
import { inParallel } from '../../base/concurrency.ts';
import { messageOf } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import type { Audit, AuditEvent } from '../../table/table.ts';

/** So many batches are kept for another try while the store fails. The warnings hold any others. */
const MAX_UNSTORED = 1000;

interface Batch {
  key: string;
  lines: string;
}

export class AuditTrail implements Audit {
  readonly #store: ObjectStore;
  readonly #runtime: Runtime;
  readonly #delayMs: number;
  readonly #onWarning: (message: string) => void;
  #events: (AuditEvent & { at: string })[] = [];
  #unstored: Batch[] = [];
  #writing: Promise<void> = Promise.resolve();

  constructor(store: ObjectStore, runtime: Runtime, delayMs: number, onWarning: (message: string) => void) {
    this.#store = store;
    this.#runtime = runtime;
    this.#delayMs = delayMs;
    this.#onWarning = onWarning;
  }

  record(event: AuditEvent): void {
    const at = new Date(this.#runtime.now()).toISOString();
    if (this.#events.push({ at, ...event }) === 1)
      void this.#runtime.sleep(this.#delayMs).then(() => this.flush());
  }

  flush(): Promise<void> {
    if (this.#events.length + this.#unstored.length === 0) return this.#writing;
    const writing = this.#write(this.#takeBatches(), this.#unstored.splice(0));
    return (this.#writing = Promise.all([this.#writing, writing]).then(() => undefined));
  }

  /** A batch holds one day's events, and each line names it, so that a batch that is stored twice counts once. */
  #takeBatches(): Batch[] {
    const byDay = new Map<string, Batch>();
    for (const event of this.#events.splice(0)) {
      const day = event.at.slice(0, 10);
      const batch = byDay.get(day) ?? { key: `${day}/batch-${this.#runtime.uuid()}.json`, lines: '' };
      batch.lines += `${JSON.stringify({ ...event, batch: batch.key })}\n`;
      byDay.set(day, batch);
    }
    return [...byDay.values()];
  }

  async #write(fresh: Batch[], earlier: Batch[]): Promise<void> {
    await inParallel([...fresh, ...earlier], (batch) =>
      this.#store.put(batch.key, Buffer.from(batch.lines)).catch((error: unknown) => {
        this.#unstored = [...this.#unstored, batch].slice(-MAX_UNSTORED);
        if (fresh.includes(batch))
          this.#onWarning(`These audit events are not stored yet. ${messageOf(error)}\n${batch.lines}`);
      }),
    );
  }
}
