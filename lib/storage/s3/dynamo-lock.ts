import {
  type AttributeValue,
  type ConditionalCheckFailedException,
  type DynamoDBClient,
  PutItemCommand,
  QueryCommand,
} from '@aws-sdk/client-dynamodb';
import type { Runtime } from '../../base/runtime.ts';
import { awsFailure, hasErrorName } from './aws-failure.ts';
import type { Claim, CommitLock } from '../commit-lock.ts';

const KEEP_COMPLETE_SECONDS = 24 * 60 * 60;

type Item = Record<string, AttributeValue>;

function claimOf({ fileName, tempPath, complete }: Item): Claim {
  return { fileName: fileName?.S ?? '', tempPath: tempPath?.S ?? '', isComplete: complete?.S === 'true' };
}

/** The table that Spark's S3DynamoDBLogStore uses, so that both can write to one Delta table. */
export class DynamoLock implements CommitLock {
  readonly #client: DynamoDBClient;
  readonly #tableName: string;
  readonly #scheme: string;
  readonly #runtime: Runtime;

  /** Spark keys its claims by the path as it was spelled, so `scheme` must be the one that Spark uses. */
  constructor(client: DynamoDBClient, tableName: string, scheme: string, runtime: Runtime) {
    this.#client = client;
    this.#tableName = tableName;
    this.#scheme = scheme;
    this.#runtime = runtime;
  }

  async newest(table: string): Promise<Claim | undefined> {
    const command = new QueryCommand({
      TableName: this.#tableName,
      KeyConditionExpression: 'tablePath = :path',
      ExpressionAttributeValues: { ':path': { S: this.#tablePath(table) } },
      ConsistentRead: true,
      ScanIndexForward: false,
      Limit: 1,
    });
    const { Items: [item] = [] } = await this.#client.send(command).catch(this.#fail);
    return item && claimOf(item);
  }

  async claim(table: string, claim: Claim): Promise<Claim> {
    const command = new PutItemCommand({
      TableName: this.#tableName,
      Item: this.#item(table, claim),
      ConditionExpression: 'attribute_not_exists(fileName)',
      ReturnValuesOnConditionCheckFailure: 'ALL_OLD',
    });
    try {
      await this.#client.send(command);
      return claim;
    } catch (error) {
      const standing = hasErrorName(error, 'ConditionalCheckFailedException')
        ? (error as ConditionalCheckFailedException).Item
        : undefined;
      return standing ? claimOf(standing) : this.#fail(error);
    }
  }

  async complete(table: string, claim: Claim): Promise<void> {
    const expireTime = { N: String(Math.floor(this.#runtime.now() / 1000) + KEEP_COMPLETE_SECONDS) };
    const item = { ...this.#item(table, { ...claim, isComplete: true }), expireTime };
    await this.#client.send(new PutItemCommand({ TableName: this.#tableName, Item: item })).catch(this.#fail);
  }

  describe(table: string): string {
    return `the items with tablePath ${this.#tablePath(table)} in the DynamoDB table ${this.#tableName}`;
  }

  #tablePath(table: string): string {
    return table.replace(/^s3:/, `${this.#scheme}:`).replace(/\/$/, '');
  }

  #item(table: string, { fileName, tempPath, isComplete }: Claim): Item {
    return {
      tablePath: { S: this.#tablePath(table) },
      fileName: { S: fileName },
      tempPath: { S: tempPath },
      complete: { S: String(isComplete) },
    };
  }

  readonly #fail = (error: unknown): never => {
    throw awsFailure(`the lock table ${this.#tableName}`, error);
  };
}
