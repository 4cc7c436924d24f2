// Starts, follows and stops one query in Athena. Only a query for Athena loads this file, and with it the SDK.
import {
  AthenaClient,
  GetQueryExecutionCommand,
  GetQueryResultsCommand,
  type QueryExecution,
  StartQueryExecutionCommand,
  StopQueryExecutionCommand,
} from '@aws-sdk/client-athena';
import { present } from '../../base/collections.ts';
import { messageOf, SiltError } from '../../base/errors.ts';
import { awsFailure, hasErrorName } from '../../storage/s3/aws-failure.ts';
import { clientSettings } from '../../storage/s3/aws-storage.ts';
import type { AthenaColumn } from './rows.ts';

/** Athena's other categories are its own faults, and those of unknown cause. */
const USER_ERROR = 2;

export interface AthenaRequest {
  sql: string;
  parameters: string[];
  workGroup: string;
  /** A table's name with no database is looked for in this one. */
  database: string;
  /** Athena answers a second start with the same token with the first execution. */
  token: string;
}

export interface AthenaResult {
  /** This is the URL of a CSV file. */
  location: string;
  columns: AthenaColumn[];
  bytesScanned: number;
}

function requestFailure(cause: unknown): never {
  // Athena parses a query before it starts one.
  if (hasErrorName(cause, 'InvalidRequestException'))
    throw new SiltError('invalid_sql', `Athena: ${messageOf(cause)}`, { cause });
  if (hasErrorName(cause, 'AccessDeniedException'))
    throw new SiltError('access_denied', `Athena takes the lake's grantAthena. ${messageOf(cause)}`, {
      cause,
    });
  throw awsFailure('Athena', cause);
}

function queryFailure({ QueryExecutionId: id, Status: status }: QueryExecution): SiltError {
  if (status?.State === 'CANCELLED') return new SiltError('cancelled', `Athena's query ${id} was cancelled.`);
  const { ErrorCategory: category, Retryable: isPassing, ErrorMessage: message } = status?.AthenaError ?? {};
  return new SiltError(
    isPassing && category !== USER_ERROR ? 'engine_failed' : 'query_failed',
    `Athena's query ${id} failed: ${message || status?.StateChangeReason}`,
  );
}

export class AthenaExecution {
  readonly #client: AthenaClient;
  readonly #id: { QueryExecutionId: string };

  private constructor(client: AthenaClient, id: string) {
    this.#client = client;
    this.#id = { QueryExecutionId: id };
  }

  static async start({
    sql,
    parameters,
    workGroup,
    database,
    token,
  }: AthenaRequest): Promise<AthenaExecution> {
    const client = new AthenaClient(clientSettings());
    const { QueryExecutionId: id } = await client
      .send(
        new StartQueryExecutionCommand({
          QueryString: sql,
          ExecutionParameters: parameters.length > 0 ? parameters : undefined,
          WorkGroup: workGroup,
          QueryExecutionContext: { Catalog: 'AwsDataCatalog', Database: database },
          ClientRequestToken: token,
        }),
      )
      .catch(requestFailure);
    return new AthenaExecution(client, present(id));
  }

  /** Gives undefined while the query waits or runs, and throws once it has failed. */
  async result(): Promise<AthenaResult | undefined> {
    const answer = await this.#client.send(new GetQueryExecutionCommand(this.#id)).catch(requestFailure);
    const execution = present(answer.QueryExecution);
    const state = execution.Status?.State;
    if (state === 'QUEUED' || state === 'RUNNING') return undefined;
    if (state !== 'SUCCEEDED') throw queryFailure(execution);
    const { ResultSet: firstRows } = await this.#client
      .send(new GetQueryResultsCommand({ ...this.#id, MaxResults: 1 }))
      .catch(requestFailure);
    return {
      location: present(execution.ResultConfiguration?.OutputLocation),
      columns: present(firstRows?.ResultSetMetadata?.ColumnInfo).map((column) => ({
        name: present(column.Name),
        type: present(column.Type),
        precision: column.Precision ?? 0,
        scale: column.Scale ?? 0,
      })),
      bytesScanned: execution.Statistics?.DataScannedInBytes ?? 0,
    };
  }

  async stop(): Promise<void> {
    await this.#client.send(new StopQueryExecutionCommand(this.#id)).catch(requestFailure);
  }
}
