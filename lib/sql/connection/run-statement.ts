// Runs one statement on a connection: under its schema, among its temporary names, and in its transaction.
import { hasCode, messageOf, SiltError } from '../../base/errors.ts';
import { DEFAULT_SCHEMA, qualified, type TableName, tableName } from '../../catalog/names.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { allSchemas } from '../../catalog/schemas.ts';
import type { Listing } from '../../formats/output/result.ts';
import { HANDED_OVER, type JobOptions, type OrHandedOver, ranHere } from '../../jobs/job.ts';
import type { QueryOptions } from '../../query/query.ts';
import type { WriteOptions } from '../../table/commit/transact.ts';
import { countsRow } from '../command.ts';
import { despiteRename } from '../ddl/rename/record.ts';
import { viewOf } from '../ddl/views.ts';
import { type ConnectionStatement, isConnectionStatement } from '../parse/connection.ts';
import type { Statement } from '../parse/statement.ts';
import type { CreateView } from '../parse/tables.ts';
import {
  type CommandStatement,
  type Parsed,
  runCommand,
  runAnyQuery,
  type Sink,
  type WithStats,
} from '../run.ts';
import type { ConnectionState } from './connection-state.ts';
import { qualify } from './qualify.ts';
import { type Temporary, TEMPORARY_SCHEMA } from './temporaries.ts';
import type { Attempts } from './transaction.ts';

export interface StatementOptions extends WriteOptions, QueryOptions, JobOptions {
  /** A BEGIN starts its transaction with these. */
  attempts?: Attempts;
  /** Nothing follows it on this connection. */
  endsConnection?: boolean;
}

/** A query's rows have gone to its sink. Any other statement answers with a listing. */
export type StatementResult<T> = { sunk: WithStats<T> } | { listing: OrHandedOver<Listing<object>> };

/** These statements write nothing but one commit to the table that they name, so a draft can take them. */
const DRAFTED = new Set<Statement['kind']>([
  'insert',
  'update',
  'delete',
  'merge',
  'createTable',
  'createLike',
  'dropTable',
  'setProperties',
  'clusterBy',
  'addConstraint',
  'dropConstraint',
  'addColumns',
  'dropColumns',
  'renameColumn',
  'moveColumn',
  'setType',
  'setComment',
  'setNullable',
  'setDefault',
  'commentOnColumn',
]);

const NO_VERSION = countsRow({ version: null });

function targetOf(statement: Statement): TableName | undefined {
  if (statement.kind === 'commentOnColumn') return tableName(statement.parts.slice(0, 2));
  const isNamed = DRAFTED.has(statement.kind) || statement.kind === 'dropView';
  return isNamed ? (statement as { name: TableName }).name : undefined;
}

/** Runs a write whose commit goes to a draft. It never becomes a job, and its answer names no version. */
async function runDrafted(
  statement: CommandStatement,
  resolver: Resolver,
  { signal, userName, onProgress }: StatementOptions,
): Promise<Listing<object>> {
  const options: JobOptions = { signal, userName, onProgress };
  const running = runCommand(statement, resolver, options).catch((cause: unknown) => {
    if (!hasCode(cause, 'commit_unknown')) throw cause;
    throw new SiltError('storage_failed', `Nothing was written: ${messageOf(cause.cause)}`, { cause });
  });
  const { columns, rows } = ranHere(await running);
  return { columns, rows: rows.map((row) => ({ ...row, version: null })) };
}

async function createTemporaryView(
  connection: ConnectionState,
  resolver: Resolver,
  statement: CreateView,
  { signal }: StatementOptions,
): Promise<Listing<object>> {
  const { name, replaces, ifNotExists } = statement;
  const held = connection.temporaries.find(name);
  if (held && ifNotExists) return NO_VERSION;
  if (held && !(held.view && replaces))
    throw new SiltError('table_exists', `The temporary name ${name.table} is taken. DROP it first.`);
  const view = await viewOf(connection.seenThrough(resolver), statement, qualified(name), undefined, signal);
  connection.temporaries.add(name.table, view);
  return NO_VERSION;
}

async function writeTemporary(
  connection: ConnectionState,
  resolver: Resolver,
  statement: CommandStatement,
  temporary: Temporary,
  options: StatementOptions,
): Promise<Listing<object>> {
  const { temporaries } = connection;
  if (statement.kind !== 'dropTable' && statement.kind !== 'dropView') {
    const listing = await runDrafted(statement, connection.seenThrough(resolver), options);
    await temporaries.keepWrites(temporary);
    return listing;
  }
  const kind = temporary.view ? 'VIEW' : 'TABLE';
  if (statement.kind !== (temporary.view ? 'dropView' : 'dropTable'))
    throw new SiltError(
      'invalid_argument',
      `${temporary.name} is a temporary ${kind.toLowerCase()}. DROP ${kind} takes it away.`,
    );
  await temporaries.drop(temporary, connection.status === 'open');
  return NO_VERSION;
}

