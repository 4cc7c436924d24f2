// Starts stored jobs and schedules' timers on Step Functions. Only a deployed lake loads this file, and with it the SDK.
import { SFNClient, StartExecutionCommand } from '@aws-sdk/client-sfn';
import { awsFailure, hasErrorName } from '../storage/s3/aws-failure.ts';
import { clientSettings } from '../storage/s3/aws-storage.ts';
import type { JobRun } from './records.ts';

export interface ScheduleTimer {
  schedule: string;
  definition: string;
  atMs: number;
}

/** A second call with the same name starts nothing. */
async function start(stateMachineArn: string, name: string, input: object): Promise<void> {
  const execution = { stateMachineArn, name, input: JSON.stringify(input) };
  await new SFNClient(clientSettings()).send(new StartExecutionCommand(execution)).catch((cause: unknown) => {
    if (!hasErrorName(cause, 'ExecutionAlreadyExists')) throw awsFailure('the state machine', cause);
  });
}

/** Hands a run to the state machine. */
export function startExecution(stateMachineArn: string, { id, run }: JobRun): Promise<void> {
  return start(stateMachineArn, `${id}-${run}`, { job: { id, run } });
}

/** Has the state machine wait until a time, and then wake a schedule. Waiting costs nothing. */
export function startTimer(
  stateMachineArn: string,
  { schedule, definition, atMs }: ScheduleTimer,
): Promise<void> {
  const timer = { schedule, at: new Date(atMs).toISOString() };
  return start(stateMachineArn, `timer-${definition}-${atMs}`, { timer });
}
