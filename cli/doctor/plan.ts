// What is tried on a lake in a folder or a plain bucket. stack/plan.ts has the same for a deployed lake.
import { resolve } from 'node:path';
import type { Check } from './checkup.ts';
import type { StackTraces } from './cleanup.ts';
import {
  commitCheck,
  diskCheck,
  jobCheck,
  loadCheck,
  queryCheck,
  REPORT_IT,
  storageCheck,
} from './lake-checks.ts';
import type { Redactor } from './report.ts';
import { Trial } from './trial.ts';

export interface Plan {
  trial: Trial;
  /** Says what kind of lake was found. */
  found: string;
  checks: Check[];
  traces?: StackTraces;
}

export async function storagePlan(location: string, redactor: Redactor): Promise<Plan> {
  const [, scheme, bucket] = /^([a-z][a-z\d]+):\/*([^/]*)/.exec(location) ?? [];
  redactor.hide(scheme ? location.replace(/\/+$/, '') : resolve(location), 'lake');
  redactor.hide(bucket, 'bucket');
  const trial = await Trial.open(location);
  const remedy = `Look for a SILT_LIMIT_ variable that is set too low. ${REPORT_IT}`;
  return {
    trial,
    found: scheme ? `The lake is in a bucket, at a URL with ${scheme}://.` : 'The lake is in a folder.',
    checks: [
      diskCheck(trial),
      storageCheck(trial),
      commitCheck(trial),
      loadCheck(trial),
      queryCheck(trial, (sql, signal) => trial.lake.sql(sql, { signal }), remedy),
      jobCheck(trial, remedy),
    ],
  };
}
