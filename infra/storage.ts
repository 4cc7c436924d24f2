import { Duration, RemovalPolicy, Validations } from 'aws-cdk-lib';
import { AttributeType, BillingMode, Table, TableEncryption } from 'aws-cdk-lib/aws-dynamodb';
import { AnyPrincipal, Effect, PolicyDocument, PolicyStatement } from 'aws-cdk-lib/aws-iam';
import {
  BlockPublicAccess,
  Bucket,
  BucketEncryption,
  type BucketProps,
  type CfnBucketPolicy,
  type IBucket,
  ObjectOwnership,
} from 'aws-cdk-lib/aws-s3';
import { Construct } from 'constructs';
import type { Settings } from './props.ts';

type GrantOnFolder = (bucket: IBucket, folder: string) => void;

/**
 * All that holds data. A new construct id here would replace a deployed lake's buckets with empty ones.
 * lib/aws/deployment-guard.ts knows the buckets of a lake by the ids of their lifecycle rules.
 */
export class Storage extends Construct {
  readonly landingBucket: Bucket;
  readonly lakeBucket: Bucket;
  readonly lockTable: Table;
  readonly #added: [bucket: IBucket, folder: string][] = [];
  readonly #grantsOnAdded: GrantOnFolder[] = [];

  constructor(scope: Construct, id: string, settings: Settings) {
    super(scope, id);
    const { adopt } = settings;
    this.landingBucket = this.#bucket('Landing', settings, {
      versioned: true,
      bucketName: adopt?.landingBucket,
    });
    this.lakeBucket = this.#bucket('Lake', settings, { bucketName: adopt?.lakeBucket });
    this.lakeBucket.addLifecycleRule({ id: 'results', prefix: 'results/', expiration: Duration.days(1) });
    this.lakeBucket.addLifecycleRule({
      id: 'connections',
      prefix: 'connections/',
      expiration: Duration.days(1),
    });
    this.lockTable = this.#lockTable(settings);
    this.#expire(settings);
  }

  /** Makes a folder of another bucket a part of landing, for all who may read or list that. */
  addLanding(bucket: IBucket, folder: string): void {
    this.#added.push([bucket, folder]);
    for (const grant of this.#grantsOnAdded) grant(bucket, folder);
  }

  /** Calls `grant` for each such folder, whether it was added before this or is added later. */
  forAddedLandings(grant: GrantOnFolder): void {
    this.#grantsOnAdded.push(grant);
    for (const added of this.#added) grant(...added);
  }

  /** In a versioned bucket, expiring a file only hides it behind a marker. Its version and that marker go too. */
  #expire({ landingRetention, landingVersionRetention, quarantineRetention }: Settings): void {
    if (landingRetention) this.landingBucket.addLifecycleRule({ id: 'files', expiration: landingRetention });
    if (landingRetention ?? landingVersionRetention) {
      this.landingBucket.addLifecycleRule({
        id: 'old-versions',
        noncurrentVersionExpiration: landingVersionRetention ?? Duration.days(1),
        expiredObjectDeleteMarker: true,
      });
    }
    if (quarantineRetention)
      this.lakeBucket.addLifecycleRule({
        id: 'quarantine',
        prefix: 'quarantine/',
        expiration: quarantineRetention,
      });
  }

  #bucket(id: string, settings: Settings, props: BucketProps): Bucket {
    const { encryptionKey, removalPolicy, accessLogsBucket } = settings;
    const bucket = new Bucket(this, id, {
      blockPublicAccess: BlockPublicAccess.BLOCK_ALL,
      objectOwnership: ObjectOwnership.BUCKET_OWNER_ENFORCED,
      enforceSSL: true,
      ...(encryptionKey
        ? { encryption: BucketEncryption.KMS, encryptionKey, bucketKeyEnabled: true }
        : { encryption: BucketEncryption.S3_MANAGED }),
      ...(accessLogsBucket && {
        serverAccessLogsBucket: accessLogsBucket,
        serverAccessLogsPrefix: `${id.toLowerCase()}/`,
      }),
      lifecycleRules: [{ id: 'unfinished-uploads', abortIncompleteMultipartUploadAfter: Duration.days(3) }],
      removalPolicy,
      autoDeleteObjects: removalPolicy === RemovalPolicy.DESTROY,
      ...props,
    });
    if (removalPolicy !== RemovalPolicy.DESTROY) bucket.policy?.applyRemovalPolicy(removalPolicy);
    if (props.bucketName && bucket.policy) {
      // The policy was retained too, and cannot be created twice. CloudFormation imports it only by a plain name.
      (bucket.policy.node.defaultChild as CfnBucketPolicy).bucket = props.bucketName;
    }
    if (!accessLogsBucket) {
      Validations.of(bucket).acknowledge({
        id: 'AwsSolutions-S1',
        reason: 'The API has an access log, and commits name their caller. accessLogsBucket adds S3 logs.',
      });
    }
    return bucket;
  }

  /** Laid out as Spark's S3DynamoDBLogStore expects. */
  #lockTable({ adopt, encryptionKey, removalPolicy }: Settings): Table {
    const tlsOnly = new PolicyStatement({
      effect: Effect.DENY,
      principals: [new AnyPrincipal()],
      actions: ['dynamodb:*'],
      // In a table's own policy this is that table, whose ARN would be a circular reference.
      resources: ['*'],
      conditions: { Bool: { 'aws:SecureTransport': 'false' } },
    });
    const table = new Table(this, 'Lock', {
      tableName: adopt?.lockTable,
      partitionKey: { name: 'tablePath', type: AttributeType.STRING },
      sortKey: { name: 'fileName', type: AttributeType.STRING },
      timeToLiveAttribute: 'expireTime',
      billingMode: BillingMode.PAY_PER_REQUEST,
      ...(encryptionKey && { encryption: TableEncryption.CUSTOMER_MANAGED, encryptionKey }),
      resourcePolicy: new PolicyDocument({ statements: [tlsOnly] }),
      removalPolicy,
      deletionProtection: removalPolicy !== RemovalPolicy.DESTROY,
    });
    Validations.of(table).acknowledge({
      id: 'AwsSolutions-DDB3',
      reason: 'A claim matters for the moment of its commit. The log in S3 is the record.',
    });
    return table;
  }
}
