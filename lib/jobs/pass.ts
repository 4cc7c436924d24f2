// Runs a stored job's request to its end, or to its next big plan, which it stores.
import type { Activity } from './activity.ts';
import { HANDED_OVER, type JobDriver, type PreparedJob } from './job.ts';
import type { JobRecord, JobRun, Stage } from './records.ts';
import { StoredPlan } from './stored-plan.ts';
import { advance, dropPlan, failUnlessTransient } from './transitions.ts';
import type { WorkerParts } from './worker-parts.ts';

/** After this long a step starts no new part of its request, so that each part has most of a function's time. */
const STEP_MS = 30_000;

async function storePlan(
  parts: WorkerParts,
  job: JobRun,
  prepared: PreparedJob,
): Promise<Omit<Stage, 'slot' | 'request' | 'plannedMs'>> {
  const { records, runtime } = parts;
  const { kind, tables, tasks, access, readsAs, mayEndEarly, holdsRowsOf, alsoWrites } = prepared;
  const [id, hasLedger] = [runtime.uuid(), holdsRowsOf && true];
  if (holdsRowsOf) {
    const { name, location } = tables.table;
    const sides = (alsoWrites?.tables ?? []).map((side) => ({ name: side }));
    await records.ledgers.open({
      planId: id,
      job: { id: job.id, run: job.run },
      holdsRowsOf: [...new Set(holdsRowsOf)],
      targets: kind.uploads ? [{ name, location }, ...sides] : [],
      caches: alsoWrites?.caches,
    });
  }
  await new StoredPlan(records.work(job), id).save(prepared);
  // A purge that commits after this look finds the ledger. The next step makes a new plan in place of a dropped one.
  if (await prepared.isOutdated?.()) {
    await records.ledgers.close(id);
    await dropPlan(parts, job, { id, hasLedger });
  }
  const names = Object.entries(tables).map(([role, { name, location }]) => [role, { name, location }]);
  return {
    id,
    kind: kind.name,
    tables: Object.fromEntries(names),
    tasks: tasks.length,
    access,
    readsAs,
    mayEndEarly,
    hasLedger,
  };
}

/** Returns whether the job has succeeded. */
export async function runPass(parts: WorkerParts, first: JobRecord, activity: Activity): Promise<boolean> {
  const { signal, guard } = activity;
  let record = first;
  const { records, runtime, perform } = parts;
  const startMs = runtime.now();
  let { position } = record;
  let slots = { ...record.slots };
  let calls: string[] = [];
  let stage: Stage | undefined;
  let outlastsCancel: boolean | undefined;
  const mayStart = async (next: number): Promise<boolean> => {
    if (next === position) return true;
    [position, slots, calls] = [next, {}, []];
    // The position is stored at once, so that a later attempt never repeats a part that has ended.
    const advanced = await advance(parts, record, { position, slots: {}, outlastsCancel: undefined });
    if (!advanced) return false;
    record = advanced;
    activity.betweenStatements(record);
    return runtime.now() - startMs <= STEP_MS;
  };
  const driver: JobDriver = (kind, tables) => {
    const call = `${kind.name} ${tables.table.name}`;
    const slot = `${call} ${calls.filter((earlier) => earlier === call).length}`;
    calls.push(call);
    const handOver = async (prepared: PreparedJob): Promise<void> => {
      const request = prepared.options.request ?? {
        key: `job ${record.id} ${record.run} ${position} ${slot}`,
        sha256: '',
      };
      ({ outlastsCancel } = prepared);
      stage = { ...(await storePlan(parts, record, prepared)), slot, request, plannedMs: startMs };
    };
    return {
      losses: 0,
      ...slots[slot],
      handOver,
      remember: (outcome) => (slots[slot] = { outcome, losses: 0 }),
    };
  };
  try {
    const result = await perform(record, { driver, signal, guard, mayStart });
    if (result !== HANDED_OVER) {
      await records.end(record, { status: 'succeeded', result });
      return true;
    }
  } catch (error) {
    await failUnlessTransient(parts, record, error);
    return false;
  }
  await advance(parts, record, {
    position,
    slots,
    stage,
    outlastsCancel: outlastsCancel ?? record.outlastsCancel,
  });
  return false;
}
