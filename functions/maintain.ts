// The Lambda function that the state machine calls for each step and task of a job.
import { type JobEvent, jobEvent } from '../lib/aws/job-events.ts';
import { systemRuntime } from '../lib/base/runtime.ts';
import { deployedLake } from './deployed-lake.ts';
import { instrumented } from './telemetry.ts';

// The state machine's ARN comes with each event. The machine refers to this function, so putting its ARN in the
// function's environment would be a circular reference.
let machine = '';
// A statement times out before Lambda would kill the function, so that it can report a proper error.
const lake = deployedLake({ queryTimeMs: 780_000 }, () => machine);

export const handler = instrumented<JobEvent & { machine: string }, unknown>(async (event) => {
  // In a map's child execution, the map's label follows the name.
  machine = event.machine.replace(/\/.*/, '');
  return (await jobEvent(lake.jobs, systemRuntime, event)) ?? {};
});
