import { Duration, Size } from 'aws-cdk-lib';
import { Rule, Schedule } from 'aws-cdk-lib/aws-events';
import { LambdaFunction } from 'aws-cdk-lib/aws-events-targets';
import type { IEventSourceMapping } from 'aws-cdk-lib/aws-lambda';
import type { ITopic } from 'aws-cdk-lib/aws-sns';
import { Construct } from 'constructs';
import { allow } from '../access.ts';
import { LakeFunction, type Shared } from './lake-function.ts';

/** It must stay shorter than the horizon of schedules' timers, in lib/lake/jobs/scheduler.ts. */
export const WATCH_INTERVAL = Duration.minutes(15);

/** Looks for what sends no event: a schedule that is soon due, a feed that stays away, and Glue entries or manifests that fell behind. */
export class Watcher extends Construct {
  readonly watch: LakeFunction;
  readonly #kafkaMappings: string[] = [];

  constructor(scope: Construct, id: string, shared: Shared, digestTopic: ITopic) {
    super(scope, id);
    this.watch = new LakeFunction(this, 'Look', shared, {
      service: 'watch',
      description: "Sets schedules' timers, reports late feeds, and mends the Glue catalog and manifests",
      timeout: Duration.minutes(10),
      memorySize: 1024,
      ephemeralStorageSize: Size.gibibytes(2),
      environment: {
        SILT_DIGEST_TOPIC_ARN: digestTopic.topicArn,
        SILT_WATCH_INTERVAL_MS: String(WATCH_INTERVAL.toMilliseconds()),
      },
    });
    this.watch.may.readTables();
    this.watch.may.manifests();
    this.watch.may.tidyAudit();
    this.watch.may.sendDigests();
    allow(this.watch.lambda, ['sns:Publish'], digestTopic.topicArn);
    new Rule(this, 'Schedule', {
      schedule: Schedule.cron({ minute: `0/${WATCH_INTERVAL.toMinutes()}` }),
      targets: [new LambdaFunction(this.watch.lambda)],
    });
  }

  /** Has each look ask Lambda whether it still reads this topic. True for the lake's first. */
  followKafka({ eventSourceMappingId, eventSourceMappingArn }: IEventSourceMapping): boolean {
    const { lambda } = this.watch;
    this.#kafkaMappings.push(eventSourceMappingId);
    lambda.addEnvironment('SILT_KAFKA_MAPPINGS', this.#kafkaMappings.join(','));
    allow(lambda, ['lambda:GetEventSourceMapping'], eventSourceMappingArn);
    return this.#kafkaMappings.length === 1;
  }
}
