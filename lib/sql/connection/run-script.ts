// Runs a script's statements in order. A transaction that lies wholly in the script is one step of it: it runs again
// after a conflict, and a job takes it over from its BEGIN.
import { present } from '../../base/collections.ts';
import { hasCode, SiltError } from '../../base/errors.ts';
import { sha256 } from '../../base/hash.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { Listing } from '../../formats/output/result.ts';
import { HANDED_OVER, type JobOptions, type OrHandedOver } from '../../jobs/job.ts';
import type { QueryOptions } from '../../query/query.ts';
import type { WriteOptions } from '../../table/commit/transact.ts';
import { countsRow } from '../command.ts';
import { assertWholeTransactions, endsTransaction, isConnectionStatement } from '../parse/connection.ts';
import { isSecret, type Parsed, type Sink, sinkListing, type WithStats } from '../run.ts';
import { ConnectionState } from './connection-state.ts';
import { type StatementResult, runStatement, type StatementOptions } from './run-statement.ts';
import { SavedSteps } from './saved-steps.ts';
import { AlreadyCommitted, type Attempts, repeatTransaction } from './transaction.ts';

export interface ScriptOptions extends WriteOptions, QueryOptions, JobOptions {
  /** The statements before this one have run already. */
  firstStatement?: number;
  /** Asked before each statement outside a transaction. False hands over the script from that statement on. */
  mayStart?(index: number): Promise<boolean>;
  /** The script runs on this connection, and may leave a transaction open. By default it has one of its own. */
  connection?: ConnectionState;
  /** A connection of its own starts in this schema. */
  schema?: string;
  /** A job will take the script over under this idempotency key, if `request` gives none. */
  jobKey?: string;
}

/** Reads every value, so that a query whose rows nobody sees still fails where it would. */
const discard: Sink<object> = (session, { sql }) =>
  session.row(`SELECT max(hash(*COLUMNS(*))) FROM (${sql})`);

function createsTemporary({ statement }: Parsed): boolean {
  return statement.kind === 'createTemporary';
}

/** The error of a script whose statement at `index`, which is not the first, has failed. */
export function failedAt(parsed: Parsed, index: number, cause: SiltError, isRolledBack = false): SiltError {
  const { line, column } = present(parsed.place);
  const after = isRolledBack ? 'and its transaction was rolled back' : 'after those before it ran';
  const message = `Statement ${index + 1} failed, ${after}: ${cause.message}`;
  return new SiltError(cause.code, `${message} (It starts at line ${line}, column ${column}.)`, { cause });
}

interface ScriptListener {
  /** Hears of each statement that has ended, or of each whole transaction. */
  onStep(next: number, answer?: Listing<object>): void;
  /** Hears of the failure of a COMMIT whose BEGIN is not in the script. */
  onFailedCommit(error: unknown): void;
}

class ScriptRun<T> {
  readonly #resolver: Resolver;
  readonly #statements: Parsed[];
  readonly #connection: ConnectionState;
  readonly #options: StatementOptions;
  readonly #sink: Sink<T>;
  readonly #steps: SavedSteps | undefined;

  constructor(
    resolver: Resolver,
    statements: Parsed[],
    connection: ConnectionState,
    options: StatementOptions,
    sink: Sink<T>,
    steps?: SavedSteps,
  ) {
    this.#resolver = resolver;
    this.#statements = statements;
    this.#connection = connection;
    this.#options = options;
    this.#sink = sink;
    this.#steps = steps;
  }

