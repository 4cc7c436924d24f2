import { SQSClient } from '@aws-sdk/client-sqs';
import { taskMessage } from '../lib/aws/landing-message.ts';
import { sqsQueue } from '../lib/aws/work-queue.ts';
import { clientSettings } from '../lib/storage/s3/aws-storage.ts';
import { deployedLake, setting } from './deployed-lake.ts';
import { count, instrumented } from './telemetry.ts';

const lake = deployedLake();
const queue = sqsQueue(new SQSClient(clientSettings()), setting('SILT_INGEST_QUEUE_URL'));

/** An added bucket has a schedule of its own, whose event names its folder. */
export const handler = instrumented<{ folder?: string } | null, { found: number }>(async (event) => {
  let found = 0;
  for await (const objects of lake.files.unannounced(event?.folder)) {
    await queue.send(objects.map((object) => taskMessage({ object })));
    found += objects.length;
  }
  count('FilesFound', found);
  return { found };
});
