import { Duration, Size, Stack, Validations } from 'aws-cdk-lib';
import { Metric } from 'aws-cdk-lib/aws-cloudwatch';
import type { ILayerVersion } from 'aws-cdk-lib/aws-lambda';
import type { Construct } from 'constructs';
import { Access } from '../access.ts';
import type { Settings } from '../props.ts';
import type { Storage } from '../storage.ts';
import { BareFunction, type BareFunctionProps } from './bare-function.ts';

const METRICS_NAMESPACE = 'Siltlake';

/** What all the functions of one lake share. */
export interface Shared {
  readonly settings: Settings;
  readonly storage: Storage;
  readonly layer: ILayerVersion;
  readonly gluePrefix: string;
}

/** A function that opens the lake. It has DuckDB and knows where the storage is, and `may` lets it use that. */
export class LakeFunction extends BareFunction {
  readonly may: Access;

  constructor(scope: Construct, id: string, shared: Shared, options: BareFunctionProps) {
    const { settings, storage, layer } = shared;
    super(scope, id, settings, {
      layers: [layer],
      memorySize: settings.memorySize,
      ephemeralStorageSize: Size.gibibytes(10),
      ...options,
      environment: {
        SILT_LANDING_BUCKET: storage.landingBucket.bucketName,
        SILT_LAKE_BUCKET: storage.lakeBucket.bucketName,
        SILT_LOCK_TABLE: storage.lockTable.tableName,
        SILT_LOCK_SCHEME: settings.lockScheme,
        SILT_STACK: Stack.of(scope).stackName,
        SILT_GLUE_PREFIX: shared.gluePrefix,
        POWERTOOLS_SERVICE_NAME: options.service,
        POWERTOOLS_METRICS_NAMESPACE: METRICS_NAMESPACE,
        UV_THREADPOOL_SIZE: '16',
        ...options.environment,
      },
    });
    this.may = new Access(storage, this.role);
    Validations.of(this.role).acknowledge({
      id: 'AwsSolutions-IAM5',
      reason: "Tables and files are named at run time, so S3 is granted by prefix within the lake's buckets.",
    });
  }

  /** A count that the function's own code emits. */
  metric(metricName: string): Metric {
    return new Metric({
      namespace: METRICS_NAMESPACE,
      metricName,
      dimensionsMap: { service: this.service, stack: Stack.of(this).stackName },
      statistic: 'Sum',
      period: Duration.minutes(5),
      label: `${metricName} (${this.service})`,
    });
  }
}
