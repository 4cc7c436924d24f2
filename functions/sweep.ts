import { SQSClient } from '@aws-sdk/client-sqs';
import { taskMessage } from '../lib/aws/landing-message.ts';
import { sqsQueue } from '../lib/aws/work-queue.ts';
import { clientSettings } from '../lib/storage/s3/aws-storage.ts';
import { deployedLake, setting } from './deployed-lake.ts';
import { count, instrumented } from './telemetry.ts';

const lake = deployedLake();
const queue = sqsQueue(new SQSClient(clientSettings()), setting('SILT_INGEST_QUEUE_URL'));

export const handler = instrumented<unknown, { found: number }>(async () => {
  let found = 0;
  for await (const objects of lake.files.unannounced()) {
    await queue.send(objects.map((object) => taskMessage({ object })));
    found += objects.length;
  }
  count('FilesFound', found);
  return { found };
});
