// Wraps an SQS queue.
import {
  ChangeMessageVisibilityBatchCommand,
  DeleteMessageBatchCommand,
  ReceiveMessageCommand,
  SendMessageBatchCommand,
  type SQSClient,
} from '@aws-sdk/client-sqs';
import { batchesOf } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { SiltError } from '../base/errors.ts';

const BATCH_ENTRIES = 10;

export interface Message {
  id: string;
  receiptHandle: string;
  body: string;
  /** Above 1, an earlier receiver may have died on it. */
  receiveCount: number;
}

export interface Outgoing {
  body: string;
  delaySeconds?: number;
}

export interface WorkQueue {
  /** Up to ten messages. */
  receive(waitSeconds: number, hideSeconds: number): Promise<Message[]>;
  send(messages: readonly Outgoing[]): Promise<void>;
  delete(messages: readonly Message[]): Promise<void>;
  /** Has the messages come back after this long, unless they are deleted. */
  hide(messages: readonly Message[], seconds: number): Promise<void>;
}

/** SQS takes ten entries at a time, and reports those that failed inside a 200. */
async function inBatches<T extends object>(
  entries: T[],
  send: (batch: (T & { Id: string })[]) => Promise<{ Failed?: { Code?: string }[] }>,
): Promise<void> {
  const batches = batchesOf(entries, BATCH_ENTRIES).map((batch) =>
    batch.map((entry, id) => ({ ...entry, Id: String(id) })),
  );
  const [failed] = (await inParallel(batches, send)).flatMap(({ Failed = [] }) => Failed);
  if (failed) throw new SiltError('storage_failed', `The queue refused an entry (${failed.Code}).`);
}

export function sqsQueue(client: SQSClient, QueueUrl: string): WorkQueue {
  return {
    async receive(waitSeconds, hideSeconds) {
      const { Messages = [] } = await client.send(
        new ReceiveMessageCommand({
          QueueUrl,
          MaxNumberOfMessages: BATCH_ENTRIES,
          WaitTimeSeconds: waitSeconds,
          VisibilityTimeout: hideSeconds,
          MessageSystemAttributeNames: ['ApproximateReceiveCount'],
        }),
      );
      return Messages.map(({ MessageId = '', ReceiptHandle = '', Body = '', Attributes }) => ({
        id: MessageId,
        receiptHandle: ReceiptHandle,
        body: Body,
        receiveCount: Number(Attributes?.ApproximateReceiveCount ?? 1),
      }));
    },
    send: (messages) =>
      inBatches(
        messages.map(({ body, delaySeconds }) => ({ MessageBody: body, DelaySeconds: delaySeconds })),
        (Entries) => client.send(new SendMessageBatchCommand({ QueueUrl, Entries })),
      ),
    delete: (messages) =>
      inBatches(
        messages.map(({ receiptHandle }) => ({ ReceiptHandle: receiptHandle })),
        (Entries) => client.send(new DeleteMessageBatchCommand({ QueueUrl, Entries })),
      ),
    hide: (messages, seconds) =>
      inBatches(
        messages.map(({ receiptHandle }) => ({ ReceiptHandle: receiptHandle, VisibilityTimeout: seconds })),
        (Entries) => client.send(new ChangeMessageVisibilityBatchCommand({ QueueUrl, Entries })),
      ),
  };
}
