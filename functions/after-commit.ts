// The Lambda function that runs after each new log entry, for the work that follows a commit.
import type { SQSBatchResponse, SQSEvent } from 'aws-lambda';
import { afterCommitEvents } from '../lib/aws/commit-events.ts';
import { deployedLake } from './deployed-lake.ts';
import { glue, reportStale } from './glue.ts';
import { batchResponse, messagesOf } from './sqs.ts';
import { count, instrumented, logger } from './telemetry.ts';

const lake = deployedLake();

export const handler = instrumented<SQSEvent, SQSBatchResponse>(async (event) => {
  const { checkpoints, tables, failures } = await afterCommitEvents(lake, messagesOf(event));
  count('Checkpoints', checkpoints);
  reportStale(await lake.outside.registerChanged(glue, tables));
  for (const { error } of failures) logger.error('The work after a commit will be tried again', { error });
  return batchResponse(failures.flatMap(({ messages }) => messages));
});
