// The library's connection: calls that share a schema, temporary names and a transaction.
import pLimit from 'p-limit';
import { SiltError } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { Row } from '../../engine/values.ts';
import type { ResultFormat } from '../../formats/output/result-file.ts';
import { readRows } from '../../formats/output/result.ts';
import { ranHere } from '../../jobs/job.ts';
import type { ConnectionState, TransactionStatus } from '../../sql/connection/connection-state.ts';
import { runScript } from '../../sql/connection/run-script.ts';
import { repeatTransaction } from '../../sql/connection/transaction.ts';
import { isConnectionStatement } from '../../sql/parse/connection.ts';
import { parseScript, type Sink, type WithStats } from '../../sql/run.ts';
import { fileSink, type FormattedResult, limited, type Result } from '../results.ts';
import { admitScript, type SqlOptions } from '../script.ts';

/** These are the calls that can be made in a transaction. */
export type TransactionCalls = Pick<Connection, 'sql' | 'sqlAs'>;

/** Calls on one connection run one after the other, in the order in which they were made. */
export class Connection {
  readonly #resolver: Resolver;
  readonly #state: ConnectionState;
  readonly #onClose: (() => void) | undefined;
  readonly #inTurn = pLimit(1);
  #running: AbortController | undefined;
  #isClosed = false;

  constructor(resolver: Resolver, state: ConnectionState, onClose?: () => void) {
    this.#resolver = resolver;
    this.#state = state;
    this.#onClose = onClose;
  }

  get status(): TransactionStatus {
    return this.#state.status;
  }

  /** A table name without a schema is looked for here, as USE has set it. */
  get schema(): string {
    return this.#state.schema;
  }

  /** Runs one or more statements, and returns the last result. */
  sql<R = Row>(sql: string, options: SqlOptions = {}): Promise<Result<R>> {
    return this.run(sql, options, readRows) as Promise<Result<R>>;
  }

  /** Gives the same rows as bytes in a format, for results that are too large to hold. */
  sqlAs(format: ResultFormat, sql: string, options: SqlOptions = {}): Promise<FormattedResult> {
    return this.run(sql, options, fileSink(this.#resolver.services.engine, format));
  }

  /** @internal Hands the last result to `sink`, for a server that encodes rows in its own way. */
  run<T>(sql: string, options: SqlOptions, sink: Sink<T>): Promise<WithStats<T>> {
    return this.#inTurn(async () => {
      if (this.#isClosed) throw new SiltError('invalid_argument', 'The connection is closed.');
      const [resolver, connection] = [this.#resolver, this.#state];
      this.#running = new AbortController();
      const signal = AbortSignal.any([this.#running.signal, ...(options.signal ? [options.signal] : [])]);
      try {
        const { statements, request } = await admitScript(resolver, sql, options, connection);
        const own = {
          ...options,
          userName: options.userName ?? resolver.userName,
          signal,
          request,
          connection,
        };
        return ranHere(await runScript(resolver, statements, own, limited(sink, options.limit)));
      } catch (error) {
        // A COMMIT must not go through without a statement that could not even be parsed.
        await connection.fail(resolver, error);
        throw error;
      }
    });
  }

  /**
   * Runs `work` between BEGIN and COMMIT, and again after a conflict, so it must do nothing else that cannot be
   * repeated. If it throws, the transaction is rolled back.
   */
  transaction<T>(work: (calls: TransactionCalls) => Promise<T>): Promise<T> {
    const [resolver, state] = [this.#resolver, this.#state];
    return repeatTransaction(resolver.services, undefined, async (attempts) => {
      await this.#inTurn(async () => {
        state.assertNotFailed();
        state.begin(resolver.services.runtime.now(), false, attempts);
      });
      try {
        const result = await work(this);
        await this.sql('COMMIT');
        return result;
      } finally {
        await this.#inTurn(() => state.rollback(resolver));
      }
    });
  }

  /** @internal Tells whether these statements would do the same in a job that starts in this schema. */
  async needsOnlySchema(sql: string, { params, idempotencyKey: key }: SqlOptions = {}): Promise<boolean> {
    const state = this.#state;
    const isRepeat = key !== undefined && state.progressOf(this.#resolver.ownKey(key)) !== undefined;
    if (state.status !== 'idle' || state.temporaries.all.length > 0 || isRepeat) return false;
    const statements = await parseScript(this.#resolver, sql, params);
    return !statements.some(({ statement }) => isConnectionStatement(statement));
  }

  /** Stops the statement that is running, which then fails with `cancelled`. */
  cancel(): void {
    this.#running?.abort();
  }

  /** Waits for the calls that were made, rolls back any open transaction, and drops the temporary names. */
  close(): Promise<void> {
    return this.#inTurn(async () => {
      this.#isClosed = true;
      await this.#state.close(this.#resolver);
      this.#onClose?.();
    });
  }
}
