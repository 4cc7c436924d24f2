// Connects the statements that make or run schedules and data tests to the lake's jobs.
import { failureText } from '../automation/run-tests.ts';
import { readSchedule } from '../automation/schedules.ts';
import { messageOf } from '../base/errors.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { Automation } from '../table/table.ts';
import type { LakeJobs } from './jobs/lake-jobs.ts';
import type { LakeParts } from './lake-parts.ts';
import type { LakeTests } from './lake-tests.ts';

/** `lake` is called only later, since the lake is still being put together. */
export function automationOf(
  { startJob, onWarning, onTestFailure }: LakeParts,
  lake: () => { resolver: Resolver; jobs: LakeJobs; tests: LakeTests },
): Automation {
  // The definition is stored by then, so its statement must not seem to have failed. A periodic check makes up for it.
  const warn = (error: unknown): void =>
    onWarning(`The first run of a new schedule or test may be late: ${messageOf(error)}`);
  return {
    runSchedule: (name, options) => lake().jobs.scheduler.runNow(name, options),
    onScheduleCreated: (name) =>
      readSchedule(lake().resolver, name)
        .then((schedule) => lake().jobs.scheduler.setTimer(schedule))
        .catch(warn),
    onTestCreated: async ({ table, latest }) => {
      if (startJob) await lake().jobs.test(table.name).catch(warn);
      else lake().tests.add(await lake().resolver.resolve(table.name, 'read'), latest.version);
    },
    onTestFailure:
      onTestFailure ??
      ((failure) => {
        if (failure.isNews) onWarning(`${failureText(failure)} silt test says more.`);
      }),
  };
}
