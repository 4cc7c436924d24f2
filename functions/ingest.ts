import { SQSClient } from '@aws-sdk/client-sqs';
import type { SQSBatchResponse, SQSEvent } from 'aws-lambda';
import { ingestMessages } from '../lib/aws/ingest-worker.ts';
import { sqsQueue } from '../lib/aws/work-queue.ts';
import { sum } from '../lib/base/collections.ts';
import { systemRuntime } from '../lib/base/runtime.ts';
import type { FileReceipt } from '../lib/ingest/load/receipt-view.ts';
import { clientSettings } from '../lib/storage/s3/aws-storage.ts';
import { alerts, reportUnsent } from './alerts.ts';
import { addedLandings, deployedLake, setting } from './deployed-lake.ts';
import { batchResponse, messagesOf } from './sqs.ts';
import { count, instrumented, logger } from './telemetry.ts';

/** The rest is for a commit that has begun, and for handing work back. */
const WORKING_SHARE = 0.85;

const lake = deployedLake();
const queue = sqsQueue(new SQSClient(clientSettings()), setting('SILT_INGEST_QUEUE_URL'));
const buckets = { own: setting('SILT_LANDING_BUCKET'), added: addedLandings() };

async function onReceipts(receipts: FileReceipt[]): Promise<void> {
  const committed = receipts.filter(({ status }) => status === 'committed');
  const rejected = receipts.filter(({ status }) => status === 'rejected');
  count('FilesCommitted', committed.length);
  count('RowsLoaded', sum(committed.map(({ rows }) => rows ?? 0)));
  count('FilesRejected', rejected.length);
  if (committed[0])
    logger.info('Committed', {
      table: committed[0].table,
      version: committed[0].version,
      files: committed.length,
    });
  // The message may quote a value, so the log gets the code alone.
  for (const { file, code } of rejected) logger.warn('Rejected', { file, code });
  if (rejected.length > 0) await alerts.rejections(rejected).catch(reportUnsent);
}

function onFault(error: unknown, files: string[]): void {
  count('LoadFaults');
  logger.error('A load will be tried again', { error, files: files.slice(0, 20) });
}

export const handler = instrumented<SQSEvent, SQSBatchResponse>(async (event, context) => {
  const budgetMs = Math.floor(context.getRemainingTimeInMillis() * WORKING_SHARE);
  const invocation = {
    files: lake.files,
    buckets,
    queue,
    runtime: systemRuntime,
    budgetMs,
    batchBytes: lake.limits.wholeFileBytes / 8,
    onReceipts,
    onFault,
  };
  return batchResponse(await ingestMessages(invocation, messagesOf(event)));
});
