// Removes all that a run has made, and all that killed runs have left.
import { setTimeout as sleep } from 'node:timers/promises';
import { sum, toArray } from '../../lib/base/collections.ts';
import { messageOf } from '../../lib/base/errors.ts';
import { JobRecords } from '../../lib/jobs/records.ts';
import { deleteAll } from '../../lib/storage/folder-or-bucket.ts';
import type { ObjectStore } from '../../lib/storage/object-store.ts';
import { prefixed } from '../../lib/storage/prefixed.ts';
import { counted } from '../terminal.ts';
import type { Check } from './checkup.ts';
import { isAbandoned, TABLE, type Trial } from './trial.ts';

const MAX_PASSES = 6;

/** Deletes what one place holds of a scratch schema, and says how many things that was. */
export type Eraser = (schema: string) => Promise<number>;

/** The places of a deployed lake besides its tables, and how to wait for its functions. */
export interface StackTraces {
  /** These set work off, so they go first. */
  landing: Eraser;
  /** These follow from the tables, so they go last. */
  others: Eraser[];
  schemas(): Promise<string[]>;
  /** A function that was at work during one pass has ended after this long. */
  settleMs: number;
}

async function eraseFolder(store: ObjectStore, folder: string): Promise<number> {
  const found = await toArray(store.list(folder));
  await deleteAll(prefixed(store, folder));
  return found.length;
}

function lakeErasers({ lake, parts: { stores, runtime } }: Trial): Eraser[] {
  const records = new JobRecords(stores.tables, runtime);
  const eraseJobs: Eraser = async (schema) => {
    const jobs = (await records.list()).filter(({ summary }) => summary.endsWith(` ${schema}.${TABLE}`));
    for (const job of jobs) {
      if (job.status === 'running') await lake.jobs.cancel(job.id);
      await records.remove(job);
    }
    return jobs.length;
  };
  return [
    eraseJobs,
    (schema) => eraseFolder(stores.tables, `${schema}/`),
    (schema) => eraseFolder(stores.quarantine, `${schema}.${TABLE}/`),
  ];
}

export function cleanupCheck(trial: Trial, stack?: StackTraces): Check {
  const erasers = [...(stack ? [stack.landing] : []), ...lakeErasers(trial), ...(stack?.others ?? [])];
  /** One place that fails does not keep the others from being cleaned. */
  const erase = async (schemas: string[], failures: unknown[]): Promise<number> => {
    const counts: number[] = [];
    for (const schema of schemas)
      for (const eraser of erasers)
        await eraser(schema).then(
          (n) => counts.push(n),
          (e) => failures.push(e),
        );
    return sum(counts);
  };
  return {
    name: 'cleanup',
    remedy: `Delete the folders and any Glue database that are named like ${trial.schema}. A run of silt doctor two hours from now does that too.`,
    async run() {
      const lists = await Promise.allSettled([trial.parts.stores.tables.listFolders(''), stack?.schemas()]);
      const listed = lists.flatMap((list) => (list.status === 'fulfilled' && list.value) || []);
      const abandoned = [...new Set(listed)].filter(isAbandoned);
      let failures: unknown[] = [];
      for (let pass = 1; pass <= MAX_PASSES; pass++) {
        failures = [];
        const erased = await erase([trial.schema, ...abandoned], failures);
        if (erased === 0 && failures.length === 0)
          return `Nothing is left of this run${abandoned[0] ? `, or of ${counted(abandoned.length, 'earlier one')}` : ''}.`;
        await sleep(stack?.settleMs ?? 0);
      }
      throw new Error(
        failures.length > 0 ? messageOf(failures[0]) : 'Something keeps writing to the scratch schema.',
      );
    },
  };
}
