// Answers the messages of a client that has signed in: simple queries, and Parse, Bind, Describe, Execute and Sync.
import { hasCode } from '../../lib/base/errors.ts';
import { MIB } from '../../lib/base/limits.ts';
import { type Channel, Disconnected } from './channel.ts';
import { PgError, protocolViolation, toPgError } from './errors.ts';
import type { Executor } from './executor.ts';
import { lex, statementsIn } from './lexer.ts';
import { type Fields, int16, int32, isBinaryAt, message, report, rowDescription } from './messages.ts';
import { type Outcome, type Portal, release } from './portals.ts';
import { parsePgStatement, type PgStatement } from './statements.ts';
import { copyOut } from './values/copy.ts';
import { parameterOids } from './values/parameters.ts';
import type { Rows } from './values/rows.ts';
import { isNumberOid, oidOf } from './values/types.ts';

const MAX_MESSAGE_BYTES = 16 * MIB;
const MAX_SQL_LENGTH = MIB;
const TEXT_OID = oidOf({ scalar: 'text', isArray: false });

function givesRows(statement: PgStatement): boolean {
  if (statement.kind === 'write') return statement.answersWithRows;
  return ['read', 'catalog', 'show', 'fetch'].includes(statement.kind);
}

function parseAll(sql: string): PgStatement[] {
  if (sql.length > MAX_SQL_LENGTH)
    throw new PgError(
      '54000',
      'The SQL text is over the limit of 1 MiB. Load many rows from a file instead.',
    );
  const texts = statementsIn(sql);
  return (texts.length > 0 ? texts : [lex('')]).map(parsePgStatement);
}

function formatsIn(fields: Fields): number[] {
  const formats = fields.list(() => fields.int16());
  if (formats.some((format) => format !== 0 && format !== 1))
    throw protocolViolation('A format must be 0 or 1.');
  return formats;
}

export class Conversation {
  readonly #channel: Channel;
  readonly #executor: Executor;
  readonly #onError: (error: unknown) => void;
  #running: AbortController | undefined;
  /** After an error in an extended query, all is skipped until the next Sync. */
  #isSkipping = false;

  constructor(channel: Channel, executor: Executor, onError: (error: unknown) => void) {
    this.#channel = channel;
    this.#executor = executor;
    this.#onError = onError;
  }

  cancel(why = 'The statement was cancelled.'): void {
    this.#running?.abort(new PgError('57014', why));
  }

