import { groupBy, present, sum } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { identifier } from '../base/quote.ts';
import type { Catalog, Found } from '../catalog/catalog.ts';
import { DEFAULT_SCHEMA, type TableName, tableName } from '../catalog/names.ts';
import type { Session } from '../engine/session.ts';
import { sqlOf } from '../formats/sql-types.ts';
import { liveFiles } from '../log/file-list.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { type Scan, scan } from '../table/scan.ts';
import { ANY_ROW, type Filter } from '../table/skipping.ts';
import { mustExist, snapshotAt, type Table } from '../table/table.ts';
import { checkExpression, checkQuery, folded } from './check.ts';
import { withPivotLists } from './pivot.ts';
import { planScans } from './plan.ts';
import { evaluateTravel, extractTravels, type Travel } from './time-travel.ts';
import { textOf, type Token } from './tokens.ts';

export interface Query extends Scan {
  /** The tables whose newest version it reads. */
  reads: Table[];
}

export interface QueryOptions {
  /** A table whose newest version is already settled, such as the target of a write. */
  pinned?: Found;
  skipsFiles?: boolean;
}

/** A name in the query, and the version that it stands for. */
interface Binding {
  schema: string;
  table: string;
  snapshot: Snapshot;
  current: Table | undefined;
  files: string;
}

async function bindTables(
  session: Session,
  catalog: Catalog,
  paths: string[][],
  travels: Travel[],
  pinned: Found | undefined,
): Promise<Binding[]> {
  const spellings = [
    ...groupBy(paths, (path) =>
      folded([DEFAULT_SCHEMA, ...path].slice(path.length > 1 ? 1 : 0).join('.')),
    ).values(),
  ].map(([path]) => present(path));
  const travelOf = (path: string[]): Travel | undefined =>
    travels.find(({ schema }) => path.length === 2 && schema === path[0]);
  const nameOf = (path: string[]): TableName => travelOf(path)?.name ?? tableName(path);
  // One query sees one newest version of each table, however often it names it.
  const newest = new Map(pinned && [[pinned.table.name, pinned]]);
  const found = await inParallel(spellings, (path) => catalog.find(nameOf(path)));
  const bindings: Binding[] = [];
  for (const [index, path] of spellings.entries()) {
    const { name } = present(found[index]).table;
    const { table, latest } = newest.get(name) ?? present(found[index]);
    newest.set(name, { table, latest });
    const travel = travelOf(path);
    const snapshot = await snapshotAt(
      table,
      mustExist(table, latest),
      travel && (await evaluateTravel(session, travel)),
    );
    const spelled = { schema: path.at(-2) ?? DEFAULT_SCHEMA, table: present(path.at(-1)) };
    bindings.push({
      ...spelled,
      snapshot,
      current: travel ? undefined : table,
      files: await liveFiles(session, snapshot),
    });
  }
  return bindings;
}

function nameSql({ schema, table }: Binding): string {
  return `${identifier(schema)}.${identifier(table)}`;
}

function standIn(binding: Binding): string {
  const columns = binding.snapshot.schema.fields.map(
    ({ name, type }) => `${identifier(name)} ${sqlOf(type)}`,
  );
  return `CREATE SCHEMA IF NOT EXISTS ${identifier(binding.schema)}; CREATE TABLE ${nameSql(binding)} (${columns.join(', ')});`;
}

/**
 * Checks a user's query and binds it to the lake, in a locked session that is then its own.
 * It is first planned against empty tables, to learn which files each scan can skip.
 */
export async function bindQuery(
  session: Session,
  catalog: Catalog,
  written: readonly Token[],
  options: QueryOptions = {},
): Promise<Query> {
  const { tokens, travels } = extractTravels(written);
  for (const { expression, unit } of travels)
    await checkExpression(session, expression, `The value after ${unit} AS OF`);
  const { tables } = await checkQuery(session, textOf(withPivotLists(tokens)));
  const sql = textOf(tokens);
  const bindings = await bindTables(session, catalog, tables, travels, options.pinned);

  // Planning and running share a transaction, so that they agree on now().
  await session.enterPrivateCatalog();
  const scans: Scan[] = [];
  if (bindings.length > 0) {
    await session.run(bindings.map(standIn).join('\n'));
    const planned = options.skipsFiles === false ? undefined : await planScans(session, sql);
    const views: string[] = [];
    for (const binding of bindings) {
      const own = planned?.filter(
        ({ schema, table }) => folded(`${schema}.${table}`) === folded(`${binding.schema}.${binding.table}`),
      );
      const filter: Filter = { op: 'or', filters: own?.map((read) => read.filter) ?? [ANY_ROW] };
      const rows = await scan(session, binding.snapshot, binding.files, {
        filter,
        columns: own?.flatMap((read) => read.columns),
      });
      scans.push(rows);
      views.push(`DROP TABLE ${nameSql(binding)}; CREATE VIEW ${nameSql(binding)} AS ${rows.sql};`);
    }
    await session.run(views.join('\n'));
  }
  const total = (count: 'inputBytes' | 'filesRead' | 'filesSkipped'): number =>
    sum(scans.map((rows) => rows[count]));
  return {
    ...(await session.relation(sql)),
    inputBytes: total('inputBytes'),
    filesRead: total('filesRead'),
    filesSkipped: total('filesSkipped'),
    reads: bindings.flatMap(({ current }) => current ?? []),
  };
}
