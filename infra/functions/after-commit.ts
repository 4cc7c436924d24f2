import { Duration } from 'aws-cdk-lib';
import { RecursiveLoop } from 'aws-cdk-lib/aws-lambda';
import { Construct } from 'constructs';
import { EventQueue } from './event-queue.ts';
import { LakeFunction, type Shared } from './lake-function.ts';

const TIMEOUT = Duration.minutes(5);
const CONCURRENCY = 2;

/** Follows each new log entry, whichever engine wrote it. */
export class AfterCommit extends Construct {
  readonly events: EventQueue;
  readonly follow: LakeFunction;

  constructor(scope: Construct, id: string, shared: Shared) {
    super(scope, id);
    this.events = new EventQueue(this, 'Events', {
      bucket: shared.storage.lakeBucket,
      filters: [{ prefix: 'tables/', suffix: '.json' }],
      consumerTimeout: TIMEOUT,
      encryptionKey: shared.settings.encryptionKey,
    });
    this.follow = new LakeFunction(this, 'Follow', shared, {
      service: 'after-commit',
      description:
        'Refreshes derived tables, writes checkpoints and manifests, packs small files, and registers tables in Glue',
      timeout: TIMEOUT,
      // Its refreshes and compactions are commits too, and Lambda would drop their events after 16 hops.
      recursiveLoop: RecursiveLoop.ALLOW,
    });
    this.events.feed(this.follow.lambda, CONCURRENCY);
    this.follow.may.commit();
    this.follow.may.useAudit();
  }
}