  /** Runs the statements from `first` on. */
  async from(
    first: number,
    mayStart: ScriptOptions['mayStart'],
    listener?: ScriptListener,
  ): Promise<OrHandedOver<WithStats<T>>> {
    const [statements, { temporaries }] = [this.#statements, this.#connection];
    const secrets: Listing<object> = { columns: {}, rows: [] };
    for (let index = first; ; index++) {
      if (mayStart && !(await mayStart(index))) return HANDED_OVER;
      const [parsed, before, end] = [present(statements[index]), temporaries.all, this.#endOf(index)];
      const running = end === undefined ? this.#statement(index) : this.#transaction(index, end);
      const outcome = await running.catch((error: unknown) => {
        if (parsed.statement.kind === 'commit') listener?.onFailedCommit(error);
        throw error;
      });
      const creates = statements.slice(index, (end ?? index) + 1).some(createsTemporary);
      index = end ?? index;
      const listing = 'listing' in outcome ? outcome.listing : undefined;
      if (listing === HANDED_OVER) return listing;
      if (listing && isSecret(parsed))
        Object.assign(secrets, {
          columns: { ...secrets.columns, ...listing.columns },
          rows: [...secrets.rows, ...listing.rows],
        });
      else listener?.onStep(index + 1, listing);
      if (index === statements.length - 1) {
        if ('sunk' in outcome) return outcome.sunk as WithStats<T>;
        return sinkListing(
          this.#resolver,
          statements.some(isSecret) ? secrets : present(listing),
          this.#sink,
        );
      }
      if (this.#steps && (creates || temporaries.all !== before)) {
        const saved = await this.#steps.save(index + 1, temporaries.all);
        if (saved !== temporaries.all) temporaries.restore(saved);
      }
    }
  }

  /** Finds the COMMIT or ROLLBACK of a transaction that begins at `index`. */
  #endOf(index: number): number | undefined {
    if (this.#connection.status !== 'idle' || this.#statements[index]?.statement.kind !== 'begin')
      return undefined;
    for (let at = index; at < this.#statements.length; at++)
      if (endsTransaction(present(this.#statements[at]))) return at;
    return undefined;
  }

  #requestFor(index: number): WriteOptions['request'] {
    const { request } = this.#options;
    return request && { ...request, key: `${request.key}\n${index}` };
  }

  async #statement(index: number, attempt?: Attempts): Promise<StatementResult<unknown>> {
    const [parsed, connection] = [present(this.#statements[index]), this.#connection];
    const isLast = index === this.#statements.length - 1;
    const options = {
      ...this.#options,
      request: this.#requestFor(index),
      attempts: attempt,
      endsConnection: isLast && this.#options.endsConnection,
    };
    const sink: Sink<unknown> = isLast ? this.#sink : discard;
    const isInTransaction = connection.status === 'open';
    try {
      // A long script must not outlast a revocation, so each statement reads the grants anew.
      const resolver = this.#resolver.user ? this.#resolver.forRequest({}) : this.#resolver;
      return await runStatement(connection, resolver, parsed, options, sink);
    } catch (cause) {
      await connection.fail(this.#resolver, cause);
      if (!(cause instanceof SiltError)) throw cause;
      const isRolledBack = isInTransaction && cause.code !== 'commit_unknown';
      if (index === 0) {
        if (!isRolledBack || endsTransaction(parsed) || cause.code === 'serialization_failure') throw cause;
        throw new SiltError(cause.code, `${cause.message} The transaction is rolled back.`, { cause });
      }
      throw failedAt(parsed, index, cause, isRolledBack);
    }
  }

  async #transaction(begin: number, end: number): Promise<StatementResult<unknown>> {
    const [connection, { temporaries, schema }] = [this.#connection, this.#connection];
    const before = temporaries.all;
    try {
      return await repeatTransaction(this.#resolver.services, this.#requestFor(begin), async (attempt) => {
        connection.schema = schema;
        try {
          for (let index = begin; index < end; index++) await this.#statement(index, attempt);
          if (temporaries.all !== before) await this.#steps?.saveBeforeCommit(end, temporaries.all);
          return await this.#statement(end);
        } finally {
          await connection.rollback(this.#resolver);
        }
      });
    } catch (error) {
      if (!(error instanceof AlreadyCommitted)) throw error;
      temporaries.restore((await this.#steps?.beforeCommit(end)) ?? before);
      connection.schema = schemaAfter(this.#statements.slice(begin, end), schema);
      return { listing: countsRow({ version: error.version < 0 ? null : error.version }) };
    }
  }
}

function schemaAfter(statements: readonly Parsed[], first: string): string {
  return statements.reduce(
    (schema, { statement }) => (statement.kind === 'use' ? statement.schema : schema),
    first,
  );
}

/** A connection remembers how far each key got, since no receipt tells of a write to a draft. */
function runOnConnection<T>(
  resolver: Resolver,
  statements: Parsed[],
  connection: ConnectionState,
  options: StatementOptions,
  sink: Sink<T>,
): Promise<OrHandedOver<WithStats<T>>> {
  const run = new ScriptRun(resolver, statements, connection, options, sink);
  const key = statements.some(isSecret) ? undefined : options.request?.key;
  if (key === undefined) return run.from(0, undefined);
  const { next = 0, answer, failedCommit } = connection.progressOf(key) ?? {};
  // With no transaction open, the COMMIT would seem to succeed, and the statements before it would commit one by one.
  if (failedCommit && connection.status === 'idle')
    throw new SiltError(failedCommit.code, failedCommit.message);
  if (next === statements.length && answer) return sinkListing(resolver, answer, sink);
  const last = statements.length - 1;
  const { statement, writes } = present(statements[last]);
  // Only what writes needs its answer kept. The rest can run again, as must tests: no purge would find their rows here.
  const isKept = (writes && statement.kind !== 'runTests') || isConnectionStatement(statement);
  return run.from(Math.min(next, last), undefined, {
    onStep: (reached, listing) =>
      connection.noteProgress({ key, next: reached, answer: reached > last && isKept ? listing : undefined }),
    onFailedCommit: (error) => connection.noteFailedCommit(key, error),
  });
}

/** Runs statements in order, and hands the last result to `sink`; or, if it made tokens, those. */
export async function runScript<T>(
  parent: Resolver,
  statements: Parsed[],
  { firstStatement = 0, mayStart, connection: held, schema, jobKey, ...options }: ScriptOptions,
  sink: Sink<T>,
): Promise<OrHandedOver<WithStats<T>>> {
  const resolver = parent.forRequest(options);
  if (resolver.user) options.userName = resolver.userName;
  if (held) return runOnConnection(resolver, statements, held, options, sink);
  assertWholeTransactions(statements);
  const key = options.request?.key ?? jobKey;
  const hasTemporaries = statements.some(createsTemporary);
  const id = !hasTemporaries ? '' : key === undefined ? resolver.services.runtime.uuid() : sha256(key);
  const steps = hasTemporaries && key !== undefined ? new SavedSteps(resolver, id) : undefined;
  const connection = new ConnectionState(resolver, { id, schema });
  const saved = await steps?.last();
  // Without them, a bare name would stand for a table of the lake.
  if (!saved && statements.slice(0, firstStatement).some(createsTemporary))
    throw new SiltError(
      'not_found',
      `The script's temporary tables are gone, so it cannot go on from statement ${firstStatement + 1}. The history shows what it has committed.`,
    );
  const first = Math.max(firstStatement, saved?.next ?? 0);
  if (saved) connection.temporaries.restore(saved.temporaries);
  connection.schema = schemaAfter(statements.slice(0, first), connection.schema);
  let goesOn = false;
  try {
    const result = await new ScriptRun(
      resolver,
      statements,
      connection,
      { ...options, endsConnection: true },
      sink,
      steps,
    ).from(first, mayStart);
    goesOn = result === HANDED_OVER;
    return result;
  } catch (error) {
    goesOn = steps !== undefined && (options.request !== undefined || hasCode(error, 'cancelled'));
    throw error;
  } finally {
    if (!goesOn) await connection.close(resolver);
  }
}
