import { join } from 'node:path';
import { Duration, Size, Stack, Validations } from 'aws-cdk-lib';
import { Metric } from 'aws-cdk-lib/aws-cloudwatch';
import { Role, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import {
  Architecture,
  Code,
  Function,
  type FunctionOptions,
  type ILayerVersion,
} from 'aws-cdk-lib/aws-lambda';
import { LogGroup } from 'aws-cdk-lib/aws-logs';
import { Construct } from 'constructs';
import { Access, allow } from '../access.ts';
import { DIST, RUNTIME } from '../duckdb-layer.ts';
import type { Settings } from '../props.ts';
import type { Storage } from '../storage.ts';

const METRICS_NAMESPACE = 'Siltlake';

/** What all the functions of one lake share. */
export interface Shared {
  readonly settings: Settings;
  readonly storage: Storage;
  readonly layer: ILayerVersion;
  readonly gluePrefix: string;
}

interface LakeFunctionProps extends FunctionOptions {
  /** The name of its file in `functions/`, and its `service` in logs and metrics. */
  readonly service: string;
  readonly description: string;
  readonly timeout: Duration;
}

/** One function, with a log group and a role of its own. The role starts with nothing but that log. */
export class LakeFunction extends Construct {
  readonly service: string;
  readonly lambda: Function;
  readonly logGroup: LogGroup;
  readonly may: Access;

  constructor(scope: Construct, id: string, shared: Shared, { service, ...options }: LakeFunctionProps) {
    super(scope, id);
    const { settings, storage, layer } = shared;
    this.service = service;
    this.logGroup = new LogGroup(this, 'Logs', {
      retention: settings.logRetention,
      removalPolicy: settings.removalPolicy,
    });
    const role = new Role(this, 'Role', { assumedBy: new ServicePrincipal('lambda.amazonaws.com') });
    allow(role, ['logs:CreateLogStream', 'logs:PutLogEvents'], this.logGroup.logGroupArn);
    this.may = new Access(storage, role);

    this.lambda = new Function(this, 'Default', {
      code: Code.fromAsset(join(DIST, 'functions')),
      handler: `${service}.handler`,
      runtime: RUNTIME,
      architecture: Architecture.ARM_64,
      layers: [layer],
      memorySize: settings.memorySize,
      ephemeralStorageSize: Size.gibibytes(10),
      role,
      logGroup: this.logGroup,
      ...options,
      environment: {
        SILT_LANDING_BUCKET: storage.landingBucket.bucketName,
        SILT_LAKE_BUCKET: storage.lakeBucket.bucketName,
        SILT_LOCK_TABLE: storage.lockTable.tableName,
        SILT_LOCK_SCHEME: settings.lockScheme,
        SILT_STACK: Stack.of(this).stackName,
        SILT_GLUE_PREFIX: shared.gluePrefix,
        POWERTOOLS_SERVICE_NAME: service,
        POWERTOOLS_METRICS_NAMESPACE: METRICS_NAMESPACE,
        UV_THREADPOOL_SIZE: '16',
        ...options.environment,
      },
    });

    Validations.of(role).acknowledge({
      id: 'AwsSolutions-IAM5',
      reason: "Tables and files are named at run time, so S3 is granted by prefix within the lake's buckets.",
    });
    Validations.of(this.lambda).acknowledge({
      id: 'AwsSolutions-L1',
      reason: 'This is the newest runtime that CDK knows to be in every region (Runtime.NODEJS_LATEST).',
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
