import type { SQSBatchResponse, SQSEvent } from 'aws-lambda';
import type { Message } from '../lib/aws/work-queue.ts';

export function messagesOf({ Records }: SQSEvent): Message[] {
  return Records.map(({ messageId, receiptHandle, body, attributes }) => ({
    id: messageId,
    receiptHandle,
    body,
    receiveCount: Number(attributes?.ApproximateReceiveCount ?? 1),
  }));
}

export function batchResponse(failed: readonly Message[]): SQSBatchResponse {
  return { batchItemFailures: [...new Set(failed)].map(({ id }) => ({ itemIdentifier: id })) };
}
