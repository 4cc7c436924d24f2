// Runs data tests after their tables change, and when asked.
import { type TestedTable, testedTables, testsOf } from '../automation/data-tests.ts';
import { dueTests, runDueTests, runTests, type TestOutcome } from '../automation/run-tests.ts';
import { hasCode, messageOf } from '../base/errors.ts';
import type { Resolver } from '../catalog/resolver.ts';
import { isUnreadableDocument } from '../storage/document.ts';
import type { Table } from '../table/table.ts';
import type { CallOptions } from './results.ts';

/** Commits that come within this time share one round of tests. */
const DELAY_MS = 250;
/** After a round, the next waits this many times as long as it took, so that writers keep the cores. */
const REST_FACTOR = 4;
const LONGEST_REST_MS = 60_000;
/** One commit event may spend this long on a table's tests. Slower ones run as a job. */
const EVENT_BUDGET_MS = 15_000;

export interface TestParts {
  onWarning(message: string): void;
  /** Has a table's due tests run elsewhere. Without it, they run to their end here. */
  handOver?(table: string): Promise<unknown>;
}

export class LakeTests {
  readonly #resolver: Resolver;
  readonly #parts: TestParts;
  readonly #waiting = new Map<string, { table: Table; version: number }>();
  #running: Promise<void> | undefined;
  #cancelTimer: (() => void) | undefined;
  #restUntilMs = 0;

  constructor(resolver: Resolver, parts: TestParts) {
    this.#resolver = resolver;
    this.#parts = parts;
  }

  /** Runs the tests of one table, or of all. */
  run(table?: string, options: CallOptions = {}): Promise<TestOutcome[]> {
    return runTests(this.#resolver.forRequest(options), table, options.signal);
  }

  /** Follows the event of a commit. Tests that have seen a later version do not run again, so a backlog clears. */
  async follow(table: Table, version: number): Promise<void> {
    const tested = await testsOf(this.#resolver, table, version).catch((error: unknown) => {
      // Sending the event again would not mend it.
      if (!isUnreadableDocument(error)) throw error;
      this.#warn(table, error);
    });
    if (!tested) return;
    const due = dueTests(tested, version);
    // A run from outside the stack may have found the failure first, and could raise no alarm.
    for (const { name, result } of tested.tests)
      if (result?.version === version && result.status !== 'passed')
        table.automation.onTestFailure({ ...result, name, table: table.name, isNews: false });
    if (due.length > 0) await this.#runWithinBudget(tested);
  }

  /** Follows a commit in the background, where no event will. */
  add(table: Table, version: number): void {
    this.#waiting.set(table.name, { table, version });
    if (this.#parts.handOver) void this.#start();
    else this.#startLater();
  }

  /** Queues the tables whose tests are behind, as they are after a commit by another engine. */
  async catchUp(): Promise<void> {
    // `silt status` reports a table that cannot be read.
    for (const tested of await testedTables(this.#resolver, () => undefined))
      if (dueTests(tested).length > 0) this.add(tested.table, tested.latest.version);
  }

  /** Settles when the tests have run that this process's commits set off. */
  async settled(): Promise<void> {
    while (this.#running ?? this.#waiting.size > 0) await this.#start();
  }

  async #runWithinBudget(tested: TestedTable): Promise<void> {
    const { handOver } = this.#parts;
    if (!handOver) return runDueTests(this.#resolver, tested);
    const lastMs = tested.tests.reduce((sum, { result }) => sum + (result?.durationMs ?? 0), 0);
    try {
      if (lastMs < EVENT_BUDGET_MS)
        return await runDueTests(this.#resolver, tested, AbortSignal.timeout(EVENT_BUDGET_MS));
    } catch (error) {
      if (!hasCode(error, 'cancelled')) throw error;
    }
    await handOver(tested.table.name);
  }

  #warn({ name }: Table, error: unknown): void {
    this.#parts.onWarning(`The tests of ${name} did not run: ${messageOf(error)}`);
  }

  #startLater(): void {
    if (this.#waiting.size === 0 || this.#cancelTimer || this.#running) return;
    const { runtime } = this.#resolver.services;
    const delayMs = Math.max(DELAY_MS, this.#restUntilMs - runtime.now());
    this.#cancelTimer = runtime.defer(delayMs, () => void this.#start());
  }

  #start(): Promise<void> {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    this.#running ??= this.#round().finally(() => {
      this.#running = undefined;
      this.#startLater();
    });
    return this.#running;
  }

  async #round(): Promise<void> {
    const { runtime } = this.#resolver.services;
    const [tables, startMs] = [[...this.#waiting.values()], runtime.now()];
    this.#waiting.clear();
    for (const { table, version } of tables) {
      try {
        const tested = await testsOf(this.#resolver, table, version);
        if (!tested || dueTests(tested).length === 0) continue;
        // A function may be frozen once it has answered, and so must not run tests in its background.
        await (this.#parts.handOver?.(table.name) ?? runDueTests(this.#resolver, tested));
      } catch (error) {
        this.#warn(table, error);
      }
    }
    this.#restUntilMs = runtime.now() + Math.min((runtime.now() - startMs) * REST_FACTOR, LONGEST_REST_MS);
  }
}
