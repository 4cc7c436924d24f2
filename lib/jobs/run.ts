// Runs a job in this process, or hands a large one over to be stored and run in steps.
import { rm } from 'node:fs/promises';
import { present } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { cancelled, SiltError } from '../base/errors.ts';
import { attempts } from '../base/runtime.ts';
import { undoingUnlessCommitted } from '../log/commit-guard.ts';
import { deleteAll } from '../storage/folder-or-bucket.ts';
import { FolderStore } from '../storage/folder/folder-store.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import {
  HANDED_OVER,
  type Job,
  type JobKind,
  type JobOptions,
  type JobTable,
  type JobTables,
  type OrHandedOver,
  type Planner,
  type PreparedJob,
} from './job.ts';

/** Passes a value through JSON, so that a job behaves in one process as it would across several. */
function asStored<T>(value: T): T {
  return value === undefined ? value : JSON.parse(JSON.stringify(value));
}

/** Gives `work` a store on the scratch disk, and removes that afterwards. */
export async function withScratchStore<T>(
  { engine, runtime }: Pick<JobTable, 'engine' | 'runtime'>,
  work: (store: ObjectStore) => Promise<T>,
): Promise<T> {
  const store = new FolderStore(engine.scratch.newPath(), runtime);
  try {
    return await work(store);
  } finally {
    await deleteAll(store);
  }
}

async function runInProcess(
  { kind, tables, plan, tasks, options, attachments, mayEndEarly }: PreparedJob,
  parts: ObjectStore,
  onProgress: JobOptions['onProgress'],
): Promise<unknown> {
  const job: Job<JobTables, unknown> = {
    tables,
    options,
    parts,
    plan: asStored(plan),
    attachment: async (name) => present(attachments.get(name)),
  };
  const written: unknown[] = [];
  const discard = async (): Promise<void> => kind.discard?.(job, written).catch(() => undefined);
  const run = async (task: unknown): Promise<unknown> => {
    if (options.signal?.aborted) throw cancelled();
    if (mayEndEarly && kind.suffices?.(job.plan, written)) return undefined;
    const result = asStored(await kind.runTask(job, task));
    written.push(result);
    onProgress?.(written.length / tasks.length);
    return result;
  };
  const results = await inParallel(asStored(tasks), run, mayEndEarly ? 1 : (kind.concurrency ?? 1)).catch(
    async (error) => {
      await discard();
      throw error;
    },
  );
  const finish = (table: JobTable): Promise<unknown> =>
    kind.finish({ ...job, tables: { ...tables, table } }, mayEndEarly ? written : results);
  const outcome = await (kind.uploads === 'committed'
    ? undoingUnlessCommitted(tables.table, finish, discard)
    : finish(tables.table));
  if (outcome === undefined) await discard();
  return asStored(outcome);
}

/**
 * Plans, runs the tasks and commits, again after each conflict. A big plan goes to the driver instead, if there is
 * one. Call it with no session open.
 */
export async function runJob<Tables extends JobTables, Plan, Task, Result, Outcome>(
  kind: JobKind<Tables, Plan, Task, Result, Outcome>,
  tables: Tables,
  { driver, onProgress, signal, userName, request, answers }: JobOptions,
  planner: Planner<Plan, Task, Outcome>,
): Promise<OrHandedOver<Outcome>> {
  const { name, engine, runtime, limits } = tables.table;
  const slot = driver?.(kind, tables);
  if (slot?.outcome !== undefined) return slot.outcome as Outcome;
  let deadlineMs: number | undefined;
  for await (const turn of attempts(runtime, Number.POSITIVE_INFINITY)) {
    const options = { signal, userName, request, answers, plannedMs: runtime.now() };
    const attachments = new Map<string, string>();
    const attach = (key: string): string => present(attachments.set(key, engine.scratch.newPath()).get(key));
    try {
      const planned = await planner({ losses: (slot?.losses ?? 0) + turn, attach });
      const prepared = {
        kind,
        tables: { ...tables, ...('tasks' in planned && planned.tables) },
        attachments,
        options,
      };
      if (slot && 'tasks' in planned && planned.bytes > limits.jobBytes) {
        await slot.handOver({ ...planned, ...prepared });
        return HANDED_OVER;
      }
      const outcome =
        'outcome' in planned
          ? planned.outcome
          : await withScratchStore(tables.table, (parts) =>
              runInProcess({ ...planned, ...prepared }, parts, onProgress),
            );
      if (outcome !== undefined) {
        slot?.remember(outcome);
        return outcome as Outcome;
      }
    } finally {
      await inParallel(attachments.values(), (path) => rm(path, { force: true }));
    }
    deadlineMs ??= runtime.now() + limits.commitTimeMs;
    if (runtime.now() >= deadlineMs) break;
  }
  throw new SiltError(
    'commit_timeout',
    `Other writers kept changing ${name} for ${limits.commitTimeMs / 1000} s. Nothing was written; try again.`,
  );
}

/** Cuts items, in their order, into tasks of at most `taskBytes`. A larger item is a task by itself. */
export function packTasks<T>(items: Iterable<T>, sizeOf: (item: T) => number, taskBytes: number): T[][] {
  const tasks: T[][] = [];
  let room = Number.NEGATIVE_INFINITY;
  for (const item of items) {
    const size = sizeOf(item);
    if (size > room) {
      tasks.push([]);
      room = taskBytes;
    }
    tasks.at(-1)?.push(item);
    room -= size;
  }
  return tasks;
}
