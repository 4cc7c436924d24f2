// Parses SHOW and DESCRIBE.
import { type TableName, tableName } from '../../catalog/names.ts';
import { inserted, is, QUERY_STARTS, type Token } from '../../query/parse/tokens.ts';
import type { Cursor, Grammar } from './cursor.ts';
import { parseName, type SharingListing } from './sharing.ts';

export type QueryStatement = { kind: 'query'; query: Token[] };

export type ShowStatement =
  | { kind: 'showTables'; schema?: string }
  | { kind: 'showViews'; schema?: string }
  | { kind: 'showRoutes' }
  | { kind: 'showProperties'; name: TableName }
  | { kind: 'showCreate'; name: TableName }
  | { kind: 'showTags'; name: TableName }
  | { kind: 'showMaintenance'; name: TableName }
  | { kind: 'describeColumns'; name: TableName }
  | { kind: 'describeExtended'; name: TableName }
  | { kind: 'showColumns'; name: TableName }
  | { kind: 'explain'; query: Token[]; runs: boolean }
  | { kind: 'describeDetail'; name: TableName }
  | { kind: 'describeHistory'; name: TableName; limit?: number };

function parseSchema(cursor: Cursor): string | undefined {
  return cursor.take('IN') || cursor.take('FROM') ? cursor.name('a schema') : undefined;
}

function parseDescribe(cursor: Cursor): ShowStatement | SharingListing | QueryStatement {
  // A table may itself be named `history` or `detail`.
  const takeWord = (word: string): boolean =>
    cursor.peek(1) !== undefined && !is(cursor.peek(1), '.') && cursor.take(word);
  if (takeWord('HISTORY')) {
    const name = cursor.tableName();
    const limit = cursor.take('LIMIT') ? cursor.integer('a number of versions') : undefined;
    return { kind: 'describeHistory', name, limit };
  }
  if (takeWord('SHARE')) return { kind: 'showShares', share: parseName(cursor, 'share') };
  if (takeWord('RECIPIENT')) return { kind: 'showRecipients', recipient: parseName(cursor, 'recipient') };
  if (takeWord('DETAIL')) return { kind: 'describeDetail', name: cursor.tableName() };
  const isTable = takeWord('TABLE');
  if (takeWord('EXTENDED') || takeWord('FORMATTED'))
    return { kind: 'describeExtended', name: cursor.tableName() };
  const isQuery =
    !isTable &&
    (is(cursor.peek(), ...QUERY_STARTS) || [3, 4, 5, 6].some((ahead) => is(cursor.peek(ahead), 'OF')));
  if (!isQuery) return { kind: 'describeColumns', name: cursor.tableName() };
  return { kind: 'query', query: cursor.asQuery([inserted('DESCRIBE', 'word'), ...cursor.rest()]) };
}

export const SHOW: Grammar<ShowStatement | SharingListing | QueryStatement> = {
  DESCRIBE: parseDescribe,
  DESC: parseDescribe,
  EXPLAIN: (cursor) => ({ kind: 'explain', runs: cursor.take('ANALYZE'), query: cursor.query() }),
  'SHOW COLUMNS'(cursor) {
    if (!cursor.take('FROM')) cursor.expect('IN');
    const name = cursor.tableName();
    const schema = parseSchema(cursor);
    return { kind: 'showColumns', name: schema === undefined ? name : tableName([schema, name.table]) };
  },
  'SHOW TABLES': (cursor) => ({ kind: 'showTables', schema: parseSchema(cursor) }),
  'SHOW VIEWS': (cursor) => ({ kind: 'showViews', schema: parseSchema(cursor) }),
  'SHOW ROUTES': () => ({ kind: 'showRoutes' }),
  'SHOW TBLPROPERTIES': (cursor) => ({ kind: 'showProperties', name: cursor.tableName() }),
  'SHOW CREATE'(cursor) {
    if (
      !['TABLE', 'VIEW', 'STREAMING TABLE', 'MATERIALIZED VIEW'].some((kind) =>
        cursor.take(...kind.split(' ')),
      )
    )
      throw cursor.unexpected('TABLE or VIEW');
    return { kind: 'showCreate', name: cursor.tableName() };
  },
  'SHOW MAINTENANCE': (cursor) => ({ kind: 'showMaintenance', name: cursor.tableName() }),
  'SHOW TAGS'(cursor) {
    if (cursor.peek(1)) ['IN', 'FROM', 'FOR', 'ON'].some((word) => cursor.take(word));
    if (cursor.peek(1)) cursor.take('TABLE');
    return { kind: 'showTags', name: cursor.tableName() };
  },
};
