// Parses a script, and hands each of its statements to the command for its kind.
import { hasCode, SiltError } from '../base/errors.ts';
import { referToAthena } from '../catalog/athena.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { Engine } from '../engine/engine.ts';
import { isUnreadableFile } from '../engine/failures.ts';
import type { Session } from '../engine/session.ts';
import type { Relation } from '../engine/types.ts';
import { type Listing, relationOf } from '../formats/output/result.ts';
import type { JobOptions, OrHandedOver } from '../jobs/job.ts';
import { bindParameters, type Parameters } from '../query/parse/parameters.ts';
import { bindQuery, type Query, type QueryOptions } from '../query/query.ts';
import { splitsUnder } from '../query/split/large-table.ts';
import { runLargeQuery } from '../query/split/query-job.ts';
import { checkSyntax } from '../query/parse/syntax.ts';
import { splitStatements, type Token, tokenize } from '../query/parse/tokens.ts';
import type { WriteOptions } from '../table/commit/transact.ts';
import type { Scan } from '../table/scan/scan.ts';
import { TEST_COMMANDS } from './admin/data-tests.ts';
import { ADMIN_COMMANDS } from './admin/maintenance.ts';
import { scheduleCommands } from './admin/schedules.ts';
import { SHOW_COMMANDS } from './admin/show.ts';
import type { Command, Commands } from './command.ts';
import { ALTER_COMMANDS } from './ddl/alter.ts';
import { MACRO_COMMANDS } from './ddl/macros.ts';
import { SCHEMA_COMMANDS } from './ddl/schemas.ts';
import { TABLE_COMMANDS } from './ddl/tables.ts';
import { VIEW_COMMANDS } from './ddl/views.ts';
import { EDIT_COMMANDS } from './dml/edit.ts';
import { INSERT_COMMAND } from './dml/insert.ts';
import { type ConnectionStatement, isConnectionStatement } from './parse/connection.ts';
import type { QueryStatement } from './parse/show.ts';
import { type ParsedStatement, parseStatement, type Statement } from './parse/statement.ts';
import { SHARE_COMMANDS } from './sharing/shares.ts';
import { SHARING_LISTINGS } from './sharing/show.ts';
import { RENAME_COMMANDS } from './ddl/rename/rename.ts';
import { GRANT_COMMANDS } from './rights/grants.ts';
import { assertMayRun } from './rights/statements.ts';
import { USER_COMMANDS } from './rights/users.ts';

/** A query needs no command, since its rows go straight to the sink. A connection runs its own statements. */
export type CommandStatement = Exclude<Statement, QueryStatement | ConnectionStatement>;

/** These commands run each kind of statement. */
const COMMANDS: Commands<CommandStatement> = {
  insert: INSERT_COMMAND,
  ...EDIT_COMMANDS,
  ...TABLE_COMMANDS,
  ...ALTER_COMMANDS,
  ...RENAME_COMMANDS,
  ...VIEW_COMMANDS,
  ...SCHEMA_COMMANDS,
  ...MACRO_COMMANDS,
  ...ADMIN_COMMANDS,
  ...SHOW_COMMANDS,
  ...scheduleCommands({ parseScript, isSecret }),
  ...TEST_COMMANDS,
  ...SHARE_COMMANDS,
  ...SHARING_LISTINGS,
  ...USER_COMMANDS,
  ...GRANT_COMMANDS,
};

export interface QueryStats {
  filesRead: number;
  filesSkipped: number;
  /** These bytes came from an object store. A local lake is read in place. */
  bytesFetched: number;
  /** Athena scanned these bytes, and charges by them. */
  bytesScanned?: number;
}

export type WithStats<T> = T & { stats: QueryStats };

/** Takes a result while the session that holds it is open. */
export type Sink<T> = (
  session: Session,
  relation: Relation & Pick<Query, 'versions'> & Pick<QueryStats, 'bytesScanned'>,
) => Promise<T>;

export interface Parsed extends ParsedStatement {
  writes: boolean;
  tokens: Token[];
  /** Parses the statement again from other tokens, with the same parameters. */
  reparse(tokens: Token[]): Statement;
}

function commandOf(statement: Statement): Pick<Command<Statement>, 'writes' | 'isSecret'> {
  const hasNone = statement.kind === 'query' || isConnectionStatement(statement);
  return hasNone ? { writes: statement.kind === 'createTemporary' } : COMMANDS[statement.kind];
}

export function isSecret({ statement }: Parsed): boolean {
  return commandOf(statement).isSecret === true;
}

