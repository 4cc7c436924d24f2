// The job of a load that has too much to do for one function. The load takes its usual path, and stops wherever it
// needs a round of tasks. It is then run again from its start, and finds their results among the job's answers.
import { present, toArray } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { sha256 } from '../../base/hash.ts';
import type { Runtime } from '../../base/runtime.ts';
import {
  HANDED_OVER,
  type Job,
  type JobKind,
  type JobOptions,
  type Planned,
  type Planning,
} from '../../jobs/job.ts';
import type { JobRecord } from '../../jobs/records.ts';
import { runJob } from '../../jobs/run.ts';
import { purgedAt } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { deleteAll } from '../../storage/folder-or-bucket.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import { live, type Table } from '../../table/table.ts';
import { discardFiles } from '../../table/write/uploads.ts';

/** A load that needs more rounds of one kind than this cannot keep up with the table's other writers. */
const MAX_ROUNDS = 10;

/** Thrown by a load outside a job, to have its files given to one. */
export class NeedsJob extends Error {}

/** Thrown by a load in a job, once a round has been handed to tasks. */
export class LoadHandedOver extends Error {}

/** `key` says where among the job's answers the results go. */
type RoundPlan<Plan> = Plan & { key: string };
export type RoundJob<Plan> = Job<{ table: Table }, Plan>;
export type RoundKind<Plan, Task, Result> = JobKind<
  { table: Table },
  RoundPlan<Plan>,
  Task,
  Result | null,
  true
>;

/**
 * A task answers null where its table has been dropped or renamed, or a purge has deleted rows that it needs. The load
 * then starts over.
 */
export function roundKind<Plan, Task, Result extends { stored?: { path: string }[] }>(
  name: string,
  runTask: (job: RoundJob<Plan>, task: Task) => Promise<Result | null>,
): RoundKind<Plan, Task, Result> {
  return {
    name,
    async runTask(job, task) {
      return live(await job.tables.table.log.latest()) ? runTask(job, task) : null;
    },
    uploads: 'passed on',
    async finish({ tables: { table }, plan, options }, results) {
      const answers = present(options.answers);
      if (results.includes(null)) await deleteAll(answers);
      else await answers.put(`${plan.key}/${table.runtime.uuid()}`, Buffer.from(JSON.stringify(results)));
      return true;
    },
    discard: ({ tables: { table } }, results) =>
      discardFiles(
        table,
        results.flatMap((result) => result?.stored ?? []),
      ),
  };
}

/** Names a round by all that its results depend on. A purge deletes the files that are in no commit. */
export function roundKey(base: Snapshot, ...parts: unknown[]): string {
  return sha256(JSON.stringify([base.protocol, base.metadata, purgedAt(base), ...parts]));
}

export class LoadJob {
  /** Set once a round has been handed over, so that the load must be run again after it. */
  isHandedOver = false;
  /** The time of its rows, which must be the same in each pass. */
  readonly startedMs: number;
  readonly #run: string;
  readonly #options: JobOptions;
  readonly #answers: ObjectStore;

  constructor({ run, createdMs }: JobRecord, options: JobOptions, answers: ObjectStore) {
    this.startedMs = createdMs;
    this.#run = run;
    this.#options = options;
    this.#answers = answers;
  }

  /** Under this runtime, new columns get the same physical names in each pass. */
  repeatable(runtime: Runtime, base: Snapshot | undefined): Runtime {
    let count = 0;
    const uuid = (): string =>
      sha256(JSON.stringify([this.#run, base?.metadata, count++])).replace(
        /^(.{8})(.{4})(.{4})(.{4})(.{12}).*/,
        '$1-$2-$3-$4-$5',
      );
    return { ...runtime, uuid };
  }

  /** For each round that has run under this key, its results in the order of its tasks. */
  async results<Result>(key: string): Promise<Result[][]> {
    const listed = await toArray(this.#answers.list(`${key}/`));
    const objects = await inParallel(listed, (object) => this.#answers.get(object.key));
    return objects.flatMap((object) => (object ? [JSON.parse(object.bytes.toString()) as Result[]] : []));
  }

  /** Throws `LoadHandedOver`. It returns only if the job has had too many rounds of this kind. */
  async handOver<Plan, Task, Result>(
    kind: RoundKind<Plan, Task, Result>,
    table: Table,
    key: string,
    planner: (planning: Planning) => Promise<Pick<Planned<Plan, Task>, 'plan' | 'tasks'>>,
  ): Promise<void> {
    // The calls of earlier passes answer at once.
    for (let round = 0; round < MAX_ROUNDS && !this.isHandedOver; round++) {
      const answer = await runJob(kind, { table }, this.#options, async (planning) => {
        const { plan, tasks } = await planner(planning);
        const holdsRowsOf = [table.name, present(await table.log.latest()).metadata.id];
        return { plan: { ...plan, key }, tasks, bytes: Number.POSITIVE_INFINITY, holdsRowsOf };
      });
      this.isHandedOver = answer === HANDED_OVER;
    }
    if (this.isHandedOver) throw new LoadHandedOver();
  }
}
