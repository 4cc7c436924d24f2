import { checkServerIdentity, TLSSocket } from 'node:tls';
import pg from 'pg';
import copyStreams from 'pg-copy-streams';
import { messageOf, shown, SiltError } from '../../base/errors.ts';
import type { Address } from './address.ts';
import {
  type Connect,
  decimalType,
  type Remote,
  type RemoteColumn,
  type RemoteType,
  tlsFailure,
} from './remote.ts';

const CONNECT_TIMEOUT_MS = 30_000;

/** Any other type comes as its text. */
const TYPES: Record<string, RemoteType> = {
  bool: 'boolean',
  int2: 'short',
  int4: 'integer',
  int8: 'long',
  oid: 'long',
  float4: 'float',
  float8: 'double',
  money: 'number',
  bytea: 'binary',
  date: 'date',
  timestamp: 'timestamp_ntz',
  timestamptz: 'timestamp',
};
const CURSOR_TYPES = /^(int[248]|numeric|date|timestamp(tz)?|text|varchar|bpchar|uuid)$/;

/** Local, so that a pooler's next client gets none of them. */
const BEGIN = `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
  SET LOCAL client_encoding = 'UTF8'; SET LOCAL DateStyle = 'ISO'; SET LOCAL IntervalStyle = 'iso_8601';
  SET LOCAL TimeZone = 'UTC'; SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = 'hex'`;

const { escapeIdentifier, escapeLiteral } = pg;

/** `modifier` holds a numeric's precision and its signed scale. */
function typeOf(name: string, modifier: number): RemoteType {
  if (name !== 'numeric') return Object.hasOwn(TYPES, name) ? (TYPES[name] ?? 'string') : 'string';
  return modifier < 0
    ? 'number'
    : decimalType((modifier - 4) >> 16, (((modifier - 4) & 0x7ff) ^ 1024) - 1024);
}

/** An array that a Delta array would change comes behind a `!`, and is then refused. */
function selectOf(column: string, typeName: string, isArray: boolean): string {
  const value = typeName === 'money' ? `${column}::numeric${isArray ? '[]' : ''}` : column;
  if (!isArray) return value;
  return `CASE WHEN array_ndims(${column}) > 1 OR array_lower(${column}, 1) <> 1 THEN '!' || ${column}::text
    ELSE to_json(${value}::text::text[])::text END`;
}

class Postgres implements Remote {
  readonly name = escapeIdentifier;
  readonly constant = escapeLiteral;
  readonly #client: pg.Client;
  #relations: string[] = [];

  constructor(client: pg.Client) {
    this.#client = client;
  }

  /** As it is spelled, or else as SQL would read it. */
  async table(name: string): Promise<string> {
    for (const spelling of [name.split('.').map(escapeIdentifier).join('.'), name]) {
      const [[found] = []] = await this.rows(`SELECT to_regclass(${escapeLiteral(spelling)})`);
      if (found) return found;
    }
    throw new SiltError('not_found', `The database has no table ${shown(name)}. Name it as schema.table.`);
  }

  async begin(from: string): Promise<RemoteColumn[]> {
    // A table that is truncated or rewritten after the snapshot would look empty, so the locks come first.
    await this.#client.query(`ROLLBACK; ${BEGIN}`);
    await this.#fields(from);
    const read = await this.rows(`
      SELECT c.oid, CASE WHEN relkind IN ('r', 'p', 'v') AND has_table_privilege(c.oid, 'SELECT')
        AND has_schema_privilege(relnamespace, 'USAGE') THEN c.oid::regclass END
      FROM pg_locks JOIN pg_class c ON c.oid = relation
      WHERE pid = pg_backend_pid() AND relnamespace <> 'pg_catalog'::regnamespace`);
    this.#relations = read.flatMap(([oid]) => oid ?? []);
    const locks = read.flatMap(([, table]) => (table ? `; LOCK ${table} IN ACCESS SHARE MODE` : []));
    await this.#client.query(`ROLLBACK; ${BEGIN}${locks.join('')}`);
    return this.#columns(await this.#fields(from));
  }

