// What a derived table reads, each at the one version that a refresh sees.
import { present } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { SiltError } from '../base/errors.ts';
import { identifier } from '../base/quote.ts';
import type { Resolver } from '../catalog/resolver.ts';
import { tableName, type TableName } from '../catalog/names.ts';
import type { Session } from '../engine/session.ts';
import { assertReadable } from '../protocol/features.ts';
import { type FunctionCall, checkQuery } from '../query/check.ts';
import { macroReach } from '../query/split/macro-reach.ts';
import { inserted, is, nameOf, skipGroup, type Token, tokenize } from '../query/parse/tokens.ts';
import { type CalledMacro, type Expanded, expandViews } from '../query/views.ts';
import type { LiveTable, Table } from '../table/table.ts';
import type { Derivation } from './derivation.ts';
import { maskedError } from '../query/rights/view-rights.ts';

/** The schemas that stand in for the streams of a query start with this. */
export const STREAM_SCHEMA = 'silt stream ';

const CLOCK_VALUES = ['current_date', 'current_time', 'current_timestamp', 'localtime', 'localtimestamp'];
const CLOCK_FUNCTIONS =
  'now today curdate ago age transaction_timestamp current_localtime current_localtimestamp get_current_time get_current_timestamp'.split(
    ' ',
  );

export interface Stream extends LiveTable {
  /** These are the names that stand in for the stream, one for each mention in the query. */
  names: { schema: string; table: string }[];
}

export interface Sources {
  /** The query, in which each stream has become a table of its own. */
  tokens: Token[];
  streams: Stream[];
  /** The tables that it reads whole, itself or through `views`. */
  tables: LiveTable[];
  views: Table[];
  /** This is one of those views whose tables its creator may not read. */
  barrier?: string;
  /** These are the macros that it uses, and its own calls of them, with those of its expectations. */
  macros: CalledMacro[];
  calls: FunctionCall[];
  /** These are the names of the macros that aggregate. */
  aggregates: string[];
  /** It names no view, version or change feed, and no macro that looks beyond one row. */
  isPlain: boolean;
  /** Its rows depend on when it is asked. */
  readsClock: boolean;
}

export function readsClock(tokens: readonly Token[]): boolean {
  return tokens.some((token, at) => {
    const name = nameOf(token)?.toLowerCase() ?? '';
    // Roles change with no commit, as the time does.
    if (name === 'is_member') return true;
    if (name === 'unix_timestamp') return is(tokens[at + 2], ')');
    return CLOCK_VALUES.includes(name) || (CLOCK_FUNCTIONS.includes(name) && is(tokens[at + 1], '('));
  });
}

/** `STREAM t` without brackets is a stream only in a streaming table. Elsewhere it is the table `stream`, called `t`. */
export function extractStreams(
  written: readonly Token[],
  kind: Derivation['kind'],
): {
  tokens: Token[];
  uses: { schema: string; name: TableName }[];
} {
  const tokens: Token[] = [];
  const uses: { schema: string; name: TableName }[] = [];
  for (let at = 0; at < written.length; at++) {
    const isBare =
      kind === 'streaming table' &&
      nameOf(written[at + 1]) !== undefined &&
      is(written[at - 1], 'FROM', 'JOIN') &&
      !is(written[at + 1], 'AS', 'WHERE', 'JOIN', 'ON', 'USING', 'GROUP', 'ORDER', 'LEFT', 'UNION');
    if (!is(written[at], 'STREAM') || is(written[at - 1], '.') || !(is(written[at + 1], '(') || isBare)) {
      tokens.push(present(written[at]));
      continue;
    }
    const end = isBare ? at + (is(written[at + 2], '.') ? 4 : 2) : skipGroup(written, at + 1);
    const inner = isBare ? written.slice(at + 1, end) : written.slice(at + 2, end - 1);
    const parts = inner.filter((_, index) => index % 2 === 0).map(nameOf);
    if (
      parts.length === 0 ||
      parts.includes(undefined) ||
      inner.some((token, index) => index % 2 === 1 && !is(token, '.'))
    )
      throw new SiltError('invalid_sql', 'STREAM takes the name of one table, as in STREAM(bronze.orders).');
    const use = { schema: `${STREAM_SCHEMA}${uses.length + 1}`, name: tableName(parts as string[]) };
    uses.push(use);
    const standIn = inserted(`${identifier(use.schema)}.${identifier(use.name.table)}`, 'quoted');
    tokens.push({ ...standIn, place: written[at]?.place });
    at = end - 1;
  }
  return { tokens, uses };
}