  /** Returns when the client says goodbye. It throws what should end the connection. */
  async serve(): Promise<void> {
    await this.#ready();
    for (;;) {
      const { type, fields } = await this.#nextMessage();
      if (type === 'X') return;
      if (!'QPBDECHSdcf'.includes(type))
        throw protocolViolation(`There is no message of the type ${JSON.stringify(type)}.`);
      if (type === 'S') this.#isSkipping = false;
      if (this.#isSkipping) continue;
      try {
        await this.#answer(type, fields);
      } catch (error) {
        if (error instanceof Disconnected || hasCode(error, 'unauthorized', 'connection_not_found'))
          throw error;
        this.#executor.transaction.fail();
        this.#channel.put(report('ERROR', toPgError(error, this.#onError)));
        this.#isSkipping = type !== 'Q';
        // A client may wait for an answer before it sends its Sync.
        if (this.#isSkipping) await this.#channel.flush();
      }
      await (type === 'Q' || type === 'S' ? this.#ready() : this.#channel.flushIfFull());
    }
  }

  #nextMessage(): ReturnType<Channel['readMessage']> {
    const { transaction, settings } = this.#executor;
    const idleMs =
      transaction.status === 'I' ? 0 : settings.durationMs('idle_in_transaction_session_timeout');
    const end = (): void =>
      this.#channel.close(report('FATAL', new PgError('25P03', 'The transaction was idle for too long.')));
    const timer = idleMs > 0 ? setTimeout(end, idleMs) : undefined;
    return this.#channel.readMessage(MAX_MESSAGE_BYTES).finally(() => clearTimeout(timer));
  }

  async #ready(): Promise<void> {
    const { transaction, settings, portals } = this.#executor;
    if (transaction.status === 'I') await portals.closeUnheld();
    portals.endExchange();
    const changes = settings.unreported().map(([name, value]) => message('S', name, value));
    this.#channel.put(...changes, message('Z', Buffer.from(transaction.status)));
    await this.#channel.flush();
  }

  async #answer(type: string, fields: Fields): Promise<void> {
    if (type === 'Q') for (const statement of parseAll(fields.text())) await this.#simple(statement);
    else if (type === 'P') this.#parse(fields);
    else if (type === 'B') await this.#bind(fields);
    else if (type === 'D')
      await (fields.letter() === 'S'
        ? this.#describeStatement(fields.text())
        : this.#describePortal(fields.text()));
    else if (type === 'E') await this.#execute(fields.text(), fields.int32());
    else if (type === 'H') await this.#channel.flush();
    else if (type === 'C') {
      if (fields.letter() === 'S') this.#executor.prepared.close(fields.text());
      else await this.#executor.portals.close(fields.text());
      this.#channel.put(message('3'));
    }
  }

  /** Lets a cancel or the statement timeout stop `work`. A write goes on when its client has gone, and a read does not. */
  async #stoppable<T>({ kind }: PgStatement, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const { signal } = (this.#running = new AbortController());
    const timeoutMs = this.#executor.settings.durationMs('statement_timeout');
    const timer =
      timeoutMs > 0
        ? setTimeout(() => this.cancel('The statement ran past statement_timeout.'), timeoutMs)
        : undefined;
    const onClose = (): void => this.cancel();
    if (kind !== 'write') this.#channel.closed.addEventListener('abort', onClose);
    try {
      return await work(signal);
    } catch (error) {
      throw signal.aborted && hasCode(error, 'cancelled') ? signal.reason : error;
    } finally {
      clearTimeout(timer);
      this.#channel.closed.removeEventListener('abort', onClose);
      this.#running = undefined;
    }
  }

