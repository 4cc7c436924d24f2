// Hands out connections: those that live in this process, and those that an HTTP client names by an id.
import type { Resolver } from '../../catalog/resolver.ts';
import type { ResultFormat } from '../../formats/output/result-file.ts';
import { ConnectionState, type TransactionStatus } from '../../sql/connection/connection-state.ts';
import type { JobState } from '../jobs/job-state.ts';
import type { LakeJobs } from '../jobs/lake-jobs.ts';
import type { CallOptions, FormattedResult } from '../results.ts';
import type { SqlOptions } from '../script.ts';
import { Connection } from './connection.ts';
import { StoredConnection } from './stored-connection.ts';

type Caller = Pick<CallOptions, 'userName'>;

export interface ConnectionInfo {
  status: TransactionStatus;
  schema: string;
}

interface StoredSqlOptions extends SqlOptions {
  /** After this long, statements that need nothing of the connection but its schema go on as a job. */
  patienceMs?: number;
  /** This is told how the request leaves the connection, also if it fails. */
  onEnd?(info: ConnectionInfo): void;
}

function infoOf({ status, schema }: ConnectionState): ConnectionInfo {
  return { status, schema };
}

export class LakeConnections {
  readonly #resolver: Resolver;
  readonly #jobs: LakeJobs;
  readonly #open = new Set<Connection>();

  readonly #owner: LakeConnections | undefined;

  /** A user's connections also end when those of the `owner` are closed. */
  constructor(resolver: Resolver, jobs: LakeJobs, owner?: LakeConnections) {
    this.#owner = owner;
    this.#resolver = resolver;
    this.#jobs = jobs;
  }

  connect(caller: Caller): Connection {
    const resolver = this.#resolver.forRequest(caller);
    const state = new ConnectionState(resolver, { id: resolver.services.runtime.uuid() });
    const lists = [this.#open, ...(this.#owner ? [this.#owner.#open] : [])];
    const connection: Connection = new Connection(resolver, state, () => {
      for (const open of lists) open.delete(connection);
    });
    for (const open of lists) open.add(connection);
    return connection;
  }

  /** Closes the connections of this process. Stored ones outlast it. */
  async closeAll(): Promise<void> {
    await Promise.all([...this.#open].map((connection) => connection.close()));
  }

  /** Opens a stored connection, which only this caller can use. */
  async create(caller: Caller): Promise<ConnectionInfo & { id: string }> {
    const id = this.#resolver.services.runtime.uuid();
    return { id, ...infoOf(await this.#stored(id, caller).create()) };
  }

  async get(id: string, caller: Caller): Promise<ConnectionInfo> {
    return infoOf(await this.#stored(id, caller).read());
  }

  cancel(id: string, caller: Caller): Promise<void> {
    return this.#stored(id, caller).cancel();
  }

  close(id: string, caller: Caller): Promise<void> {
    return this.#stored(id, caller).close();
  }

  sql(
    id: string,
    format: ResultFormat,
    sql: string,
    { patienceMs, onEnd, ...options }: StoredSqlOptions,
  ): Promise<{ rows: FormattedResult } | { job: JobState }> {
    const resolver = this.#resolver.forRequest(options);
    return this.#stored(id, options).use(async (state, cancelled) => {
      const connection = new Connection(resolver, state);
      try {
        if (patienceMs !== undefined && !options.engine && (await connection.needsOnlySchema(sql, options)))
          return await this.#jobs.sql(format, sql, {
            ...options,
            patienceMs,
            schema: state.schema,
            cancelled,
          });
        const signal = AbortSignal.any([cancelled, ...(options.signal ? [options.signal] : [])]);
        return { rows: await connection.sqlAs(format, sql, { ...options, signal }) };
      } finally {
        onEnd?.(infoOf(state));
      }
    });
  }

  /** Runs work that takes nothing from a connection but a signal, which its `cancel` or `close` sets off from any process. */
  hold<T>(id: string, caller: Caller, work: (cancelled: AbortSignal) => Promise<T>): Promise<T> {
    return this.#stored(id, caller).use((_, cancelled) => work(cancelled));
  }

  #stored(id: string, caller: Caller): StoredConnection {
    return new StoredConnection(this.#resolver.forRequest(caller), id);
  }
}
