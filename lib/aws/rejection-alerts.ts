import { PublishCommand, type SNSClient } from '@aws-sdk/client-sns';
import { inParallel } from '../base/concurrency.ts';
import type { FileReceipt } from '../ingest/receipt-view.ts';

/** Sends each rejection's own message to a topic. */
export async function alertRejections(
  client: SNSClient,
  topicArn: string,
  receipts: readonly FileReceipt[],
): Promise<void> {
  await inParallel(receipts, ({ file, error }) =>
    client.send(
      new PublishCommand({
        TopicArn: topicArn,
        // SNS takes a subject of under 100 characters on one line.
        Subject: `Siltlake rejected ${file}`.replace(/[^ -~]/g, '?').slice(0, 99),
        Message: `${error}\n\nNothing of the file was loaded. Send a mended one under the same name, or change the setting and run silt retry.`,
      }),
    ),
  );
}