  #simple(statement: PgStatement): Promise<void> {
    const portal: Portal = { statement, values: [], formats: [] };
    return this.#stoppable(statement, async (signal) => {
      const outcome = await this.#executor.outcomeOf(portal, signal);
      const formats = outcome.fetch?.formats ?? [];
      if (outcome.rows && !outcome.copy) this.#channel.put(rowDescription(outcome.rows.columns, formats));
      await this.#send(outcome, formats, Infinity, signal);
    }).finally(() => release(portal));
  }

  #parse(fields: Fields): void {
    const [name, sql, named] = [fields.text(), fields.text(), fields.list(() => fields.int32())];
    const [statement, ...more] = parseAll(sql);
    if (!statement || more.length > 0)
      throw new PgError('42601', 'A prepared statement can hold only one statement.');
    const text = 'query' in statement ? statement.query.text : 'text' in statement ? statement.text : lex('');
    const oids = parameterOids(text, named);
    this.#executor.prepared.add(name, { statement, oids, bytes: name.length + sql.length + 8 * oids.length });
    this.#channel.put(message('1'));
  }

  async #bind(fields: Fields): Promise<void> {
    const [name, prepared] = [fields.text(), this.#executor.prepared.get(fields.text())];
    const [valueFormats, given, formats] = [
      formatsIn(fields),
      fields.list(() => fields.sized()),
      formatsIn(fields),
    ];
    const { statement, oids } = prepared;
    if (given.length !== oids.length || (valueFormats.length > 1 && valueFormats.length !== oids.length))
      throw protocolViolation(
        `The statement has ${oids.length} parameters, and ${given.length} values came.`,
      );
    const values = given.map((bytes, index) => ({
      oid: oids[index] ?? 0,
      bytes,
      isBinary: isBinaryAt(valueFormats, index),
    }));
    await this.#executor.portals.add(name, { statement, values, formats, prepared });
    this.#channel.put(message('2'));
  }

  async #describeStatement(name: string): Promise<void> {
    const prepared = this.#executor.prepared.get(name);
    const { columns, oids } = await this.#stoppable(prepared.statement, (signal) =>
      this.#executor.describe(prepared, signal),
    );
    prepared.oids = oids.map((oid) => oid || TEXT_OID);
    prepared.described = columns ?? null;
    this.#channel.put(
      message('t', int16(oids.length), ...prepared.oids.map(int32)),
      columns ? rowDescription(columns) : message('n'),
    );
  }

  /** Running a portal is the cheapest way to learn its columns, since an Execute nearly always follows. */
  async #describePortal(name: string): Promise<void> {
    const portal = this.#executor.portals.get(name);
    const { statement, prepared, formats } = portal;
    if (givesRows(statement) && !portal.outcome) {
      await this.#stoppable(statement, (signal) => this.#executor.outcomeOf(portal, signal));
      portal.isFresh = true;
    }
    const columns = givesRows(statement) ? portal.outcome?.rows?.columns : undefined;
    if (prepared) prepared.described = columns ?? null;
    this.#channel.put(columns ? rowDescription(columns, formats) : message('n'));
  }

  #execute(name: string, maxRows: number): Promise<void> {
    const portal = this.#executor.portals.get(name);
    return this.#stoppable(portal.statement, async (signal) => {
      const outcome = await this.#executor.outcomeOf(portal, signal);
      const { rows, copy } = outcome;
      if (rows && !copy) await this.#keepToDescription(portal, rows);
      await this.#send(outcome, portal.formats, maxRows > 0 ? maxRows : Infinity, signal);
    });
  }

  /** Sees to it that the client is sent no rows but those that it expects. */
  async #keepToDescription({ prepared, statement, values }: Portal, rows: Rows): Promise<void> {
    const described = prepared?.described;
    if (described === undefined) return;
    if (described === null && statement.kind === 'write') {
      // What such a statement answers, a new token perhaps, is not known until it has run.
      for (const record of await rows.records())
        this.#channel.put(report('NOTICE', new PgError('00000', JSON.stringify(record))));
      return;
    }
    // With a null in place of a value, an expression may have been described as a neighbouring type. Text suits any.
    const fits = (oid: number, index: number): boolean => {
      const actual = rows.columns[index]?.oid;
      return oid === actual || (values.length > 0 && (oid === TEXT_OID || [oid, actual].every(isNumberOid)));
    };
    if (described?.length !== rows.columns.length || !described.every(({ oid }, index) => fits(oid, index)))
      // Drivers know these words, and prepare the statement again.
      throw new PgError('0A000', 'cached plan must not change result type', 'RevalidateCachedQuery');
    rows.columns = described;
  }

  async #send(
    outcome: Outcome,
    formats: readonly number[],
    maxRows: number,
    signal: AbortSignal,
  ): Promise<void> {
    const [channel, { tag, isCounted, rows, fetch, copy, warning }] = [this.#channel, outcome];
    let sent = 0;
    const put = async ({ messages, count }: { messages: Buffer; count: number }): Promise<void> => {
      // A write has gone through, so it must not seem to have been cancelled.
      if (isCounted) signal.throwIfAborted();
      channel.put(messages);
      sent += count;
      if (fetch) fetch.left -= count;
      await channel.flushIfFull();
    };
    if (warning) channel.put(report('WARNING', warning));
    if (rows && copy) for await (const batch of copyOut(rows, copy)) await put(batch);
    else if (rows) {
      for (
        let batch;
        (batch = await rows.take(Math.min(maxRows - sent, fetch?.left ?? Infinity), formats)).count > 0;
      )
        await put(batch);
      if (sent === maxRows) return channel.put(message('s'));
    }
    channel.put(tag === '' ? message('I') : message('C', isCounted ? `${tag} ${sent}` : tag));
  }
}