  /** A writer locks the table before it draws from a sequence, and until it ends. */
  async watchWriters(): Promise<() => Promise<boolean>> {
    const writers = async (): Promise<unknown[]> =>
      (
        await this.rows(`SELECT virtualtransaction FROM pg_locks
          WHERE mode = 'RowExclusiveLock' AND relation = ANY ('{${this.#relations.join()}}')
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`)
      ).flat();
    const first = new Set(await writers());
    // One of them may want a lock that conflicts with ours.
    await this.#client.query('ROLLBACK');
    return async () => !(await writers()).some((writer) => first.has(writer));
  }

  async rows(text: string): Promise<(string | null)[][]> {
    const types = { getTypeParser: () => String };
    return (await this.#client.query<(string | null)[]>({ text, types, rowMode: 'array' })).rows;
  }

  async *copy(sql: string): AsyncGenerator<Buffer> {
    // The stream can report an error after its end, or after its reader has left.
    yield* this.#client.query(copyStreams.to(`COPY (${sql}) TO STDOUT`)).on('error', () => undefined);
    // A transaction that failed after the last row answers no query.
    await this.rows('SELECT 1');
  }

  close(): void {
    this.#client.end().catch(() => undefined);
  }

  /** The extended protocol takes one statement only, so a query cannot end the transaction and go on. */
  async #fields(from: string): Promise<pg.FieldDef[]> {
    const query = { text: `SELECT * FROM ${from} LIMIT 0`, queryMode: 'extended' };
    return (await this.#client.query(query)).fields;
  }

  async #columns(fields: pg.FieldDef[]): Promise<RemoteColumn[]> {
    const list = (key: 'dataTypeID' | 'tableID' | 'columnID'): string =>
      `'{${fields.map((field) => field[key]).join()}}'`;
    const facts = await this.rows(`
      SELECT CASE WHEN t.typnamespace = 'pg_catalog'::regnamespace THEN t.typname END, e.oid, nullif(e.typtypmod, -1),
        (SELECT 1 FROM pg_index WHERE indrelid = f.rel AND indisprimary AND f.col = ANY (indkey))
      FROM unnest(${list('dataTypeID')}::oid[], ${list('tableID')}::oid[], ${list('columnID')}::int2[])
        WITH ORDINALITY AS f(type, rel, col, n)
      LEFT JOIN pg_type e ON e.typarray = f.type AND e.typdelim = ','
      JOIN pg_type t ON t.oid = coalesce(nullif(e.typbasetype, 0), e.oid, f.type) ORDER BY n`);
    return fields.map(({ name, dataTypeModifier }, index) => {
      const [builtIn, element, modifier, key] = facts[index] ?? [];
      const [typeName, isArray] = [builtIn ?? '', !!element];
      const type = typeOf(typeName, Number(modifier ?? dataTypeModifier));
      const select = selectOf(escapeIdentifier(name), typeName, isArray);
      return {
        name,
        type: isArray && type === 'number' ? 'string' : type,
        isArray,
        select,
        selectText: isArray ? escapeIdentifier(name) : select,
        isPrimaryKey: !!key,
        canBeCursor: !isArray && CURSOR_TYPES.test(typeName),
      };
    });
  }
}

export const connectToPostgres: Connect = async (address: Address, onLost) => {
  const { host, port, database, user, password, options, tls, mayBePlain } = address;
  const client = new pg.Client({
    host,
    port,
    database,
    user,
    options,
    // As a function, it is asked for only by a server that wants one.
    password: () => {
      if (password !== undefined) return password;
      throw new Error('the server asks for a password. Give it in PGPASSWORD');
    },
    ssl: tls
      ? {
          ...tls,
          checkServerIdentity: (_, certificate) =>
            tls.checksHost ? checkServerIdentity(host, certificate) : undefined,
        }
      : false,
    enableChannelBinding: true,
    fallback_application_name: 'siltlake',
    keepAlive: true,
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
  });
  try {
    await client.connect();
  } catch (error) {
    const { stream } = client.on('error', () => undefined).connection;
    stream.destroy();
    const offersNoTls = messageOf(error).includes('does not support SSL');
    if (tls && offersNoTls && mayBePlain) return connectToPostgres({ ...address, tls: undefined }, onLost);
    const isUnverified = tls?.rejectUnauthorized && stream instanceof TLSSocket && !stream.authorized;
    throw offersNoTls || isUnverified ? tlsFailure(error) : error;
  }
  return new Postgres(client.on('error', onLost));
};
