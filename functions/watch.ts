// The scheduled Lambda function that sets schedules' timers, reports late feeds and stalled Kafka streams, brings
// manifests and Glue up to date, and merges the audit trail.
import { LambdaClient } from '@aws-sdk/client-lambda';
import type { ScheduledEvent } from 'aws-lambda';
import { stalledMappings } from '../lib/aws/kafka-mappings.ts';
import { clientSettings } from '../lib/storage/s3/aws-storage.ts';
import { alerts, reportUnsent } from './alerts.ts';
import { deployedLake, setting } from './deployed-lake.ts';
import { glue, reportStale } from './glue.ts';
import { count, instrumented, logger } from './telemetry.ts';

const lake = deployedLake();
const lambda = new LambdaClient(clientSettings());
const kafkaMappings = process.env.SILT_KAFKA_MAPPINGS?.split(',') ?? [];

function reportTimerFailure(schedule: string, error: unknown): void {
  logger.error("A schedule's timer was not set", { schedule, error });
  count('TimersFailed');
}

export const handler = instrumented<Partial<ScheduledEvent>, { late: string[] }>(async ({ time }) => {
  await lake.jobs.scheduler
    .setTimers(reportTimerFailure)
    .catch((error: unknown) => reportTimerFailure('all', error));
  const stalled = await stalledMappings(lambda, kafkaMappings);
  count('StalledStreams', stalled.length);
  for (const fault of stalled) logger.error('Lambda is not reading a Kafka topic', { ...fault });
  await alerts.rejections([]).catch(reportUnsent);
  const late = await lake.status.lateFeeds((table, error) =>
    logger.error('A feed cannot be watched', { table, error }),
  );
  count('LateFeeds', late.length);
  for (const { message } of late) logger.warn(message);
  // The schedule's own times leave no gap and no overlap, so each feed is named once.
  const nowMs = time === undefined ? Date.now() : Date.parse(time);
  const sinceMs = nowMs - Number(setting('SILT_WATCH_INTERVAL_MS'));
  const fresh = late.filter(({ dueMs }) => dueMs > sinceMs && dueMs <= nowMs);
  await alerts.lateFeeds(fresh).catch(reportUnsent);
  const stale = [
    ...(await lake.outside.republish()),
    ...(await lake.outside.register(glue).catch((error: unknown) => [{ table: 'all', error }])),
  ];
  count('StaleCatalog', stale.length);
  reportStale(stale);
  await lake.audit
    .tidy()
    .catch((error: unknown) => logger.error('The audit trail was not merged', { error }));
  return { late: late.map(({ table }) => table) };
});
