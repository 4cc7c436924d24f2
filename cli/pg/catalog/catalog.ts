// Answers queries of pg_catalog and information_schema from a real PostgreSQL that holds the lake's tables, empty.
// All users share it, so that a table keeps its oid. Each query runs in a read-only transaction that has first dropped
// what its user may not see, and that is then rolled back.
import pLimit from 'p-limit';
import { identifier, literal } from '../../../lib/base/quote.ts';
import { notSupported, PgError } from '../errors.ts';
import { cellsOf, Fields, int16, int32, message, sized } from '../messages.ts';
import type { BoundValue } from '../values/parameters.ts';
import { Rows } from '../values/rows.ts';
import type { PgColumn } from '../values/types.ts';
import { type Answer, CatalogProcess, errorIn } from './process.ts';
import { DATABASE } from './routing.ts';
import { type Shadow, SHADOW_OWNER } from './shadows.ts';

/** A shadow that nobody has listed for this long is dropped for good. */
const FORGET_MS = 10 * 60_000;
/** Most queries end sooner than this after a cancel, which spares everyone a restart. */
const CANCEL_GRACE_MS = 1000;
const MAX_ROWS = 1_000_000;
const FIRST_USER_OID = 16_384;

/** Volatile functions are those that can sleep, change the role, run SQL from a string, or reach files. */
const SETUP = `
CREATE ROLE ${SHADOW_OWNER};
DROP SCHEMA public;
UPDATE pg_database SET datname = ${literal(DATABASE)} WHERE datname = current_database();
UPDATE pg_database SET datistemplate = true, datallowconn = false WHERE datname <> ${literal(DATABASE)};
UPDATE pg_proc SET proacl = ARRAY[makeaclitem(proowner, proowner, 'EXECUTE', false)]
  WHERE provolatile = 'v' AND prorettype NOT IN ('internal'::regtype, 'trigger'::regtype)
  AND proname !~ '^(pg_(relation|total_relation|table|indexes|database|tablespace)_size|pg_partition_(tree|ancestors)|pg_is_in_recovery|pg_sequence_last_value|clock_timestamp|random)$';
SET TimeZone = 'UTC'`;

/** Finds a shadow that the query has read rows from. Its answer would wrongly show the table as empty. */
const READ_SHADOWS = `RESET ROLE; SELECT 1 FROM pg_catalog.pg_locks JOIN pg_catalog.pg_class ON oid = relation
  WHERE mode = 'AccessShareLock' AND oid >= ${FIRST_USER_OID}`;

export interface CatalogQuery {
  sql: string;
  values: readonly BoundValue[];
  /** Only its columns and the types of its parameters are wanted. */
  isDescribed: boolean;
  schema: string;
  /** All that the user may see. */
  shadows: Map<string, Shadow>;
  signal: AbortSignal;
}

export interface CatalogAnswer {
  rows: Rows;
  parameterOids: number[];
}

function checked(answer: Answer): Answer {
  const error = errorIn(answer);
  if (error) throw error;
  return answer;
}

/** Parse takes just one statement, so nothing can follow the query. */
function requestFor({ sql, values, isDescribed }: CatalogQuery): Buffer[] {
  const count = int16(values.length);
  const parse = [message('P', '', sql, count, ...values.map(({ oid }) => int32(oid))), message('D', 'S')];
  const formats = Buffer.concat(values.map(({ isBinary }) => int16(Number(isBinary))));
  const bind = message(
    'B',
    '',
    '',
    count,
    formats,
    count,
    ...values.map(({ bytes }) => sized(bytes)),
    int16(0),
  );
  return [...parse, ...(isDescribed ? [] : [bind, message('E', '', int32(MAX_ROWS))]), message('S')];
}

function answerOf(answer: Answer): CatalogAnswer {
  if (answer.some(({ type }) => type === 's'))
    throw new PgError('54000', `A query of the catalog can give at most ${MAX_ROWS} rows.`);
  const fieldsOf = (wanted: string): Fields =>
    new Fields(answer.find(({ type }) => type === wanted)?.body ?? int16(0));
  const [parameters, fields] = [fieldsOf('t'), fieldsOf('T')];
  const columns = fields.list((): PgColumn => {
    const name = fields.text();
    fields.bytes(6);
    const column = { name, oid: fields.int32(), size: fields.int16(), modifier: fields.int32() };
    fields.int16();
    return column;
  });
  const rows = answer
    .filter(({ type }) => type === 'D')
    .map(({ body }) => cellsOf(body).map((cell) => cell && cell.toString()));
  return { rows: Rows.of(columns, rows), parameterOids: parameters.list(() => parameters.int32()) };
}

