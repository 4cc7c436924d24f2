import type { Catalog } from '../catalog/catalog.ts';
import type { TableName } from '../catalog/names.ts';
import type { Listing } from '../formats/result.ts';
import { badRowsName } from '../ingest/bad-rows.ts';
import { findHolders } from '../ingest/purged-files.ts';
import type { Binder } from '../maintenance/condition.ts';
import { NOTHING_OPTIMIZED, optimize } from '../maintenance/optimize.ts';
import { recordedSteps, recordStore } from '../maintenance/record.ts';
import { vacuum, vacuumable } from '../maintenance/vacuum.ts';
import { arrayOf } from '../protocol/schema.ts';
import { is, textOf, type Token } from '../query/tokens.ts';
import { mustExist } from '../table/table.ts';
import { bindEdit } from './bind-edit.ts';
import type { Cursor } from './cursor.ts';
import { parseColumnPaths } from './parse-column.ts';
import { purgeThrough } from './purge-derived.ts';
import { parseTarget, type RowStatement } from './row-statement.ts';
import { committing, type Grammar, reading } from './statement.ts';

const UNIT_MS = { HOURS: 3_600_000, HOUR: 3_600_000, DAYS: 86_400_000, DAY: 86_400_000 };

const NAMES = arrayOf('string');
const PURGED_COLUMNS = {
  table: 'string',
  version: 'long',
  numDeletedRows: 'long',
  lostVersions: 'string',
  lostTags: NAMES,
  landingFiles: NAMES,
  quarantinedFiles: NAMES,
  otherTables: NAMES,
} as const;

function counts(row: object): Listing<object> {
  return { columns: Object.fromEntries(Object.keys(row).map((name) => [name, 'long'])), rows: [row] };
}

function parseRetention(cursor: Cursor): number {
  if (cursor.peek()?.kind !== 'number') throw cursor.unexpected('a number of hours');
  const count = Number(cursor.text('a number of hours').replaceAll('_', ''));
  const unit = Object.entries(UNIT_MS).find(([name]) => cursor.take(name));
  if (!unit) throw cursor.unexpected('HOURS or DAYS');
  return Math.min(Math.round(count * unit[1]), Number.MAX_SAFE_INTEGER);
}

/** Binds a condition on a table's rows, as DELETE does. */
function binder(catalog: Catalog, statement: RowStatement): Binder {
  return async (session, table, base) => (await bindEdit(session, catalog, table, base, statement)).edit;
}

function deleting(operation: string, name: TableName, alias: string, condition: Token[]): RowStatement {
  return { operation, name, alias, clauses: [{ kind: 'bySource', condition }] };
}

export const MAINTENANCE: Grammar = {
  OPTIMIZE(cursor) {
    const name = cursor.tableName();
    const condition = cursor.take('WHERE') ? cursor.expression('a condition', 'ZORDER') : undefined;
    const zOrderBy = cursor.take('ZORDER', 'BY') ? parseColumnPaths(cursor) : undefined;
    return committing(
      async (catalog, options) =>
        optimize(await catalog.locate(name), {
          ...options,
          zOrderBy,
          where: condition && {
            text: textOf(condition),
            bind: binder(catalog, deleting('OPTIMIZE', name, name.table, condition)),
          },
        }),
      (written) => ({ ...NOTHING_OPTIMIZED, ...written.counts }),
    );
  },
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
    cursor.asExpression(tokens);
    return {
      // Even a dry run looks into landing and quarantine, which are not a reader's to see.
      writes: true,
      async run(catalog, options) {
        const bind = (condition: Token[]): Binder =>
          binder(catalog, deleting('PURGE', name, alias, condition));
        const rows = await purgeThrough(
          catalog,
          await catalog.locate(name),
          {
            ...options,
            dryRun,
            cascade: early || late,
            bind: bind(tokens),
            badRowsName,
            holders: (table, evidence) =>
              findHolders(table, catalog.storage, evidence, { ...options, dryRun }),
          },
          bind,
        );
        return { columns: PURGED_COLUMNS, rows };
      },
    };
  },
  'SHOW MAINTENANCE'(cursor) {
    const name = cursor.tableName();
    return reading(async (catalog) => {
      const table = await catalog.locate(name);
      const rows = await recordedSteps(recordStore(catalog, table));
      if (rows.length === 0) mustExist(table, await table.log.latest());
      return {
        columns: {
          at: 'timestamp',
          trigger: 'string',
          action: 'string',
          outcome: 'string',
          reason: 'string',
        },
        rows,
      };
    });
  },
  VACUUM(cursor) {
    const name = cursor.tableName();
    const retainMs = cursor.take('RETAIN') ? parseRetention(cursor) : undefined;
    if (cursor.take('DRY', 'RUN'))
      return reading(async (catalog, options) => {
        const table = await catalog.locate(name);
        const files = await vacuumable(catalog, table, { ...options, retainMs });
        return {
          columns: { path: 'string', size: 'long' },
          rows: files.map(({ key, size }) => ({ path: table.log.store.url(key), size })),
        };
      });
    return {
      writes: true,
      run: async (catalog, options) =>
        counts(await vacuum(catalog, await catalog.locate(name), { ...options, retainMs })),
    };
  },
};