async function createTemporary(
  connection: ConnectionState,
  resolver: Resolver,
  { create }: Extract<Statement, { kind: 'createTemporary' }>,
  options: StatementOptions,
): Promise<Listing<object>> {
  if (create.name.schema !== TEMPORARY_SCHEMA)
    throw new SiltError('invalid_name', `A temporary name has no schema. Write just ${create.name.table}.`);
  if (create.kind === 'createView') return createTemporaryView(connection, resolver, create, options);
  if (!DRAFTED.has(create.kind))
    throw new SiltError('unsupported', 'A temporary table takes no CLONE or LOCATION. Use AS SELECT.');
  const { temporaries } = connection;
  if (!temporaries.find(create.name)) temporaries.add(create.name.table);
  return writeTemporary(connection, resolver, create, temporaries.find(create.name) as Temporary, options);
}

async function changeConnection(
  connection: ConnectionState,
  resolver: Resolver,
  statement: ConnectionStatement,
  options: StatementOptions,
): Promise<Listing<object>> {
  if (statement.kind === 'createTemporary') return createTemporary(connection, resolver, statement, options);
  if (statement.kind === 'commit') return countsRow({ version: await connection.commit(resolver, options) });
  if (statement.kind === 'use') {
    const { schema } = statement;
    const schemas = schema === DEFAULT_SCHEMA ? [{ name: schema }] : await allSchemas(resolver);
    if (!schemas.some(({ name }) => name === schema))
      throw new SiltError('not_found', `The schema ${schema} does not exist. CREATE SCHEMA makes it.`);
    connection.schema = schema;
    if (!options.endsConnection) return { columns: { schema: 'string' }, rows: [{ schema }] };
    const note =
      'USE lasts only to the end of its script. Send it together with the statements that need it.';
    return { columns: { schema: 'string', note: 'string' }, rows: [{ schema, note }] };
  }
  if (statement.kind === 'rollback') await connection.rollback(resolver);
  else connection.begin(resolver.services.runtime.now(), statement.isReadOnly, options.attempts);
  return NO_VERSION;
}

async function runQualified<T>(
  connection: ConnectionState,
  resolver: Resolver,
  parsed: Parsed,
  options: StatementOptions,
  sink: Sink<T>,
): Promise<StatementResult<T>> {
  const { schema, temporaries, transaction } = connection;
  const seen = connection.seenThrough(resolver);
  const isPlain = schema === DEFAULT_SCHEMA && temporaries.all.length === 0;
  const { statement, temporary } =
    isPlain && parsed.statement.kind !== 'createTemporary'
      ? { ...parsed, temporary: undefined }
      : await qualify(seen, parsed, { schema, isTemporary: (name) => temporaries.named(name) !== undefined });
  if (statement.kind === 'query') {
    // Another process would not see the transaction's versions.
    const own = transaction ? { ...options, driver: undefined } : options;
    const sunk = await despiteRename(resolver, () => runAnyQuery(seen, statement.query, own, sink));
    return sunk === HANDED_OVER ? { listing: sunk } : { sunk };
  }
  if (isConnectionStatement(statement))
    return { listing: await changeConnection(connection, resolver, statement, options) };
  if (!parsed.writes) return { listing: await runCommand(statement, seen, options) };

  const target = targetOf(statement);
  const written = target && temporaries.find(target);
  if (written) return { listing: await writeTemporary(connection, resolver, statement, written, options) };
  if (temporary !== undefined && !DRAFTED.has(statement.kind))
    throw new SiltError(
      'unsupported',
      `${parsed.summary} cannot name ${temporary}, which is temporary and ends with this connection. Make it a table or view of the lake.`,
    );
  // What else a statement runs, such as a refresh, must not see the temporary names.
  if (!transaction)
    return { listing: await runCommand(statement, temporary === undefined ? resolver : seen, options) };
  if (transaction.state.isReadOnly)
    throw new SiltError('forbidden_sql', `${parsed.summary} cannot run in a READ ONLY transaction.`);
  // Dropping a registered table's name is no commit.
  const isRegistered =
    statement.kind === 'dropTable' && (await seen.resolve(statement.name, 'drop')).location;
  if (!DRAFTED.has(statement.kind) || isRegistered)
    throw new SiltError(
      'unsupported',
      `${parsed.summary} cannot be part of a transaction. Run it before BEGIN or after COMMIT.`,
    );
  return { listing: await runDrafted(statement, seen, options) };
}

/** A statement that fails leaves the temporary names as they were. Its caller decides what becomes of the transaction. */
export async function runStatement<T>(
  connection: ConnectionState,
  resolver: Resolver,
  parsed: Parsed,
  options: StatementOptions,
  sink: Sink<T>,
): Promise<StatementResult<T>> {
  const { temporaries, transaction } = connection;
  const run = (): Promise<StatementResult<T>> => runQualified(connection, resolver, parsed, options, sink);
  const { statement } = parsed;
  if (statement.kind === 'commit' || statement.kind === 'rollback')
    return { listing: await changeConnection(connection, resolver, statement, options) };
  connection.assertNotFailed();
  await temporaries.touch();
  const before = temporaries.all;
  try {
    return await (transaction ? transaction.statement(resolver, run) : run());
  } catch (error) {
    temporaries.restore(before);
    throw error;
  }
}
