import { identifier } from '../base/quote.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { TableName } from '../catalog/names.ts';
import { type ColumnInfo, columnsOf } from '../table/describe.ts';
import { type Resolved, mustExist } from '../table/table.ts';
import { bindQuery, columnsOfRelation, type QueryOptions } from './query.ts';
import { bracketed, inserted, type Token } from './parse/tokens.ts';

/** Works out the columns that a view of a query has today. It reads no data file. */
export function columnsOfQuery(
  resolver: Resolver,
  query: Token[],
  options: QueryOptions & { signal?: AbortSignal },
): Promise<ColumnInfo[]> {
  return resolver.services.engine.withLockedSession(options.signal, async (session) => {
    const empty = [inserted('FROM', 'word'), ...bracketed(query), inserted('LIMIT 0')];
    const bound = await bindQuery(session, resolver, empty, { ...options, isDescribed: true });
    // DuckDB runs some queries that it takes for no view, such as a PIVOT that finds its own columns.
    await session.run(`CREATE VIEW "silt trial" AS ${bound.sql}`);
    return columnsOfRelation(bound);
  });
}

/** Gives the columns of a table, or those of a view, which follow its tables. */
export async function columnsOfName(
  resolver: Resolver,
  name: TableName,
  { table, latest }: Resolved,
): Promise<ColumnInfo[]> {
  if (!table.view) return columnsOf(mustExist(table, latest));
  return columnsOfQuery(
    resolver,
    [inserted(`FROM ${identifier(name.schema)}.${identifier(name.table)}`)],
    {},
  );
}
