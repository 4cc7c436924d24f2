// Parses the statements that change the state of a connection.
import { SiltError } from '../../base/errors.ts';
import { plainName, tableName } from '../../catalog/names.ts';
import type { Cursor, Grammar } from './cursor.ts';
import { type TableStatement, TABLES, type ViewStatement } from './tables.ts';

export type ConnectionStatement =
  | { kind: 'begin'; isReadOnly: boolean }
  | { kind: 'commit' }
  | { kind: 'rollback' }
  | { kind: 'use'; schema: string }
  | { kind: 'createTemporary'; create: TableStatement | ViewStatement };

const ISOLATION_LEVELS = [
  'SERIALIZABLE',
  'SNAPSHOT',
  'REPEATABLE READ',
  'READ COMMITTED',
  'READ UNCOMMITTED',
];

export function isConnectionStatement(statement: { kind: string }): statement is ConnectionStatement {
  return ['begin', 'commit', 'rollback', 'use', 'createTemporary'].includes(statement.kind);
}

function skipNoiseWord(cursor: Cursor): void {
  if (!cursor.take('TRANSACTION')) cursor.take('WORK');
}

/** Drivers name an isolation level. Every transaction gets the same one. */
function parseBegin(cursor: Cursor): ConnectionStatement {
  skipNoiseWord(cursor);
  let isReadOnly = false;
  while (cursor.peek()) {
    if (cursor.take('READ', 'ONLY')) isReadOnly = true;
    else if (cursor.take('ISOLATION', 'LEVEL')) {
      if (!ISOLATION_LEVELS.some((level) => cursor.take(...level.split(' '))))
        throw cursor.unexpected(ISOLATION_LEVELS.join(', '));
    } else if (!cursor.take('READ', 'WRITE') && !cursor.take(','))
      throw cursor.unexpected('READ ONLY, ISOLATION LEVEL or a semicolon');
  }
  return { kind: 'begin', isReadOnly };
}

function ending(kind: 'commit' | 'rollback'): (cursor: Cursor) => ConnectionStatement {
  return (cursor) => {
    skipNoiseWord(cursor);
    if (cursor.sees('TO'))
      throw new SiltError('unsupported', 'There are no savepoints. ROLLBACK undoes the whole transaction.');
    return { kind };
  };
}

function parseUse(cursor: Cursor): ConnectionStatement {
  if (cursor.peek(1) && !cursor.take('SCHEMA')) cursor.take('DATABASE');
  return { kind: 'use', schema: plainName(tableName([cursor.name('a schema name'), 'table']).schema) };
}

/** Each rule for a table or view has a twin with TEMP, and one with TEMPORARY. */
const TEMPORARY = Object.entries(TABLES)
  .filter(([start]) => start.startsWith('CREATE'))
  .flatMap(([start, parse]) =>
    ['TEMP', 'TEMPORARY'].map((word) => [
      start.split(' ').toSpliced(-1, 0, word).join(' '),
      (cursor: Cursor): ConnectionStatement => ({ kind: 'createTemporary', create: parse(cursor) }),
    ]),
  );

export const CONNECTION: Grammar<ConnectionStatement> = {
  BEGIN: parseBegin,
  'START TRANSACTION': parseBegin,
  COMMIT: ending('commit'),
  END: ending('commit'),
  ROLLBACK: ending('rollback'),
  ABORT: ending('rollback'),
  USE: parseUse,
  ...Object.fromEntries(TEMPORARY),
};
