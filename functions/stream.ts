// The Lambda function that commits batches of Kafka or Kinesis records to a table.
import { DescribeStreamSummaryCommand, KinesisClient } from '@aws-sdk/client-kinesis';
import { kafkaRecords, kinesisRecords } from '../lib/aws/stream-events.ts';
import { clientSettings } from '../lib/storage/s3/aws-storage.ts';
import { deployedLake, setting } from './deployed-lake.ts';
import { count, instrumented, logger } from './telemetry.ts';

const HOUR_MS = 3_600_000;

const lake = deployedLake();
const {
  SILT_KINESIS_ARN: streamArn,
  SILT_KAFKA_CLUSTER: cluster = '',
  SILT_STREAM_FORMAT: format,
} = process.env;
let retention: { ms?: number; askedMs: number } | undefined;

/** The stream's retention. If it cannot be read, the positions of old shards are merely kept for longer. */
async function retentionMs(): Promise<number | undefined> {
  if (streamArn && Date.now() - (retention?.askedMs ?? 0) > HOUR_MS) {
    const answer = await new KinesisClient(clientSettings())
      .send(new DescribeStreamSummaryCommand({ StreamARN: streamArn }))
      .catch((error: unknown) => logger.warn("The stream's retention is unknown", { error }));
    const hours = answer?.StreamDescriptionSummary?.RetentionPeriodHours;
    retention = { ms: hours && hours * HOUR_MS, askedMs: Date.now() };
  }
  return retention?.ms;
}

// An error has Lambda send the batch again, and what was committed of it is then skipped.
export const handler = instrumented<unknown, void>(async (event) => {
  const records = streamArn ? kinesisRecords(event) : kafkaRecords(event, cluster);
  const table = setting('SILT_STREAM_TABLE');
  const options = {
    format: format === 'debezium' ? format : undefined,
    retentionMs: await retentionMs(),
  } as const;
  const { loaded, quarantined, skipped, version } = await lake.table(table).consume(records, options);
  count('RecordsLoaded', loaded);
  count('RecordsQuarantined', quarantined);
  logger.info('Consumed', { table, version, loaded, quarantined, skipped });
});
