// An alarm cannot say which file or feed it is about, so each has a message of its own on the topic.
import { PublishCommand, type SNSClient } from '@aws-sdk/client-sns';
import { inParallel } from '../base/concurrency.ts';
import type { LateFeed } from '../ingest/landing/late-feed.ts';
import type { FileReceipt } from '../ingest/load/receipt-view.ts';

async function alert(client: SNSClient, TopicArn: string, subject: string, Message: string): Promise<void> {
  // SNS takes a subject of under 100 characters on one line.
  const Subject = subject.replace(/[^ -~]/g, '?').slice(0, 99);
  await client.send(new PublishCommand({ TopicArn, Subject, Message }));
}

export async function alertRejections(
  client: SNSClient,
  topicArn: string,
  receipts: readonly FileReceipt[],
): Promise<void> {
  const remedy =
    'Nothing of the file was loaded. Send a mended one under the same name, or change the setting and run silt retry.';
  await inParallel(receipts, ({ file, error }) =>
    alert(client, topicArn, `Siltlake rejected ${file}`, `${error}\n\n${remedy}`),
  );
}

export async function alertLateFeeds(
  client: SNSClient,
  topicArn: string,
  feeds: readonly LateFeed[],
): Promise<void> {
  await inParallel(feeds, ({ table, message }) =>
    alert(client, topicArn, `Siltlake: ${table} is late`, message),
  );
}
