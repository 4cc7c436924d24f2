// Records what the planner did to a table, and why. The record lies beside the log, so that an idle table gets no commit.
import type { Runtime } from '../base/runtime.ts';
import { retrySwap, StoredDocument } from '../storage/document.ts';
import type { ObjectStore, StoredObject } from '../storage/object-store.ts';

const KEY = '_silt/maintenance';
const KEPT_STEPS = 100;

export interface MaintenanceStep {
  table: string;
  at: string;
  trigger: 'commit' | 'schedule' | 'hand';
  action: 'refresh' | 'checkpoint' | 'optimize' | 'vacuum';
  outcome: 'done' | 'skipped' | 'failed';
  reason: string;
}

function stepsOf(stored: StoredObject | undefined): MaintenanceStep[] {
  try {
    return stored ? [...(JSON.parse(stored.bytes.toString()) as { steps: MaintenanceStep[] }).steps] : [];
  } catch {
    // Nothing depends on it, and the next run writes it anew.
    return [];
  }
}

/** Newest first. */
export async function recordedSteps(store: ObjectStore): Promise<MaintenanceStep[]> {
  return stepsOf(await store.get(KEY));
}

/** A step that only repeats the last one of its kind takes that one's place. */
export async function recordSteps(
  store: ObjectStore,
  runtime: Runtime,
  steps: readonly MaintenanceStep[],
): Promise<void> {
  // The document's own `update` would refuse a damaged record, which is simply to be replaced.
  await retrySwap({ runtime }, store.url(KEY), async () => {
    const stored = await store.get(KEY);
    const earlier = stepsOf(stored);
    const repeated = steps.map((step) => {
      const last = earlier.find(({ action }) => action === step.action);
      return step.outcome !== 'done' && last?.outcome === step.outcome ? last : undefined;
    });
    const all = [...steps.toReversed(), ...earlier.filter((step) => !repeated.includes(step))];
    return new StoredDocument(store, KEY, 'Delete it.').swap(stored, { steps: all.slice(0, KEPT_STEPS) });
  });
}

/** A purge deletes the record, since an error in it may quote a value or a partition. */
export function forgetSteps(store: ObjectStore): Promise<void> {
  return store.delete([KEY]);
}

/** The kinds of work whose last try failed. */
export function standingFailures(steps: readonly MaintenanceStep[]): MaintenanceStep[] {
  return steps.filter(
    (step) => step.outcome === 'failed' && steps.find(({ action }) => action === step.action) === step,
  );
}
