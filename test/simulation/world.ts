// All that one seed fixes: the table's settings, the machines, and what they share.
import { hasCode, messageOf, SiltError } from '../../lib/base/errors.ts';
import { DEFAULT_LIMITS } from '../../lib/base/limits.ts';
import type { JobRun } from '../../lib/jobs/records.ts';
import { Lake } from '../../lib/lake/lake.ts';
import { storesIn } from '../../lib/storage/lake-storage.ts';
import { prefixed } from '../../lib/storage/prefixed.ts';
import { Checker, DERIVED } from './checker.ts';
import { Cloud } from './cloud.ts';
import type { Row } from './delta-reader.ts';
import { Faults } from './faults.ts';
import { Violation } from './history.ts';
import { Crash, type Network, Process } from './process.ts';
import { Random } from './random.ts';
import { HOUR, MINUTE, type Scheduler, SECOND } from './scheduler.ts';
import { FIRST_TELLING_ID } from './traces.ts';

/** Most faults need only two or three actors to meet, and a short run costs a fraction of a long one. */
const LONG_CHANCE = 0.04;
/** How likely a run is to have each of the features that it can do without. */
const FEATURE_CHANCE = { long: 0.4, short: 0.15 };
const MAX_FAILURES = 3;

function drawSettings(random: Random) {
  const isLong = random.chance(LONG_CHANCE);
  const featureChance = FEATURE_CHANCE[isLong ? 'long' : 'short'];
  return {
    isLong,
    hasLock: random.chance(0.5),
    hasCommitEvents: random.chance(0.5),
    isPartitioned: random.chance(0.3),
    hasVectors: random.chance(0.4),
    hasChangeFeed: random.chance(0.3),
    fileHours: random.pick([0, 0, 1, 168]),
    logHours: random.pick([0, 0, 1, 48]),
    checkpointInterval: random.pick([2, 3, 5]),
    /** S3 turns away a clock that is 15 minutes off. */
    maxSkewMs: random.pick([0, 2 * SECOND, 15 * MINUTE]),
    taskBytes: random.pick([1, DEFAULT_LIMITS.taskBytes, DEFAULT_LIMITS.taskBytes]),
    machines: random.pick([2, 3, 3]),
    derived: random.pick([[], [], ...Object.keys(DERIVED).map((name) => [name])]),
    hasLineage: random.chance(0.5),
    hasSchedule: random.chance(featureChance),
    hasClones: random.chance(featureChance),
    hasPurges: random.chance(featureChance),
    hasStream: random.chance(featureChance),
    changesColumns: random.chance(featureChance),
    hasIceberg: random.chance(featureChance),
    hasTypeWidening: random.chance(0.5),
  };
}

export class World {
  readonly scheduler: Scheduler;
  /** For the actors' choices. */
  readonly random: Random;
  readonly settings: ReturnType<typeof drawSettings>;
  readonly faults: Faults;
  readonly checker: Checker;
  readonly cloud: Cloud;
  /** The work that has begun and not ended. */
  readonly running = new Set<{ name: string }>();
  /** The clones that have been made. */
  readonly clones: string[] = [];
  /** What must end the run. */
  readonly failures: unknown[] = [];
  onCommit: (table: string, version: number) => void = () => undefined;
  onJob: (job: JobRun) => void = () => undefined;
  onRiskyFreeze: (durationMs: number) => void = () => undefined;
  readonly #seed: number;
  readonly #scratchFolder: string;
  readonly #network: Network;
  readonly #machines: { process: Process; lake: Lake }[] = [];
  #serial = 0;

