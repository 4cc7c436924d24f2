// The client of a lake's HTTP API.
import type { HttpFormat } from '../lib/formats/output/media-types.ts';
import type { Row } from '../lib/engine/values.ts';
import { ClientConnection, type ClientTransaction } from './connection.ts';
import { aborted, type RequestError } from './errors.ts';
import {
  cancelJob,
  type FirstAnswer,
  firstAnswer,
  followJob,
  type Reader,
  readRowSet,
  SqlCalls,
  statementRequest,
  type StatementRequestOptions,
} from './statements.ts';
import { type Abortable, ClientTable } from './table.ts';
import { type ApiRequest, type ClientOptions, isPassing, Transport } from './transport.ts';

export class LakeClient extends SqlCalls {
  /** `name` is `table` or `schema.table`. */
  table(name: string): ClientTable {
    return new ClientTable(this.transport, name);
  }

  /** Lists the tables and views whose name, columns or comments hold `search`. */
  async tables(search?: string, { signal }: Abortable = {}): Promise<Row[]> {
    const request = { method: 'GET', path: '/v1/tables', query: { q: search }, signal } as const;
    return (await this.transport.send(request, readRowSet<Row>)).rows;
  }

  /** Calls any GET route, such as `/v1/status`. Read the response's body, or cancel it. */
  get(path: string, options: Pick<ApiRequest, 'query' | 'headers' | 'signal'> = {}): Promise<Response> {
    return this.transport.send({ ...options, method: 'GET', path }, (response) => response);
  }

  /** Opens a connection, on which USE, temporary names and a transaction last from one call to the next. */
  async connect({ signal }: Abortable = {}): Promise<ClientConnection> {
    const request = { method: 'POST', path: '/v1/connections', signal } as const;
    return new ClientConnection(this.transport, await this.transport.json(request));
  }

  /** Runs `work` in a transaction, and again after a conflict. If it throws, nothing is committed. */
  async transaction<T>(work: (calls: ClientTransaction) => Promise<T>): Promise<T> {
    const connection = await this.connect();
    // A connection that cannot be closed expires. That must not make a commit look like a failure.
    return connection.transaction(work).finally(() => connection.close().catch(() => undefined));
  }

  protected async run<T>(
    format: HttpFormat,
    sql: string,
    options: StatementRequestOptions,
    read: Reader<T>,
  ): Promise<T> {
    const { signal, readOnly } = options;
    const request = statementRequest(format, sql, options);
    const answer = await (signal && !readOnly
      ? this.#untilAborted(request, signal, read)
      : this.transport.send({ ...request, signal }, firstAnswer(read)));
    return 'job' in answer ? followJob(this.transport, answer.job, request, options, read) : answer.value;
  }

  /**
   * The lake goes on with a script whose caller hangs up. So the caller is let go at once, but the request is kept, to
   * cancel the job that it may become.
   */
  #untilAborted<T>(request: ApiRequest, signal: AbortSignal, read: Reader<T>): Promise<FirstAnswer<T>> {
    if (signal.aborted) return Promise.reject(aborted(signal, false));
    const hangUp = new AbortController();
    const mayRepeat = (error: RequestError): boolean => !signal.aborted && isPassing(error);
    let isWaiting = true;
    const onAnswer = ({ status }: Response): void => {
      isWaiting = status === 202;
      if (signal.aborted && !isWaiting) hangUp.abort();
    };
    return new Promise((resolve, reject) => {
      const onAbort = (): void => {
        if (!isWaiting) hangUp.abort();
        reject(this.transport.failure(signal.reason, { ...request, signal }));
      };
      signal.addEventListener('abort', onAbort);
      this.transport
        .send({ ...request, signal: hangUp.signal, mayRepeat, onAnswer }, firstAnswer(read))
        .finally(() => signal.removeEventListener('abort', onAbort))
        .then(async (answer) => {
          if (signal.aborted && 'job' in answer) await cancelJob(this.transport, answer.job);
          resolve(answer);
        })
        .catch(reject);
    });
  }
}

export function createClient(options: ClientOptions): LakeClient {
  return new LakeClient(new Transport(options));
}
