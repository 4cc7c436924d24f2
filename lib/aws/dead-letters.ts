// The messages that a deployed lake gave up on. A retry does their work on this machine, where its outcome can be seen.
import { GetQueueAttributesCommand, SQSClient } from '@aws-sdk/client-sqs';
import { sum } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { shown } from '../base/errors.ts';
import type { FileReceipt } from '../ingest/load/receipt-view.ts';
import type { FileOptions } from '../lake/lake-files.ts';
import type { Problem } from '../lake/status/problem.ts';
import type { Lake } from '../lake/lake.ts';
import { awsFailure } from '../storage/s3/aws-failure.ts';
import { stackLocation } from '../storage/s3/aws-stack.ts';
import { clientSettings } from '../storage/s3/aws-storage.ts';
import { afterCommitEvents } from './commit-events.ts';
import { type LandingBuckets, type LandingTask, tasksOf } from './landing-message.ts';
import { type Message, sqsQueue, type WorkQueue } from './work-queue.ts';

const HIDE_SECONDS = 900;
const MAX_BATCH = 1000;

export interface Redriven {
  receipts: FileReceipt[];
  /** The messages that are done with. */
  cleared: number;
  /** Why others are still dead letters. */
  errors: unknown[];
}

export interface RedriveOptions extends FileOptions {
  /** Only this table's files, as `schema.table`. */
  table?: string;
  onWarning(message: string): void;
}

/** Hands each message to `work` once, and deletes those that it returns. The others are visible again afterwards. */
async function drain(queue: WorkQueue, work: (messages: Message[]) => Promise<Message[]>): Promise<number> {
  const left = new Map<string, Message>();
  let cleared = 0;
  try {
    for (let isEmpty = false; !isEmpty;) {
      const batch: Message[] = [];
      while (!isEmpty && batch.length < MAX_BATCH) {
        // Only a receive that waits asks all of the queue's servers.
        const received = await queue.receive(1, HIDE_SECONDS);
        isEmpty = received.length === 0;
        batch.push(...received.filter(({ id }) => !left.has(id)));
        for (const message of received) left.set(message.id, message);
      }
      const done = await work(batch);
      await queue.delete(done);
      for (const { id } of done) left.delete(id);
      cleared += done.length;
    }
  } finally {
    await queue.hide([...left.values()], 0);
  }
  return cleared;
}

export async function redrive(
  lake: Lake,
  queues: { ingest: WorkQueue; afterCommit: WorkQueue },
  buckets: LandingBuckets,
  { table, onWarning, ...options }: RedriveOptions,
): Promise<Redriven> {
  const outcome: Redriven = { receipts: [], cleared: 0, errors: [] };
  const router = await lake.files.router();
  const parse = ({ body }: Message): LandingTask[] => {
    try {
      return tasksOf(body, buckets);
    } catch {
      onWarning(`A dead letter names no file, and is discarded: ${shown(body)}`);
      return [];
    }
  };
  outcome.cleared += await drain(queues.ingest, async (messages) => {
    const chosen = messages
      .map((message) => ({ message, objects: parse(message).map(({ object }) => object) }))
      .filter(({ objects }) => objects.every(({ key }) => !table || router.destinationOf(key) === table));
    const { receipts, failures } = await lake.files.land(
      chosen.flatMap(({ objects }) => objects),
      options,
    );
    const failed = new Set(failures.flatMap(({ files }) => files));
    outcome.receipts.push(...receipts);
    outcome.errors.push(...failures.map(({ error }) => error));
    return chosen
      .filter(({ objects }) => !objects.some(({ key }) => failed.has(key)))
      .map(({ message }) => message);
  });
  if (table) return outcome;
  outcome.cleared += await drain(queues.afterCommit, async (messages) => {
    const { failures } = await afterCommitEvents(lake, messages);
    const failed = new Set(failures.flatMap((failure) => failure.messages));
    outcome.errors.push(...failures.map(({ error }) => error));
    return messages.filter((message) => !failed.has(message));
  });
  return outcome;
}

export interface DeadLetters {
  problems(): Promise<Problem[]>;
  redrive(lake: Lake, options: RedriveOptions): Promise<Redriven>;
}

export async function deadLettersOf(stack: string): Promise<DeadLetters> {
  const {
    deadLetters: urls,
    landingBucket: own = '',
    addedLandings: added = [],
  } = await stackLocation(stack);
  const client = new SQSClient(clientSettings());
  const problemsIn = async ([subject, QueueUrl]: [string, string]): Promise<Problem[]> => {
    const { Attributes = {} } = await client
      .send(
        new GetQueueAttributesCommand({
          QueueUrl,
          AttributeNames: ['ApproximateNumberOfMessages', 'ApproximateNumberOfMessagesNotVisible'],
        }),
      )
      .catch((cause: unknown) => {
        throw awsFailure(QueueUrl, cause);
      });
    const count = sum(Object.values(Attributes).map(Number));
    const detail = `The ${subject} function gave up on ${count} of its messages. Its log says why. silt retry does their work again.`;
    return count > 0 ? [{ kind: 'dead_letters', subject, table: null, since: null, detail }] : [];
  };
  const queues = { ingest: sqsQueue(client, urls.ingest), afterCommit: sqsQueue(client, urls.afterCommit) };
  return {
    problems: async () =>
      (
        await inParallel(
          Object.entries({ ingest: urls.ingest, 'after-commit': urls.afterCommit }),
          problemsIn,
        )
      ).flat(),
    redrive: (lake, options) => redrive(lake, queues, { own, added }, options),
  };
}
