import { CfnOutput, Stack, Token } from 'aws-cdk-lib';
import { Rule, RuleTargetInput, Schedule } from 'aws-cdk-lib/aws-events';
import { LambdaFunction } from 'aws-cdk-lib/aws-events-targets';
import { Bucket, type IBucket } from 'aws-cdk-lib/aws-s3';
import { Construct } from 'constructs';
import { messageOf } from '../lib/base/errors.ts';
import { parseTableName, qualified, shortName } from '../lib/catalog/names.ts';
import { isIgnored, tableForFolder } from '../lib/ingest/landing/landing-path.ts';
import { type AddedLanding, addedFolder } from '../lib/storage/added-landing.ts';
import { DAILY_SWEEP, type Ingest } from './functions/ingest.ts';
import type { Shared } from './functions/lake-function.ts';

/** All of them are named in each function's environment, which holds 4 KB. */
const MAX_SETTING_BYTES = 2800;
const MAX_BUCKET_NAME = 63;

export interface LandingProps {
  /** The table that takes the files. It is created if need be. */
  readonly table: string;
  /**
   * The folder to read, such as `AWSLogs/111122223333/CloudTrail/`.
   * @default all of the bucket
   */
  readonly prefix?: string;
  /**
   * Whether the deployment adds a notification to the bucket. S3 refuses one that overlaps another.
   * @default true, unless the bucket is known to be in another account or region
   */
  readonly notify?: boolean;
  /**
   * When to look for files that no event announced.
   * @default with the lake's own sweep, or every hour where `notify` is off
   */
  readonly sweepSchedule?: Schedule;
}

function differ(a: string, b: string): boolean {
  return !Token.isUnresolved(a) && !Token.isUnresolved(b) && a !== b;
}

/** A folder of a bucket that the lake does not own, read as if it lay in landing. */
export class AddedBucket extends Construct {
  readonly place: AddedLanding;

  /** `props.prefix` is empty, or ends in `/`. */
  constructor(
    scope: Construct,
    id: string,
    { settings, storage }: Shared,
    ingest: Ingest,
    bucket: IBucket,
    props: LandingProps,
  ) {
    super(scope, id);
    const stack = Stack.of(this);
    const isAbroad = differ(bucket.env.account, stack.account) || differ(bucket.env.region, stack.region);
    const { prefix = '', notify = !isAbroad } = props;
    this.place = { bucket: bucket.bucketName, prefix, table: this.#folderOf(props.table) };
    if ([storage.landingBucket, storage.lakeBucket].some((own) => own.bucketName === bucket.bucketName))
      this.#refuse("takes a bucket other than the lake's own two.");
    if (notify && isAbroad)
      this.#refuse('cannot add a notification to a bucket in another account or region. Leave notify unset.');
    this.#assertSoundFolder();

    storage.addLanding(bucket, prefix);
    // A notification on a bucket of another stack would make each stack depend on the other.
    const here =
      Stack.of(bucket) === stack ? bucket : Bucket.fromBucketName(this, 'Bucket', bucket.bucketName);
    ingest.events.acceptFrom(bucket);
    if (notify) ingest.events.subscribeTo(here, prefix === '' ? [] : [{ prefix }]);
    const usual = notify ? (settings.sweepSchedule ?? DAILY_SWEEP) : Schedule.cron({ minute: '47' });
    const event = RuleTargetInput.fromObject({ folder: addedFolder(this.place) });
    new Rule(this, 'Sweep', {
      schedule: props.sweepSchedule ?? usual,
      targets: [new LambdaFunction(ingest.sweep.lambda, { event })],
    });
    // `silt --lake aws:` finds it by this word in its key.
    new CfnOutput(this, 'AddedFolder', { value: stack.toJsonString(this.place) });
  }

  /** Those of this lake so far, this one included. */
  get all(): AddedLanding[] {
    return (this.node.scope?.node.children ?? []).flatMap((child) =>
      child instanceof AddedBucket ? [child.place] : [],
    );
  }

  #folderOf(table: string): string {
    if (typeof table !== 'string' || Token.isUnresolved(table))
      this.#refuse("needs a table's name that is known at synth, such as { table: 'cloudtrail' }.");
    try {
      const name = parseTableName(table);
      const folder = shortName(name);
      if (qualified(tableForFolder(folder)) === qualified(name) && !isIgnored(`${folder}/file`))
        return folder;
    } catch (error) {
      this.#refuse(`cannot load into '${table}'. ${messageOf(error)}`);
    }
    return this.#refuse(
      `cannot load into '${table}'. Give a name of letters, digits and _, that starts with a letter.`,
    );
  }

  #assertSoundFolder(): void {
    const { bucket, prefix, table } = this.place;
    if (isIgnored(`${table}/${prefix}file`))
      this.#refuse(
        `would pass over every file in '${prefix}', since a folder's name starts with '.' or '_'.`,
      );
    const overlapping = this.all.find(
      (other) =>
        other !== this.place &&
        other.bucket === bucket &&
        (other.prefix.startsWith(prefix) || prefix.startsWith(other.prefix)),
    );
    if (overlapping)
      this.#refuse(
        `already reads '${overlapping.prefix}' of this bucket, into ${overlapping.table}. Give a folder that does not overlap it.`,
      );
    const longest = this.all.map((place) => ({ ...place, bucket: 'x'.repeat(MAX_BUCKET_NAME) }));
    if (Buffer.byteLength(JSON.stringify(longest)) > MAX_SETTING_BYTES)
      this.#refuse(
        'has more folders than a function can be told of. Add a folder above several, and part its files by routes.',
      );
  }

  #refuse(why: string): never {
    throw new Error(`${this.node.scope?.node.path}: addLanding ${why}`);
  }
}
