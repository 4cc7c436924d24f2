// CDK's own grants add actions that nothing here calls, so each permission is spelled out.
import { Grant, type IGrantable } from 'aws-cdk-lib/aws-iam';
import type { IBucket } from 'aws-cdk-lib/aws-s3';
import { QUERY_JOB_PREFIX } from '../lib/jobs/query-prefix.ts';
import type { Storage } from './storage.ts';

const GET = ['s3:GetObject'];
const PUT = ['s3:PutObject', 's3:AbortMultipartUpload'];
const CHANGE = [...GET, ...PUT, 's3:DeleteObject'];

export function allow(grantee: IGrantable, actions: string[], ...resourceArns: string[]): Grant {
  const grant = Grant.addToPrincipal({ grantee, actions, resourceArns });
  grant.assertSuccess();
  return grant;
}

/** The things that one can be allowed to do to a lake's storage. */
export class Access {
  readonly #storage: Storage;
  readonly #grantee: IGrantable;

  constructor(storage: Storage, grantee: IGrantable) {
    this.#storage = storage;
    this.#grantee = grantee;
  }

  /** Listing covers the whole bucket: without it, S3 answers 403 for a key that is merely absent. */
  readTables(): Grant {
    const { lakeBucket } = this.#storage;
    return this.#objects(lakeBucket, 'tables/*', GET).combine(
      allow(this.#grantee, ['s3:ListBucket'], lakeBucket.bucketArn),
    );
  }

  commit(): Grant {
    const { lakeBucket, lockTable } = this.#storage;
    return this.readTables()
      .combine(this.#objects(lakeBucket, 'tables/*', CHANGE))
      .combine(allow(this.#grantee, ['dynamodb:Query', 'dynamodb:PutItem'], lockTable.tableArn));
  }

  manifests(): Grant {
    const { lakeBucket } = this.#storage;
    return this.#objects(lakeBucket, 'tables/*/_symlink_format_manifest/*', CHANGE).combine(
      this.#objects(lakeBucket, 'tables/*/_iceberg/*', CHANGE),
    );
  }

  /** Athena stores a query's result with its caller's own permissions. */
  athenaResults(): Grant {
    const { lakeBucket } = this.#storage;
    return this.#objects(lakeBucket, 'results/athena/*', [
      ...GET,
      ...PUT,
      's3:ListMultipartUploadParts',
    ]).combine(
      allow(this.#grantee, ['s3:GetBucketLocation', 's3:ListBucketMultipartUploads'], lakeBucket.bucketArn),
    );
  }

  quarantine(): Grant {
    return this.#objects(this.#storage.lakeBucket, 'quarantine/*', CHANGE);
  }

  /** A signed URL acts as its signer, who must therefore be able to read the result. */
  storeResults(): Grant {
    return this.#objects(this.#storage.lakeBucket, 'results/*', [...GET, ...PUT]);
  }

  /** The records of the jobs that can only read. No other job can be made or changed with this. */
  submitQueries(): Grant {
    return this.#objects(this.#storage.lakeBucket, `tables/.silt/jobs/records/${QUERY_JOB_PREFIX}*`, [
      's3:PutObject',
    ]);
  }

  /** The state of the connections that clients keep over HTTP. */
  keepConnections(): Grant {
    return this.#objects(this.#storage.lakeBucket, 'connections/*', CHANGE);
  }

  /** Adds to the audit trail, without reading or deleting any of it. */
  recordAudit(): Grant {
    return this.#objects(this.#storage.lakeBucket, 'audit/*', ['s3:PutObject']);
  }

  /** A function that runs SQL records what users read, and serves the trail to the lake's owner. */
  useAudit(): Grant {
    return this.#objects(this.#storage.lakeBucket, 'audit/*', [...GET, 's3:PutObject']);
  }

  readAudit(): Grant {
    return this.#objects(this.#storage.lakeBucket, 'audit/*', GET);
  }

  /** The rejections that wait for the next digest. */
  sendDigests(): Grant {
    return this.#objects(this.#storage.lakeBucket, 'tables/.silt/digest', [...GET, 's3:PutObject']);
  }

  tidyAudit(): Grant {
    return this.#objects(this.#storage.lakeBucket, 'audit/*', CHANGE);
  }

  /** Data files as they are rewritten for a reader, and no other results. It deletes a copy that a purge has missed. */
  storeCopies(): Grant {
    return this.#objects(this.#storage.lakeBucket, 'results/copies/*', CHANGE);
  }

  /** The copies that `table.dataset()` makes outside the functions. IAM gives each caller a folder of their own. */
  storeOwnCopies(): Grant {
    return this.#objects(this.#storage.lakeBucket, 'results/callers/${aws:userid}/*', CHANGE);
  }

  /** What PURGE does outside `tables/`: it searches landing and quarantine, blanks reasons, and deletes results. */
  erase(): Grant {
    const { lakeBucket } = this.#storage;
    return this.readLanding()
      .combine(this.quarantine())
      .combine(this.#objects(lakeBucket, 'results/*', ['s3:DeleteObject']));
  }

  readLanding(): Grant {
    const read = (bucket: IBucket, folder: string): Grant =>
      this.#objects(bucket, `${folder}*`, [...GET, 's3:GetObjectVersion']).combine(
        allow(this.#grantee, ['s3:ListBucket'], bucket.bucketArn),
      );
    this.#storage.forAddedLandings(read);
    return read(this.#storage.landingBucket, '');
  }

  listLanding(): Grant {
    this.#storage.forAddedLandings((bucket, folder) =>
      Grant.addToPrincipal({
        grantee: this.#grantee,
        actions: ['s3:ListBucketVersions'],
        resourceArns: [bucket.bucketArn],
        conditions: folder === '' ? undefined : { StringLike: { 's3:prefix': `${folder}*` } },
      }).assertSuccess(),
    );
    const { bucketArn } = this.#storage.landingBucket;
    return allow(this.#grantee, ['s3:ListBucket', 's3:ListBucketVersions'], bucketArn);
  }

  signUploads(): Grant {
    return this.#objects(this.#storage.landingBucket, '*', ['s3:PutObject']);
  }

  drop(prefix: string): Grant {
    return this.#objects(this.#storage.landingBucket, `${prefix}*`, PUT);
  }

  /** The tables under `folder` of someone else's bucket. Where they are writable, VACUUM and PURGE can delete there. */
  location(bucket: IBucket, folder: string, isWritable: boolean): Grant {
    return this.#objects(bucket, `${folder}*`, isWritable ? CHANGE : GET).combine(
      allow(this.#grantee, ['s3:ListBucket'], bucket.bucketArn),
    );
  }

  #objects(bucket: IBucket, pattern: string, actions: string[]): Grant {
    // A multipart upload decrypts too.
    const keyActions = ['kms:Decrypt', ...(actions.includes('s3:PutObject') ? ['kms:GenerateDataKey'] : [])];
    bucket.encryptionKey?.grant(this.#grantee, ...keyActions);
    // The bucket's policy names the grantee only if that lives in another account.
    return Grant.addToPrincipalOrResource({
      grantee: this.#grantee,
      actions,
      resourceArns: [bucket.arnForObjects(pattern)],
      resource: bucket,
    });
  }
}