export class PgCatalog {
  readonly #timeoutMs: number;
  readonly #inTurn = pLimit(1);
  readonly #held = new Map<string, Shadow & { listedMs: number }>();
  #process: CatalogProcess | undefined;
  #isClosed = false;

  constructor(timeoutMs: number) {
    this.#timeoutMs = timeoutMs;
  }

  query(query: CatalogQuery): Promise<CatalogAnswer> {
    const { signal } = query;
    const answer = this.#inTurn(async () => {
      signal.throwIfAborted();
      const process = await this.#started();
      await this.#update(process, query.shadows);
      return this.#run(process, query);
    });
    // A cancelled client waits neither for its turn nor for the start.
    return new Promise((resolve, reject) => {
      const onAbort = (): void => reject(signal.reason);
      signal.addEventListener('abort', onAbort);
      void answer.then(resolve, reject).finally(() => signal.removeEventListener('abort', onAbort));
    });
  }

  close(): void {
    this.#isClosed = true;
    this.#process?.stop(new PgError('57P01', 'The server is stopping.'));
  }

  async #started(): Promise<CatalogProcess> {
    if (this.#process?.isRunning) return this.#process;
    if (this.#isClosed) throw new PgError('57P01', 'The server is stopping.');
    const process = (this.#process = new CatalogProcess());
    this.#held.clear();
    const error = errorIn(await process.exchange(message('Q', SETUP)));
    if (error) process.stop(error);
    return process;
  }

  async #update(process: CatalogProcess, shadows: Map<string, Shadow>): Promise<void> {
    const [held, now] = [this.#held, Date.now()];
    const statements: string[] = [];
    for (const [name, { create, drop, listedMs }] of held) {
      const wanted = shadows.get(name);
      if (wanted ? wanted.create === create : now - listedMs < FORGET_MS) continue;
      statements.push(drop);
      // A schema takes its tables with it.
      for (const other of held.keys()) if (other === name || other.startsWith(`${name}.`)) held.delete(other);
    }
    for (const [name, shadow] of shadows) {
      if (!held.has(name)) statements.push(shadow.create);
      held.set(name, { ...shadow, listedMs: now });
    }
    // A table that PostgreSQL cannot hold, with over 1,600 columns say, fails alone and is left out.
    for (const sql of statements) await process.exchange(message('Q', sql));
  }

  async #run(process: CatalogProcess, query: CatalogQuery): Promise<CatalogAnswer> {
    const { shadows, schema, signal } = query;
    const hidden = [...this.#held].filter(([name]) => !shadows.has(name)).map(([, { drop }]) => drop);
    const opening = [
      'BEGIN',
      ...hidden.toReversed(),
      `SET LOCAL search_path = ${identifier(schema)}`,
      'SET LOCAL transaction_read_only = on',
      `SET LOCAL ROLE ${SHADOW_OWNER}`,
    ];
    const timers: NodeJS.Timeout[] = [];
    const stopAfter = (ms: number): number =>
      timers.push(
        setTimeout(
          () =>
            process.stop(new PgError('57014', `A query of the catalog was stopped after ${ms / 1000} s.`)),
          ms,
        ),
      );
    const onAbort = (): number => stopAfter(CANCEL_GRACE_MS);
    try {
      checked(await process.exchange(message('Q', opening.join(';\n'))));
      signal.throwIfAborted();
      signal.addEventListener('abort', onAbort);
      stopAfter(this.#timeoutMs);
      const answer = checked(await process.exchange(...requestFor(query)));
      if (checked(await process.exchange(message('Q', READ_SHADOWS))).some(({ type }) => type === 'D'))
        throw notSupported(
          "One query cannot read both PostgreSQL's catalog and the lake's tables. Send two.",
        );
      return answerOf(answer);
    } finally {
      signal.removeEventListener('abort', onAbort);
      for (const timer of timers) clearTimeout(timer);
      if (process.isRunning) await process.exchange(message('Q', 'ROLLBACK'));
    }
  }
}
