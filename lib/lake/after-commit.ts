import { messageOf } from '../base/errors.ts';
import { dueCheckpoint, writeCheckpoint } from '../log/checkpoint.ts';
import { isEnabled, MAINTAIN } from '../protocol/properties.ts';
import type { Table } from '../table/table.ts';

/** After a checkpoint, the next one waits this many times as long as it took, so that writers keep the cores. */
const REST_FACTOR = 10;

/** What a table needs after anyone's commit of the version `committed`. True if that was a checkpoint. */
export async function afterCommit(table: Table, committed: number): Promise<boolean> {
  const held = table.log.held;
  if (table.location !== undefined && !isEnabled(held?.metadata.configuration ?? {}, MAINTAIN)) return false;
  if (held && held.version >= committed && dueCheckpoint(held) === undefined) return false;
  const latest = await table.log.latest({ withNewestCheckpoint: true });
  const version = latest && dueCheckpoint(latest);
  if (!latest || version === undefined) return false;
  const snapshot = await table.log.at(version, latest);
  await table.engine.withSession(undefined, (session) =>
    writeCheckpoint(session, snapshot, table.runtime.now()),
  );
  return true;
}

/** Runs `afterCommit` behind the writers' backs, where no event will. Its failure never fails a commit. */
export class AfterCommitQueue {
  readonly #waiting = new Map<Table, number>();
  readonly #onWarning: (message: string) => void;
  #running: Promise<void> | undefined;
  #restUntilMs = 0;

  constructor(onWarning: (message: string) => void) {
    this.#onWarning = onWarning;
  }

  /** During a rest the table is only noted. The next commit takes it up, or else `drain`. */
  add(table: Table, version: number): void {
    this.#waiting.set(table, version);
    if (table.runtime.now() >= this.#restUntilMs) void this.#start();
  }

  async drain(): Promise<void> {
    while (this.#running ?? this.#waiting.size > 0) await this.#start();
  }

  #start(): Promise<void> {
    this.#running ??= this.#run().finally(() => (this.#running = undefined));
    return this.#running;
  }

  async #run(): Promise<void> {
    const tables = [...this.#waiting];
    this.#waiting.clear();
    for (const [table, version] of tables) {
      const startMs = table.runtime.now();
      await afterCommit(table, version).catch((error: unknown) =>
        this.#onWarning(`No checkpoint was written for ${table.name}: ${messageOf(error)}`),
      );
      const endMs = table.runtime.now();
      this.#restUntilMs = Math.max(this.#restUntilMs, endMs + (endMs - startMs) * REST_FACTOR);
    }
  }
}
