import { GlueClient } from '@aws-sdk/client-glue';
import { GlueCatalog } from '../lib/aws/glue-catalog.ts';
import type { PublishFailure } from '../lib/lake/outside-readers.ts';
import { clientSettings } from '../lib/storage/s3/aws-storage.ts';
import { setting } from './deployed-lake.ts';
import { logger } from './telemetry.ts';

export const glue = new GlueCatalog(
  new GlueClient(clientSettings()),
  setting('SILT_STACK'),
  setting('SILT_GLUE_PREFIX'),
  `s3://${setting('SILT_LAKE_BUCKET')}/`,
);

/**
 * Reports Glue entries and manifests that could not be updated. It does not throw, since the schedule tries
 * again.
 */
export function reportStale(failures: readonly PublishFailure[]): void {
  for (const { table, error } of failures)
    logger.error("A table's Glue entry or manifests are out of date", { table, error });
}
