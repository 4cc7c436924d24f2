// A connection over HTTP, on which USE, temporary names and a transaction last from one call to the next.
import type { HttpFormat } from '../lib/formats/output/media-types.ts';
import type { ConnectionInfo } from '../lib/lake/connections/lake-connections.ts';
import type { TransactionStatus } from '../lib/sql/connection/connection-state.ts';
import { aborted, RequestError } from './errors.ts';
import {
  type FirstAnswer,
  firstAnswer,
  followJob,
  type Reader,
  SqlCalls,
  statementRequest,
  type StatementRequestOptions,
} from './statements.ts';
import { type ApiRequest, backoffMs, isPassing, pause, type Transport } from './transport.ts';

const CANCEL_AGAIN_MS = 500;
const MAX_TRANSACTION_ATTEMPTS = 10;
/** This finds every statement that ends a transaction, and a few texts that only look like one. */
const MAY_END_TRANSACTION = /(^|[;\r\n]|\*\/)\s*(commit|end|rollback|abort)\b/i;
const ROLLS_BACK = /^\s*(rollback|abort)\b/i;

export type ClientTransaction = Pick<SqlCalls, 'sql' | 'sqlAs' | 'stream'>;

/** Calls on one connection run one after the other, in the order in which they were made. */
export class ClientConnection extends SqlCalls {
  readonly #id: string;
  #info: ConnectionInfo;
  #turn: Promise<unknown> = Promise.resolve();
  /** Why it takes no more calls. */
  #ended: string | undefined;
  /** A statement of the open transaction failed before it reached the lake, which would commit without it. */
  #hasFailed = false;

  constructor(transport: Transport, { id, ...info }: ConnectionInfo & { id: string }) {
    super(transport);
    this.#id = id;
    this.#info = info;
  }

  get status(): TransactionStatus {
    return this.#hasFailed ? 'failed' : this.#info.status;
  }

  get schema(): string {
    return this.#info.schema;
  }

  /**
   * Runs `work` between BEGIN and COMMIT, and again after a conflict, so it must do nothing else that cannot be
   * repeated. If it throws, the transaction is rolled back.
   */
  async transaction<T>(work: (calls: ClientTransaction) => Promise<T>): Promise<T> {
    if (this.status !== 'idle')
      throw new RequestError('invalid_argument', 'This connection is in a transaction already.');
    for (let attempt = 1; ; attempt++) {
      await this.sql('BEGIN');
      try {
        const result = await work(this);
        await this.sql('COMMIT');
        return result;
      } catch (error) {
        await this.sql('ROLLBACK').catch(() => undefined);
        const isConflict = error instanceof RequestError && error.code === 'serialization_failure';
        if (!isConflict || attempt === MAX_TRANSACTION_ATTEMPTS) throw error;
      }
      await pause(backoffMs(attempt));
    }
  }

  /** Waits for the calls that were made, rolls back any open transaction, and drops the temporary names. */
  close(): Promise<void> {
    return this.#inTurn(async () => {
      this.#ended = 'The connection is closed.';
      await this.#post('close').catch((error: RequestError) => {
        // Under grantRead a caller cannot close its connection, which then expires.
        if (error.code !== 'connection_not_found' && error.code !== 'access_denied') throw error;
      });
    });
  }

  protected run<T>(
    format: HttpFormat,
    sql: string,
    options: StatementRequestOptions,
    read: Reader<T>,
  ): Promise<T> {
    return this.#inTurn(async () => {
      if (this.#ended) throw new RequestError('connection_not_found', this.#ended);
      if (this.#hasFailed && !ROLLS_BACK.test(sql))
        throw new RequestError(
          'transaction_failed',
          'A statement of this transaction failed. Send ROLLBACK.',
        );
      let request: ApiRequest;
      try {
        if (options.signal?.aborted) throw aborted(options.signal, false);
        request = statementRequest(format, sql, options, this.#id);
      } catch (error) {
        this.#hasFailed ||= this.status === 'open';
        throw error;
      }
      const answer = await this.#cancellable(this.#send(request, sql, read), options.signal);
      return 'job' in answer ? followJob(this.transport, answer.job, request, options, read) : answer.value;
    });
  }

  /**
   * A failure changes a connection, so only a request that did not run, or got no answer, is sent again. Its
   * idempotency key then gets the first one's answer.
   */
  async #send<T>(request: ApiRequest, sql: string, read: Reader<T>): Promise<FirstAnswer<T>> {
    const mayCommit = this.status !== 'idle' && MAY_END_TRANSACTION.test(sql);
    const isTurnedAway = ({ code, status }: RequestError): boolean =>
      code === 'connection_busy' || status === 429;
    let [isReported, mayHaveRun] = [false, false];
    const onAnswer = ({ headers }: Response): void => {
      const status = headers.get('silt-transaction') as TransactionStatus | null;
      isReported = status !== null;
      if (status) this.#info = { status, schema: decodeURIComponent(headers.get('silt-schema') ?? '') };
      if (status === 'idle') this.#hasFailed = false;
    };
    const mayRepeat = (error: RequestError): boolean => {
      if (isTurnedAway(error)) return true;
      mayHaveRun ||= isPassing(error);
      return error.code === 'unreachable' && isPassing(error);
    };
    try {
      return await this.transport.send({ ...request, onAnswer, mayRepeat }, firstAnswer(read));
    } catch (cause) {
      const { code, message, status = 500 } = cause as RequestError;
      if (!isReported) {
        this.#hasFailed ||= this.status === 'open';
        // The request may still arrive, and would then run in whatever transaction came next, or in none.
        if (mayHaveRun || status >= 500)
          this.#ended =
            'A call on this connection broke off, so it takes no more. Close it, and open another.';
      }
      if (!mayCommit || code !== 'unreachable' || status === 429) throw cause;
      const advice = "The table's history shows whether the transaction was committed.";
      throw new RequestError('commit_unknown', `${message} ${advice}`, { cause });
    }
  }

  /** A cancel can overtake the request that it is meant for, so it is sent until that request has ended. */
  async #cancellable<T>(running: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
    const settled = new AbortController();
    let cancelling: Promise<void> | undefined;
    const cancel = async (): Promise<void> => {
      while (!settled.signal.aborted) {
        await this.#post('cancel').catch(() => undefined);
        await pause(CANCEL_AGAIN_MS, settled.signal);
      }
    };
    signal?.addEventListener('abort', () => void (cancelling = cancel()), { signal: settled.signal });
    try {
      return await running;
    } finally {
      settled.abort();
      await cancelling;
    }
  }

  async #post(action: 'cancel' | 'close'): Promise<void> {
    await this.transport.json({ method: 'POST', path: `/v1/connections/${this.#id}/${action}` });
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#turn.then(work);
    this.#turn = result.catch(() => undefined);
    return result;
  }
}