/** Parses all of a script before any of it runs. */
export async function parseScript(
  resolver: Resolver,
  sql: string,
  parameters: Parameters | undefined,
): Promise<Parsed[]> {
  const parse = (tokens: Token[]): ParsedStatement =>
    bindParameters(parseStatement(tokens, parameters), parameters);
  const reparse = (tokens: Token[]): Statement => parse(tokens).statement;
  const statements = await resolver.services.engine.withLockedSession(undefined, async (session) => {
    const parsed = splitStatements(await tokenize(session, sql)).map((tokens) => {
      const one = parse(tokens);
      return { ...one, writes: commandOf(one.statement).writes, tokens, reparse };
    });
    const queries = parsed.flatMap((one) => one.queries);
    await checkSyntax(session, queries);
    return parsed;
  });
  if (statements.length === 0) throw new SiltError('invalid_sql', 'There is no statement to run.');
  if (statements.some(isSecret) && !statements.at(-1)?.writes)
    throw new SiltError(
      'invalid_sql',
      'A script that makes a token answers with it, and so cannot end in a statement that reads. Run that one by itself.',
    );
  return statements;
}

/** Puts the blame for a broken data file on its table, not on the query. */
function blameTable(cause: unknown): never {
  if (!isUnreadableFile(cause)) throw cause;
  throw new SiltError(
    'damaged_table',
    `A data file is missing or damaged; silt check names each one. ${cause.message}`,
    { cause },
  );
}

export type BindQuery = (
  session: Session,
) => Promise<Scan & Pick<Query, 'reads' | 'openReads' | 'versions' | 'obstacle'>>;

async function sunk<T>(
  session: Session,
  bound: Awaited<ReturnType<BindQuery>>,
  sink: Sink<T>,
): Promise<WithStats<T>> {
  const { filesRead, filesSkipped, ...query } = bound;
  const result = await sink(session, query).catch((error: unknown) =>
    referToAthena(error, query.openReads ?? query.reads, query.obstacle),
  );
  return { ...result, stats: { filesRead, filesSkipped, bytesFetched: session.bytesFetched } };
}

/** Runs a query in one session. */
export function runQuery<T>(
  engine: Engine,
  bind: BindQuery,
  signal: AbortSignal | undefined,
  sink: Sink<T>,
): Promise<WithStats<T>> {
  return engine
    .withLockedSession(signal, async (session) => sunk(session, await bind(session), sink))
    .catch(blameTable);
}

/** The same, but as a job where it reads a large table and can be split. */
export async function runAnyQuery<T>(
  resolver: Resolver,
  tokens: Token[],
  options: QueryOptions & JobOptions,
  sink: Sink<T>,
): Promise<OrHandedOver<WithStats<T>>> {
  const { engine } = resolver.services;
  const bind = (session: Session): Promise<Query> =>
    bindQuery(session, resolver, tokens, { ...options, splits: splitsUnder(options) });
  const tried = await engine
    .withLockedSession(options.signal, async (session) => {
      const query = await bind(session);
      // A caller that wants no rows needs only the columns.
      return query.large && options.limit !== 0
        ? { table: query.large.source.table }
        : { result: await sunk(session, query, sink) };
    })
    .catch(blameTable);
  if (!tried.table) return tried.result;
  const result = await runLargeQuery<WithStats<T>>(
    {
      resolver,
      table: tried.table,
      bind,
      take: async (session, { filesRead, filesSkipped, bytesFetched, ...rows }) => ({
        ...(await sink(session, rows)),
        stats: { filesRead, filesSkipped, bytesFetched },
      }),
    },
    options,
  ).catch(blameTable);
  return result ?? runAnyQuery(resolver, tokens, options, sink);
}

/** Runs one statement that is not a query, whether it was parsed or made by the library. */
export async function runCommand(
  statement: CommandStatement,
  resolver: Resolver,
  options: WriteOptions,
): Promise<OrHandedOver<Listing<object>>> {
  try {
    if (resolver.user) await assertMayRun(statement, resolver);
    return await (COMMANDS[statement.kind] as Command<Statement>).run(statement, resolver, options);
  } catch (error) {
    if (hasCode(error, 'access_denied')) resolver.audit(statement.kind, 'refused');
    return blameTable(error);
  }
}

export async function sinkListing<T>(
  resolver: Resolver,
  listing: Listing<object>,
  sink: Sink<T>,
): Promise<WithStats<T>> {
  const result = await resolver.services.engine.withSession(undefined, (session) =>
    sink(session, relationOf(listing)),
  );
  return { ...result, stats: { filesRead: 0, filesSkipped: 0, bytesFetched: 0 } };
}
