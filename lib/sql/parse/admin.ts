// Parses the statements on maintenance, manifests and routes.
import type { TableName } from '../../catalog/names.ts';
import { is, stringOf, type Token } from '../../query/parse/tokens.ts';
import { parseColumnPaths } from './clauses/columns.ts';
import type { Cursor, Grammar } from './cursor.ts';
import { parseTarget } from './rows.ts';

export type AdminStatement =
  | { kind: 'optimize'; name: TableName; condition?: Token[]; zOrderBy?: string[][] }
  | { kind: 'purge'; name: TableName; alias: string; condition: Token[]; cascade: boolean; dryRun: boolean }
  | { kind: 'vacuum'; name: TableName; retainMs?: number }
  | { kind: 'vacuumDryRun'; name: TableName; retainMs?: number }
  | { kind: 'generateManifests'; name: TableName }
  | { kind: 'createRoute'; pattern: string; table: string; ifExists: 'fail' | 'keep' | 'replace' }
  | { kind: 'dropRoute'; pattern: string; ifExists: boolean };

const UNIT_MS = { HOURS: 3_600_000, HOUR: 3_600_000, DAYS: 86_400_000, DAY: 86_400_000 };

function parseRetention(cursor: Cursor): number {
  if (cursor.peek()?.kind !== 'number') throw cursor.unexpected('a number of hours');
  const count = Number(cursor.text('a number of hours').replaceAll('_', ''));
  const unit = Object.entries(UNIT_MS).find(([name]) => cursor.take(name));
  if (!unit) throw cursor.unexpected('HOURS or DAYS');
  return Math.min(Math.round(count * unit[1]), Number.MAX_SAFE_INTEGER);
}

function parsePattern(cursor: Cursor): string {
  const what = "a pattern in single quotes, such as 'acme/orders*'";
  if (stringOf(cursor.constant()) === undefined) throw cursor.unexpected(what);
  return cursor.text(what);
}

function parseRoute(cursor: Cursor, ifExists: 'fail' | 'keep' | 'replace'): AdminStatement {
  const pattern = parsePattern(cursor);
  cursor.expect('TO');
  return { kind: 'createRoute', pattern, table: cursor.text("a table's name"), ifExists };
}

export const ADMIN: Grammar<AdminStatement> = {
  OPTIMIZE: (cursor) => ({
    kind: 'optimize',
    name: cursor.tableName(),
    condition: cursor.take('WHERE') ? cursor.expression('a condition', 'ZORDER') : undefined,
    zOrderBy: cursor.take('ZORDER', 'BY') ? parseColumnPaths(cursor) : undefined,
  }),
  'PURGE FROM'(cursor) {
    const { name, alias } = parseTarget(cursor, 'WHERE', 'CASCADE', 'DRY');
    cursor.expect('WHERE');
    const tokens = cursor.until('a condition');
    // A column may be called `cascade` or `run`, so these are taken from the end.
    const takeLast = (...words: string[]): boolean =>
      tokens.length > words.length &&
      words.every((word, at) => is(tokens.at(at - words.length), word)) &&
      tokens.splice(-words.length).length > 0;
    const [early, dryRun, late] = [takeLast('CASCADE'), takeLast('DRY', 'RUN'), takeLast('CASCADE')];
    const condition = cursor.asExpression(tokens);
    return { kind: 'purge', name, alias, condition, cascade: early || late, dryRun };
  },
  VACUUM(cursor) {
    const [name, retainMs] = [cursor.tableName(), cursor.take('RETAIN') ? parseRetention(cursor) : undefined];
    return { kind: cursor.take('DRY', 'RUN') ? 'vacuumDryRun' : 'vacuum', name, retainMs };
  },
  GENERATE(cursor) {
    if (!cursor.take('SYMLINK_FORMAT_MANIFEST')) throw cursor.unexpected('symlink_format_manifest');
    cursor.expect('FOR', 'TABLE');
    return { kind: 'generateManifests', name: cursor.tableName() };
  },
  'CREATE ROUTE': (cursor) => parseRoute(cursor, cursor.take('IF', 'NOT', 'EXISTS') ? 'keep' : 'fail'),
  'CREATE OR REPLACE ROUTE': (cursor) => parseRoute(cursor, 'replace'),
  'DROP ROUTE'(cursor) {
    return { kind: 'dropRoute', ifExists: cursor.ifExists(), pattern: parsePattern(cursor) };
  },
};
