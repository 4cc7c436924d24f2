import { SiltError } from '../base/errors.ts';
import { identifier, literal } from '../base/quote.ts';
import { referToAthena } from '../catalog/athena.ts';
import type { TableName } from '../catalog/names.ts';
import type { ReadVersions } from '../catalog/read-versions.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { Session } from '../engine/session.ts';
import type { Snapshot } from '../log/snapshot.ts';
import type { Scan } from '../table/scan/scan.ts';
import { ANY_ROW } from '../table/scan/skipping.ts';
import type { Table } from '../table/table.ts';
import { bindFeed } from './bindings.ts';
import { checkExpression } from './check.ts';
import { bindQuery, type Query } from './query.ts';
import { boundOf, type VersionOptions } from './parse/time-travel.ts';
import { depthChange, inserted, is, textOf, tokenize } from './parse/tokens.ts';

export interface ReadOptions extends VersionOptions {
  columns?: readonly string[];
  /** This is one SQL expression, with no subquery. */
  where?: string;
  limit?: number;
  /** Those that an earlier read gave, to read a view's tables as they were then. */
  versions?: ReadVersions;
}

async function condition(session: Session, where: string): Promise<string> {
  const tokens = await tokenize(session, where);
  let depth = 0;
  // The condition is put in brackets, which it must not be able to close.
  if (tokens.some((token) => is(token, ';') || (depth += depthChange(token)) < 0)) {
    throw new SiltError('invalid_sql', 'where must be one expression, with its brackets in pairs.');
  }
  await checkExpression(session, textOf(tokens), 'where');
  return textOf(tokens);
}

/** Binds the query for one table's rows. Its condition is the user's SQL, so it is checked and planned as any query is. */
export async function bindRows(
  session: Session,
  resolver: Resolver,
  name: TableName,
  { columns, where, limit, versions, ...version }: ReadOptions,
): Promise<Query> {
  const bound = boundOf(version);
  const clauses = [
    `SELECT ${columns?.length ? columns.map(identifier).join(', ') : '*'} FROM ${identifier(name.schema)}.${identifier(name.table)}`,
    bound && `${bound.unit} AS OF ${textOf(bound.expression)}`,
    where && `WHERE (${await condition(session, where)})`,
    limit !== undefined && `LIMIT ${literal(limit)}`,
  ];
  return bindQuery(session, resolver, await tokenize(session, clauses.filter(Boolean).join(' ')), {
    versions,
  });
}

/** Binds a table's changes between two versions, oldest first. */
export async function bindChanges(
  session: Session,
  table: Table,
  latest: Snapshot,
  versions: (number | string)[],
): Promise<Scan & Pick<Query, 'reads'>> {
  const feed = await bindFeed(
    session,
    table,
    latest,
    versions.map((version) => [inserted(literal(version))]),
  );
  const rows = await feed.scan({ filter: ANY_ROW }).catch((error: unknown) => referToAthena(error, [table]));
  return {
    ...rows,
    ...(await session.relation(`FROM (${rows.sql}) ORDER BY _commit_version`)),
    reads: [table],
  };
}
