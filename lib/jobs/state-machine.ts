// Starts a stored job on Step Functions. Only a deployed lake loads this file, and with it the SDK.
import { SFNClient, StartExecutionCommand } from '@aws-sdk/client-sfn';
import { awsFailure, hasErrorName } from '../storage/s3/aws-failure.ts';
import { clientSettings } from '../storage/s3/aws-storage.ts';
import type { JobRun } from './records.ts';

/** Hands a run to the state machine. The execution is named for the run, so a second call starts nothing. */
export async function startExecution(stateMachineArn: string, { id, run }: JobRun): Promise<void> {
  const execution = { stateMachineArn, name: `${id}-${run}`, input: JSON.stringify({ job: { id, run } }) };
  await new SFNClient(clientSettings()).send(new StartExecutionCommand(execution)).catch((cause: unknown) => {
    if (!hasErrorName(cause, 'ExecutionAlreadyExists')) throw awsFailure('the state machine', cause);
  });
}