interface Reached extends Pick<Sources, 'tables' | 'views' | 'macros'> {
  readsClock: boolean;
}

/** Finds all that a query reads, also behind barriers, since a derived table must follow that too. */
async function reachedBy(session: Session, resolver: Resolver, expanded: Expanded): Promise<Reached> {
  const { uses, views, barriers, macros, information, queries } = expanded;
  const paths = [
    // Each view is there twice: as its body, and then under its name.
    ...views.filter((_, index) => index % 2 === 1).map(({ schema, table }) => [schema, table]),
    ...barriers.map(({ path }) => path),
  ];
  const reached: Reached = {
    tables: await inParallel(uses, ({ name }) => findSource(resolver, name), 1),
    views: await inParallel(paths, (path) => resolver.resolve(tableName(path), 'read')),
    macros: [...macros],
    readsClock: information.size > 0 || queries.some(readsClock),
  };
  for (const { name, view, chain, showsErrors } of barriers) {
    const creator = resolver.through(name, view.creator);
    const behind = await tokenize(session, view.sql)
      .then((tokens) => expandViews(session, creator, tokens, [], { chain }))
      .then((inner) => reachedBy(session, creator, inner))
      .catch((error: unknown) => {
        throw showsErrors ? error : maskedError(error, name);
      });
    reached.tables.push(...behind.tables);
    reached.views.push(...behind.views);
    reached.macros.push(...behind.macros);
    reached.readsClock ||= behind.readsClock;
  }
  return reached;
}

async function findSource(resolver: Resolver, name: TableName): Promise<LiveTable> {
  const source = await resolver.readTable(name);
  assertReadable(source.table.name, source.latest);
  return source;
}

export async function sourcesOf(
  session: Session,
  resolver: Resolver,
  { sql, kind, expectations }: Derivation,
): Promise<Sources> {
  const { tokens, uses } = extractStreams(await tokenize(session, sql), kind);
  const ownSchemas = uses.map(({ schema }) => schema);
  const conditions = expectations.map(({ condition }) => `(${condition})`);
  const checked =
    conditions.length > 0 ? await checkQuery(session, `SELECT ${conditions.join(', ')}`) : undefined;
  const expanded = await expandViews(session, resolver, tokens, ownSchemas, { calls: checked?.calls });
  const { uses: others, macros, calls, information } = expanded;
  const { aggregates, isRowWise } = await macroReach(session, macros);
  const pinned = resolver.pinning();
  const streams = new Map<Table, Stream>();
  for (const { schema, name } of uses) {
    const source = await findSource(pinned, name);
    const stream = streams.get(source.table) ?? { ...source, names: [] };
    streams.set(source.table, stream);
    stream.names.push({ schema, table: name.table });
  }
  const reached = await reachedBy(session, pinned, expanded);
  return {
    ...reached,
    tokens,
    streams: [...streams.values()],
    tables: [...new Map(reached.tables.map((one) => [one.table, one])).values()],
    barrier: expanded.barriers[0]?.name,
    calls,
    aggregates,
    isPlain:
      isRowWise &&
      information.size === 0 &&
      reached.views.length === 0 &&
      !others.some(({ travel, feed }) => travel ?? feed),
  };
}
