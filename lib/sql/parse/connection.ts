// Parses the statements that change the state of a connection.
import { SiltError } from '../../base/errors.ts';
import { plainName, tableName } from '../../catalog/names.ts';
import { located, type Token } from '../../query/parse/tokens.ts';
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

type Placed = Pick<Token, 'place'> & { statement: { kind: string } };

export function endsTransaction({ statement }: Placed): boolean {
  return statement.kind === 'commit' || statement.kind === 'rollback';
}

/** Refuses a script with no connection to outlast it, unless each of its transactions begins and ends. */
export function assertWholeTransactions(statements: readonly Placed[]): void {
  const refuse = (at: Placed, why: string): unknown =>
    located(new SiltError('invalid_sql', `${why} Nothing was run.`), at);
  let begin: Placed | undefined;
  for (const parsed of statements) {
    const isBegin = parsed.statement.kind === 'begin';
    if (isBegin && begin)
      throw refuse(parsed, 'A transaction is open here already, and transactions do not nest.');
    if (endsTransaction(parsed) && !begin)
      throw refuse(
        parsed,
        'No transaction is open here. Send BEGIN in the same script, or use a connection.',
      );
    if (isBegin || endsTransaction(parsed)) begin = isBegin ? parsed : undefined;
  }
  if (begin)
    throw refuse(
      begin,
      'This transaction has no COMMIT or ROLLBACK. End it in the same script, or use a connection.',
    );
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
