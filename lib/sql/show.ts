import type { Catalog } from '../catalog/catalog.ts';
import type { TableName } from '../catalog/names.ts';
import { searchTables } from '../catalog/search.ts';
import type { Listing } from '../formats/result.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { withState } from '../pipelines/lineage.ts';
import { sameName } from '../protocol/schema.ts';
import { viewColumns } from '../query/query-columns.ts';
import { inserted, is } from '../query/tokens.ts';
import {
  type ColumnInfo,
  columnsOf,
  describeColumns,
  describeDetail,
  describeHistory,
  describeView,
  type TableDetail,
} from '../table/describe.ts';
import { mustExist, type Table } from '../table/table.ts';
import type { Cursor } from './cursor.ts';
import { parseName } from './shares.ts';
import { showRecipients, showShares } from './show-sharing.ts';
import { type Command, type Grammar, QUERY_STARTS, reading, type Statement } from './statement.ts';

export function about(
  name: TableName,
  list: (snapshot: Snapshot, table: Table) => Listing<object> | Promise<Listing<object>>,
): Command {
  return reading(async (catalog) => {
    const { table, latest } = await catalog.find(name);
    return list(mustExist(table, latest), table);
  });
}

async function columnsByName(catalog: Catalog, name: TableName): Promise<ColumnInfo[]> {
  const { table, latest } = await catalog.find(name);
  return table.view ? viewColumns(catalog, name) : columnsOf(mustExist(table, latest));
}

async function detailOf(catalog: Catalog, name: TableName): Promise<Listing<TableDetail>> {
  const { table, latest } = await catalog.find(name);
  if (table.view) return describeView(table, table.view);
  const snapshot = mustExist(table, latest);
  return withState(catalog, { table, latest: snapshot }, await describeDetail(table, snapshot));
}

function describing(
  name: TableName,
  list: (catalog: Catalog, name: TableName) => Promise<Listing<object>>,
): Command {
  return reading((catalog) => list(catalog, name));
}

function parseDescribe(cursor: Cursor): Statement {
  // A table may itself be named `history` or `detail`.
  const takeWord = (word: string): boolean =>
    cursor.peek(1) !== undefined && !is(cursor.peek(1), '.') && cursor.take(word);
  if (takeWord('HISTORY')) {
    const name = cursor.tableName();
    const limit = cursor.take('LIMIT') ? cursor.integer('a number of versions') : undefined;
    return about(name, (snapshot, table) => describeHistory(table, snapshot, limit));
  }
  if (takeWord('SHARE')) return showShares(parseName(cursor, 'share'));
  if (takeWord('RECIPIENT')) return showRecipients(parseName(cursor, 'recipient'));
  if (takeWord('DETAIL')) return describing(cursor.tableName(), detailOf);
  const isQuery =
    !takeWord('TABLE') &&
    (is(cursor.peek(), ...QUERY_STARTS) || [3, 4, 5, 6].some((ahead) => is(cursor.peek(ahead), 'OF')));
  return isQuery
    ? { writes: false, query: cursor.asQuery([inserted('DESCRIBE', 'word'), ...cursor.rest()]) }
    : describing(cursor.tableName(), async (catalog, name) =>
        describeColumns(await columnsByName(catalog, name)),
      );
}

export const SHOW: Grammar = {
  'SHOW TABLES'(cursor) {
    const only = cursor.take('IN') || cursor.take('FROM') ? cursor.name('a schema') : undefined;
    return reading(async (catalog) => {
      const { columns, rows } = await searchTables(catalog);
      return { columns, rows: rows.filter(({ schema }) => sameName(schema, only ?? schema)) };
    });
  },
  'SHOW TBLPROPERTIES': (cursor) =>
    about(cursor.tableName(), ({ metadata }) => ({
      columns: { key: 'string', value: 'string' },
      rows: Object.entries(metadata.configuration).map(([key, value]) => ({ key, value })),
    })),
  DESCRIBE: parseDescribe,
  DESC: parseDescribe,
};
