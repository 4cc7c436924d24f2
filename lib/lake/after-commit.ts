// Does the work that follows a commit: it writes a checkpoint, compacts small files, runs the publishers and
// adds to the index of receipts.
import { sum } from '../base/collections.ts';
import { messageOf } from '../base/errors.ts';
import { extendIndex } from '../ingest/receipt-index/update.ts';
import { dueCheckpoint } from '../log/checkpoint.ts';
import { hasLongLog } from '../log/file-list.ts';
import { isOursToKeep, writeDueCheckpoint } from '../maintenance/checkpoints.ts';
import { compactAfterCommit } from '../maintenance/planner.ts';
import { enabledPublishers, publishCommit } from '../table/publish/publishers.ts';
import type { Table } from '../table/table.ts';
import { renameIdOf } from '../protocol/properties/properties.ts';

/** After a checkpoint or compaction, the next waits this many times as long as it took, so that writers keep the cores. */
const REST_FACTOR = 10;
const PUBLISH_DELAY_MS = 1000;
const LONGEST_DELAY_MS = 60_000;
const PAUSE_MS = 100;
const LONGEST_BURST_MS = 1000;
/** Small files are counted with each checkpoint, and at least every so many versions. */
const LOOK_EVERY = 10;
/** The index of receipts is added to every so many versions, and after a log entry of about a hundred files. */
const INDEX_EVERY = 50;
const LARGE_ENTRY_BYTES = 32 * 1024;

async function keepInShape(
  table: Table,
  committed: number,
  onWarning?: (message: string) => void,
): Promise<boolean> {
  const held = table.log.held;
  if (!isOursToKeep(table)) return false;
  const isDue = !held || held.version < committed || dueCheckpoint(held) !== undefined;
  const hasCheckpointed = isDue && (await writeDueCheckpoint(table)) !== undefined;
  const latest = table.log.held;
  if (latest && (hasCheckpointed || (committed > 0 && committed % LOOK_EVERY === 0))) {
    const { outcome, reason } = await compactAfterCommit(table, latest);
    // The schedule retries it. Throwing would make the event retry, and repeat the failure with each commit.
    if (outcome === 'failed') onWarning?.(`${table.name} was not compacted: ${reason}`);
  }
  return hasCheckpointed;
}

function isIndexDue({ log }: Table, first: number, last: number): boolean {
  const entries = log.held?.segment.commits ?? [];
  const bytes = sum(entries.map(({ version, size }) => (version >= first && version <= last ? size : 0)));
  const isRound = Math.floor(last / INDEX_EVERY) * INDEX_EVERY >= Math.max(1, first);
  return isRound || bytes >= LARGE_ENTRY_BYTES;
}

/**
 * What a table needs after anyone's commits of the versions from `first` to `committed`. True if that included a
 * checkpoint.
 */
export async function afterCommit(
  table: Table,
  committed: number,
  onWarning?: (message: string) => void,
  first = committed,
): Promise<boolean> {
  // A rename's copies of log entries look like commits. Its last commit comes here too.
  const { held } = table.log;
  if (
    renameIdOf((held && held.version >= committed ? held : await table.log.latest())?.metadata) !== undefined
  )
    return false;
  const isDue = isIndexDue(table, first, committed);
  const hasCheckpointed = await keepInShape(table, committed, onWarning).finally(() =>
    publishCommit(table, committed),
  );
  if (isDue)
    await extendIndex(table).catch((error: unknown) =>
      onWarning?.(`The index of the receipts of ${table.name} was not updated: ${messageOf(error)}`),
    );
  return hasCheckpointed;
}

/** Runs `afterCommit` in the background, where no bucket event will. Its failure never fails a commit. */
export class AfterCommitQueue {
  readonly #waiting = new Map<Table, { first: number; last: number }>();
  readonly #onWarning: (message: string) => void;
  #running: Promise<void> | undefined;
  #restUntilMs = 0;
  #cancelTimer: (() => void) | undefined;

  constructor(onWarning: (message: string) => void) {
    this.#onWarning = onWarning;
  }

  /** During the rest that follows earlier work, the table is only queued. */
  add(table: Table, version: number): void {
    this.#waiting.set(table, { first: this.#waiting.get(table)?.first ?? version, last: version });
    if (table.runtime.now() >= this.#restUntilMs) void this.#start();
    else this.#startLater();
  }

  async drain(): Promise<void> {
    while (this.#running ?? this.#waiting.size > 0) await this.#start();
  }

  #start(): Promise<void> {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    this.#running ??= this.#run().finally(() => {
      this.#running = undefined;
      this.#startLater();
    });
    return this.#running;
  }

  /** No further commit may come to start the work. A table with publishers waits less, since their readers are behind. */
  #startLater(): void {
    const tables = [...this.#waiting.keys()];
    const [first] = tables;
    if (!first || this.#cancelTimer || this.#running) return;
    const isPublished = tables.some(({ log }) => enabledPublishers(log.held).length > 0);
    const delayMs = Math.min(
      this.#restUntilMs - first.runtime.now(),
      isPublished ? PUBLISH_DELAY_MS : LONGEST_DELAY_MS,
    );
    this.#cancelTimer = first.runtime.defer(Math.max(0, delayMs), () => void this.#start());
  }

  /** The checkpoint of a long log takes the cores for a while, so a burst of commits goes first. */
  async #untilPause(table: Table): Promise<void> {
    const { log, runtime } = table;
    if (!log.held || !hasLongLog(log.held) || dueCheckpoint(log.held) === undefined) return;
    const endMs = runtime.now() + LONGEST_BURST_MS;
    for (let seen; seen !== this.#waiting.get(table) && runtime.now() < endMs;) {
      seen = this.#waiting.get(table);
      await runtime.sleep(PAUSE_MS);
    }
  }

  async #run(): Promise<void> {
    for (const table of this.#waiting.keys()) await this.#untilPause(table);
    const tables = [...this.#waiting];
    this.#waiting.clear();
    for (const [table, { first, last }] of tables) {
      const startMs = table.runtime.now();
      await afterCommit(table, last, this.#onWarning, first).catch((error: unknown) =>
        this.#onWarning(`The checkpoint or manifests of ${table.name} were not written: ${messageOf(error)}`),
      );
      const endMs = table.runtime.now();
      this.#restUntilMs = Math.max(this.#restUntilMs, endMs + (endMs - startMs) * REST_FACTOR);
    }
  }
}