  constructor(seed: number, scheduler: Scheduler, scratchFolder: string) {
    this.#seed = seed;
    this.#scratchFolder = scratchFolder;
    this.scheduler = scheduler;
    this.random = new Random(`${seed} actors`);
    this.settings = drawSettings(new Random(`${seed} settings`));
    this.faults = new Faults(new Random(`${seed} faults`));
    this.#network = {
      scheduler,
      faults: this.faults,
      throttledUntilMs: 0,
      onRiskyFreeze: (durationMs) => this.onRiskyFreeze(durationMs),
    };
    const { fileHours, logHours, maxSkewMs } = this.settings;
    const checker = new Checker(scheduler, Math.min(fileHours, logHours) * HOUR - maxSkewMs);
    this.checker = checker;
    this.cloud = new Cloud(scheduler, new Random(`${seed} cloud`), {
      written: async ({ key, bytes }) => {
        const commit = await checker.written(key, bytes);
        if (commit) this.onCommit(...commit);
      },
      deleted: (keys) => checker.deleted(keys),
    });
  }

  /** A number that nothing in this run has had. */
  serial(): number {
    return ++this.#serial;
  }

  newRows(): Row[] {
    return Array.from({ length: 1 + this.random.below(3) }, () => ({
      id: this.serial() + (this.settings.hasPurges ? FIRST_TELLING_ID : 0),
      part: this.random.below(2),
      n: this.random.below(100),
    }));
  }

  /** Rows for a file, a body or a stream. Where columns change, they may bring one, or a fraction that widens it. */
  newLoadedRows(): Row[] {
    const { random, settings } = this;
    if (!settings.changesColumns || random.chance(0.5)) return this.newRows();
    const [name, fraction] = [`f${random.below(2)}`, random.pick([0, 0, 0.5])];
    return this.newRows().map((row) => ({ ...row, [name]: 2 + random.below(100) + fraction }));
  }

  /** Starts work that must end, and without an error. */
  spawn(name: string, delayMs: number, work: () => Promise<unknown>): void {
    const task = { name };
    this.running.add(task);
    void this.scheduler
      .sleep(delayMs)
      .then(work)
      .catch((error: unknown) => this.failures.push(error))
      .finally(() => this.running.delete(task));
  }

  newProcess(kind: string, network = this.#network): Process {
    const skewMs = Math.round((2 * this.random.fraction() - 1) * this.settings.maxSkewMs);
    if (skewMs !== 0) this.scheduler.count('skewed clock');
    return new Process(`${kind}${this.serial()}`, this.#seed, network, skewMs);
  }

  /**
   * Has one of the machines do `work`. One that is dead or long frozen is replaced, as a function's would be.
   * A call of hundreds of requests seldom gets past the faults, so after a few `failures` it goes to a machine that has none.
   */
  async call<T>(what: string, work: (lake: Lake) => Promise<T>, failures = 0): Promise<T> {
    const isSpared = failures >= MAX_FAILURES;
    const slot = isSpared ? this.settings.machines : this.random.below(this.settings.machines);
    if (!this.#machines[slot]?.process.isResponsive) this.#machines[slot] = this.#boot(isSpared);
    const { process, lake } = this.#machines[slot]!;
    this.scheduler.trace(`${process.name} BEGIN ${what}`);
    try {
      const result = await process.run(() => work(lake));
      this.scheduler.trace(`${process.name} END ${what}`);
      return result;
    } catch (error) {
      this.scheduler.trace(`${process.name} FAILED ${what}: ${error instanceof SiltError ? error.code : ''}`);
      throw error;
    }
  }

  /** Faults may make a call fail, but only with an error that tells its caller to try again. */
  assertExcusable(what: string, error: unknown): void {
    if (error instanceof Crash) return;
    if (!(error instanceof SiltError)) throw error;
    const isTransient = error.kind === 'transient' && error.code !== 'engine_failed';
    const isTimeLimit = hasCode(error, 'query_too_large') && error.message.includes('time limit');
    if (!isTransient && !isTimeLimit)
      throw new Violation(`A call failed for no good reason: ${what}: ${messageOf(error)}`, { cause: error });
  }

  #boot(isSpared: boolean): { process: Process; lake: Lake } {
    const faults = Object.assign(new Faults(new Random('none')), { isOver: true });
    const process = this.newProcess(
      'lake',
      isSpared ? { ...this.#network, faults, throttledUntilMs: 0 } : this.#network,
    );
    const { hasLock, hasCommitEvents, taskBytes } = this.settings;
    const store = this.cloud.storeFor(process);
    const lake = new Lake({
      stores: {
        ...storesIn(store, async (url) => prefixed(store, `${url.slice(store.url('').length)}/`)),
        lock: hasLock ? this.cloud.lockFor(process) : undefined,
      },
      runtime: process.runtime,
      limits: { ...DEFAULT_LIMITS, taskBytes },
      scratchFolder: this.#scratchFolder,
      hasCommitEvents,
      startJob: ({ id, run }) =>
        process.request(`start job ${id}`, 'write', async () => this.onJob({ id, run })),
      onWarning: () => this.scheduler.trace(`${process.name} warns`),
    });
    return { process, lake };
  }
}
