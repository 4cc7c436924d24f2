import { Duration, Size } from 'aws-cdk-lib';
import { Rule, Schedule } from 'aws-cdk-lib/aws-events';
import { LambdaFunction } from 'aws-cdk-lib/aws-events-targets';
import { RecursiveLoop } from 'aws-cdk-lib/aws-lambda';
import type { ITopic } from 'aws-cdk-lib/aws-sns';
import { Construct } from 'constructs';
import { allow } from '../access.ts';
import { EventQueue } from './event-queue.ts';
import { LakeFunction, type Shared } from './lake-function.ts';

const TIMEOUT = Duration.minutes(15);

export const DAILY_SWEEP = Schedule.cron({ hour: '3', minute: '17' });

/** Landing bucket to commit, and the sweep for files that no event announced. */
export class Ingest extends Construct {
  readonly events: EventQueue;
  readonly load: LakeFunction;
  readonly sweep: LakeFunction;

  constructor(scope: Construct, id: string, shared: Shared, digestTopic: ITopic) {
    super(scope, id);
    const { encryptionKey, ingestConcurrency, sweepSchedule } = shared.settings;
    this.events = new EventQueue(this, 'Events', {
      bucket: shared.storage.landingBucket,
      consumerTimeout: TIMEOUT,
      encryptionKey,
    });
    const { queueUrl, queueArn } = this.events.queue;

    this.load = new LakeFunction(this, 'Load', shared, {
      service: 'ingest',
      description: 'Loads landed files into their tables',
      timeout: TIMEOUT,
      // It hands unfinished work back to its own queue, and Lambda would drop that after 16 hops.
      recursiveLoop: RecursiveLoop.ALLOW,
      environment: { SILT_INGEST_QUEUE_URL: queueUrl, SILT_DIGEST_TOPIC_ARN: digestTopic.topicArn },
    });
    this.events.feed(this.load.lambda, ingestConcurrency);
    this.load.may.readLanding();
    this.load.may.listLanding();
    this.load.may.commit();
    this.load.may.quarantine();
    // A registered table sends no events, so its derived tables are refreshed here, as their users.
    this.load.may.recordAudit();
    allow(this.load.lambda, ['sqs:SendMessage'], queueArn);
    allow(this.load.lambda, ['sns:Publish'], digestTopic.topicArn);

    this.sweep = new LakeFunction(this, 'Sweep', shared, {
      service: 'sweep',
      description: 'Queues landed files that no event announced',
      timeout: TIMEOUT,
      memorySize: 1024,
      ephemeralStorageSize: Size.mebibytes(512),
      environment: { SILT_INGEST_QUEUE_URL: queueUrl },
    });
    this.sweep.may.listLanding();
    this.sweep.may.readTables();
    allow(this.sweep.lambda, ['sqs:SendMessage'], queueArn);
    encryptionKey?.grant(this.sweep.lambda, 'kms:GenerateDataKey');
    new Rule(this, 'Schedule', {
      schedule: sweepSchedule ?? DAILY_SWEEP,
      targets: [new LambdaFunction(this.sweep.lambda)],
    });
  }
}
