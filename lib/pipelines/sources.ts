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
import { macroReach } from '../query/functions/macro-reach.ts';
import { inserted, is, nameOf, skipGroup, type Token, tokenize } from '../query/tokens.ts';
import { type CalledMacro, expandViews } from '../query/views.ts';
import type { LiveTable, Table } from '../table/table.ts';
import type { Derivation } from './derivation.ts';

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
  const {
    uses: others,
    views,
    queries,
    macros,
    calls,
    information,
  } = await expandViews(session, resolver, tokens, ownSchemas, { calls: checked?.calls });
  const { aggregates, isRowWise } = await macroReach(session, macros);
  const pinned = resolver.pinning();
  const find = async (name: TableName): Promise<LiveTable> => {
    const source = await pinned.readTable(name);
    assertReadable(source.table.name, source.latest);
    return source;
  };
  const streams = new Map<Table, Stream>();
  for (const { schema, name } of uses) {
    const source = await find(name);
    const stream = streams.get(source.table) ?? { ...source, names: [] };
    streams.set(source.table, stream);
    stream.names.push({ schema, table: name.table });
  }
  const tables = await inParallel(others, ({ name }) => find(name), 1);
  // Each view is there twice: as its body, and then under its name.
  const named = views.filter((_, index) => index % 2 === 1);
  return {
    tokens,
    streams: [...streams.values()],
    tables: [...new Map(tables.map((one) => [one.table, one])).values()],
    views: await inParallel(named, ({ schema, table }) =>
      resolver.resolve(tableName([schema, table]), 'read'),
    ),
    macros,
    calls,
    aggregates,
    isPlain:
      isRowWise &&
      information.size === 0 &&
      views.length === 0 &&
      !others.some(({ travel, feed }) => travel ?? feed),
    readsClock: information.size > 0 || queries.some(readsClock),
  };
}
