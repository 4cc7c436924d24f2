import { Duration, Stack, Validations } from 'aws-cdk-lib';
import { PolicyStatement, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import type { IKey } from 'aws-cdk-lib/aws-kms';
import { SqsEventSource } from 'aws-cdk-lib/aws-lambda-event-sources';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import {
  BucketNotificationDestinationType,
  type IBucket,
  type NotificationKeyFilter,
} from 'aws-cdk-lib/aws-s3';
import { Queue, QueueEncryption } from 'aws-cdk-lib/aws-sqs';
import { Construct } from 'constructs';

interface EventQueueProps {
  readonly bucket: IBucket;
  readonly filters?: NotificationKeyFilter[];
  readonly consumerTimeout: Duration;
  readonly encryptionKey: IKey | undefined;
}

/** A bucket's new objects as a queue, with a dead-letter queue behind it. */
export class EventQueue extends Construct {
  readonly queue: Queue;
  readonly deadLetters: Queue;

  constructor(scope: Construct, id: string, props: EventQueueProps) {
    super(scope, id);
    const { bucket, filters = [], consumerTimeout, encryptionKey } = props;
    const protection = {
      enforceSSL: true,
      encryption: encryptionKey ? QueueEncryption.KMS : QueueEncryption.SQS_MANAGED,
      encryptionMasterKey: encryptionKey,
    };
    // A dead letter keeps its age, so its queue must keep it longer than the first one did.
    this.deadLetters = new Queue(this, 'DeadLetters', { ...protection, retentionPeriod: Duration.days(14) });
    this.queue = new Queue(this, 'Queue', {
      ...protection,
      retentionPeriod: Duration.days(7),
      // AWS advises six timeouts, which would hide the files of a crashed load for an hour and a half.
      visibilityTimeout: consumerTimeout.plus(Duration.minutes(1)),
      deadLetterQueue: { queue: this.deadLetters, maxReceiveCount: 10 },
    });
    this.acceptFrom(bucket);
    this.subscribeTo(bucket, filters);
  }

  /**
   * Lets the bucket send its events here. CDK's SqsDestination would name the bucket in the key's policy:
   * a cycle, where that key encrypts the bucket.
   */
  acceptFrom(bucket: IBucket): void {
    const { queue } = this;
    const principals = [new ServicePrincipal('s3.amazonaws.com')];
    queue.addToResourcePolicy(
      new PolicyStatement({
        principals,
        actions: ['sqs:SendMessage'],
        resources: [queue.queueArn],
        conditions: { ArnEquals: { 'aws:SourceArn': bucket.bucketArn } },
      }),
    );
    queue.encryptionMasterKey?.addToResourcePolicy(
      new PolicyStatement({
        principals,
        actions: ['kms:Decrypt', 'kms:GenerateDataKey*'],
        resources: ['*'],
        conditions: { StringEquals: { 'aws:SourceAccount': bucket.env.account } },
      }),
    );
  }

  /** Adds the bucket's notification. */
  subscribeTo(bucket: IBucket, filters: NotificationKeyFilter[]): void {
    const { queue } = this;
    const destination = {
      type: BucketNotificationDestinationType.QUEUE,
      arn: queue.queueArn,
      dependencies: [queue],
    };
    bucket.addObjectCreatedNotification({ bind: () => destination }, ...filters);

    for (const child of Stack.of(this).node.children) {
      if (!child.node.id.startsWith('BucketNotificationsHandler')) continue;
      Validations.of(child).acknowledge({
        id: 'AwsSolutions-IAM4',
        reason:
          "CDK's own function, which sets bucket notifications during a deployment, logs by this policy.",
      });
    }
  }

  /** There is no batching window, since with one a lone message can wait for 20 seconds. */
  feed(consumer: IFunction, maxConcurrency: number): void {
    consumer.addEventSource(
      new SqsEventSource(this.queue, { batchSize: 10, reportBatchItemFailures: true, maxConcurrency }),
    );
  }
}
