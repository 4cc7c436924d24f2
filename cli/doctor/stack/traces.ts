// What a run leaves in a deployed lake outside its tables: landing versions, results, claims and Glue entries.
import { DeleteItemCommand, DynamoDBClient, paginateQuery } from '@aws-sdk/client-dynamodb';
import {
  DeleteDatabaseCommand,
  DeleteTableCommand,
  GetTableCommand,
  GlueClient,
  paginateGetDatabases,
} from '@aws-sdk/client-glue';
import { DeleteObjectCommand, ListObjectVersionsCommand, S3Client } from '@aws-sdk/client-s3';
import { present, toArray } from '../../../lib/base/collections.ts';
import { inParallel } from '../../../lib/base/concurrency.ts';
import { ignoring } from '../../../lib/base/errors.ts';
import { hasErrorName } from '../../../lib/storage/s3/aws-failure.ts';
import type { DeployedLocation } from '../../../lib/storage/s3/aws-stack.ts';
import { clientSettings, s3Settings } from '../../../lib/storage/s3/aws-storage.ts';
import type { Check } from '../checkup.ts';
import type { Eraser, StackTraces } from '../cleanup.ts';
import { TABLE, type Trial } from '../trial.ts';

/** AWS refuses a request from a clock that is further off. */
const MAX_CLOCK_SKEW_MS = 15 * 60_000;
/** A result names its columns within this many bytes. */
const HEADER_BYTES = 512;

/** Whether Glue had the thing that a request named. */
function existed(request: Promise<unknown>): Promise<boolean> {
  return request.then(
    () => true,
    (error: unknown) => (hasErrorName(error, 'EntityNotFoundException') ? false : Promise.reject(error)),
  );
}

export class Traces implements StackTraces {
  readonly settleMs = 3000;
  readonly #location: DeployedLocation;
  readonly #trial: Trial;
  readonly #s3 = new S3Client(s3Settings());
  readonly #glue = new GlueClient(clientSettings());
  readonly #dynamo = new DynamoDBClient(clientSettings());

  constructor(location: DeployedLocation, trial: Trial) {
    this.#location = location;
    this.#trial = trial;
  }

  /** Tries each kind of deletion on something that does not exist, so that nothing is made that could not be removed. */
  permissionCheck(): Check {
    const { schema, parts } = this.#trial;
    return {
      name: 'permissions',
      remedy:
        'Run it as an administrator, or with the permissions that docs/doctor.md lists. It writes nothing that it could not delete.',
      run: async () => {
        await parts.stores.tables.delete([`${schema}/absent`]);
        const { results } = present(parts.stores.signer);
        await results.head(`${schema}/absent`);
        await results.delete([`${schema}/absent`]);
        await this.#deleteVersion(`${schema}/absent`, 'null');
        await this.#deleteClaim(schema, 'absent');
        await this.schemas();
        for (const erase of [this.landing, this.#claims, this.#glueEntries]) await erase(schema);
        return 'You may delete all that this run will make.';
      },
    };
  }

  readonly landing: Eraser = async (schema) => {
    const { Versions = [], DeleteMarkers = [] } = await this.#s3.send(
      new ListObjectVersionsCommand({ Bucket: this.#location.landingBucket, Prefix: `${schema}.${TABLE}/` }),
    );
    const found = [...Versions, ...DeleteMarkers];
    await inParallel(found, ({ Key, VersionId }) => this.#deleteVersion(Key, VersionId));
    return found.length;
  };

  /** A result has a random name, which an interrupted request never tells. So the recent ones are searched for our column. */
  readonly #results: Eraser = async (schema) => {
    // The results of a run that was killed expire by themselves.
    if (schema !== this.#trial.schema) return 0;
    const { results } = present(this.#trial.parts.stores.signer);
    const recent = (await toArray(results.list(''))).filter(
      ({ key, size, modifiedMs }) =>
        size > 0 && !key.startsWith('copies/') && modifiedMs > this.#trial.startMs - MAX_CLOCK_SKEW_MS,
    );
    // Athena stores a second file beside each result.
    const ours = await inParallel(recent, async ({ key, size }) => {
      const header = await results
        .getRange(key, 0, Math.min(size, HEADER_BYTES))
        .catch(ignoring('not_found'));
      return header?.includes(this.#trial.resultColumn) ? [key, `${key}.metadata`] : [];
    });
    await results.delete(ours.flat());
    return ours.flat().length;
  };

  readonly #claims: Eraser = async (schema) => {
    const query = {
      TableName: this.#location.lockTable,
      KeyConditionExpression: 'tablePath = :path',
      ExpressionAttributeValues: { ':path': this.#tablePath(schema) },
      ConsistentRead: true,
    };
    const claims = (await toArray(paginateQuery({ client: this.#dynamo }, query))).flatMap(
      ({ Items = [] }) => Items,
    );
    await inParallel(claims, ({ fileName }) => this.#deleteClaim(schema, present(fileName?.S)));
    return claims.length;
  };

  readonly #glueEntries: Eraser = async (schema) => {
    const DatabaseName = this.#location.gluePrefix + schema;
    const hadTable = await existed(this.#glue.send(new DeleteTableCommand({ DatabaseName, Name: TABLE })));
    return (
      Number(hadTable) +
      Number(await existed(this.#glue.send(new DeleteDatabaseCommand({ Name: DatabaseName }))))
    );
  };

  readonly others = [this.#results, this.#claims, this.#glueEntries];

  async schemas(): Promise<string[]> {
    const { gluePrefix } = this.#location;
    return (await toArray(paginateGetDatabases({ client: this.#glue }, {})))
      .flatMap(({ DatabaseList = [] }) => DatabaseList)
      .flatMap(({ Name = '' }) => (Name.startsWith(gluePrefix) ? Name.slice(gluePrefix.length) : []));
  }

  hasGlueEntry(schema: string): Promise<boolean> {
    return existed(
      this.#glue.send(new GetTableCommand({ DatabaseName: this.#location.gluePrefix + schema, Name: TABLE })),
    );
  }

  async #deleteVersion(Key: string | undefined, VersionId: string | undefined): Promise<void> {
    await this.#s3.send(new DeleteObjectCommand({ Bucket: this.#location.landingBucket, Key, VersionId }));
  }

  async #deleteClaim(schema: string, fileName: string): Promise<void> {
    const Key = { tablePath: this.#tablePath(schema), fileName: { S: fileName } };
    await this.#dynamo.send(new DeleteItemCommand({ TableName: this.#location.lockTable, Key }));
  }

  #tablePath(schema: string): { S: string } {
    const { lockScheme, lakeBucket } = this.#location;
    return { S: `${lockScheme}://${lakeBucket}/tables/${schema}/${TABLE}` };
  }
}
