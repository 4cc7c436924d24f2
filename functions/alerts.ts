import { SNSClient } from '@aws-sdk/client-sns';
import { Alerts } from '../lib/aws/alerts.ts';
import { systemRuntime } from '../lib/base/runtime.ts';
import { clientSettings } from '../lib/storage/s3/aws-storage.ts';
import { deployedStorage, setting } from './deployed-lake.ts';
import { logger } from './telemetry.ts';

export const alerts = new Alerts(
  new SNSClient(clientSettings()),
  setting('SILT_DIGEST_TOPIC_ARN'),
  deployedStorage().tables,
  systemRuntime,
);

/** The alarm sounds either way, so a digest that fails must not fail the work that it tells of. */
export function reportUnsent(error: unknown): void {
  logger.error('No digest was sent', { error });
}
