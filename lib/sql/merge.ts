import { SiltError } from '../base/errors.ts';
import { sameName } from '../protocol/schema.ts';
import { endOfValue } from '../query/time-travel.ts';
import { inserted, is, nameOf, skipGroup, type Token } from '../query/tokens.ts';
import type { Cursor } from './cursor.ts';
import { queryUnder } from './leading-with.ts';
import { editing } from './row-command.ts';
import { parseSet, parseTarget, parseValue, type RowClause } from './row-statement.ts';
import type { Command, Grammar } from './statement.ts';

/** Here `<=>` is Spark's equality, in which null matches null, and not DuckDB's distance between vectors. */
function parseCondition(cursor: Cursor, end: string): Token[] {
  return cursor.asExpression(
    cursor
      .until('a condition', end)
      .map((token) =>
        is(token, '<=>') ? { ...token, text: ' IS NOT DISTINCT FROM ', isSpaced: true } : token,
      ),
  );
}

function parseStar(cursor: Cursor): { allBut: string[] } {
  return { allBut: cursor.take('EXCEPT') ? cursor.list(() => cursor.name('a column name')) : [] };
}

function parseInsertAction(cursor: Cursor): RowClause['set'] {
  if (cursor.takeSymbol('*')) return parseStar(cursor);
  const paths = cursor.sees('(') ? cursor.list(() => cursor.dottedName('a column name')) : undefined;
  cursor.expect('VALUES');
  const values = cursor.list(() => parseValue(cursor));
  if (paths && paths.length !== values.length)
    throw new SiltError(
      'column_mismatch',
      `INSERT names ${paths.length} columns, but gives ${values.length} values.`,
    );
  return values.map((value, index) => ({ path: paths?.[index] ?? [], value }));
}

function parseClause(cursor: Cursor): RowClause {
  const isNot = cursor.take('NOT');
  cursor.expect('MATCHED');
  const kind = !isNot ? 'matched' : cursor.take('BY', 'SOURCE') ? 'bySource' : 'notMatched';
  if (kind === 'notMatched') cursor.take('BY', 'TARGET');
  const condition = cursor.take('AND') ? parseCondition(cursor, 'THEN') : undefined;
  cursor.expect('THEN');
  if (kind === 'notMatched') {
    cursor.expect('INSERT');
    return { kind, condition, set: parseInsertAction(cursor) };
  }
  if (cursor.take('DELETE')) return { kind, condition };
  if (!cursor.take('UPDATE', 'SET')) throw cursor.unexpected('UPDATE SET or DELETE');
  return {
    kind,
    condition,
    set: kind === 'matched' && cursor.takeSymbol('*') ? parseStar(cursor) : parseSet(cursor, 'WHEN'),
  };
}

/** The source is whatever may follow FROM. Its alias, or else its own name, is how the clauses call it. */
function parseSource(cursor: Cursor): { query: Token[]; alias: string } {
  const item = cursor.until('a table or query', 'ON');
  let last: Token | undefined;
  for (let at = 0; at < item.length; at = skipGroup(item, at)) {
    const isTravel =
      is(item[at], 'VERSION', 'TIMESTAMP', 'FOR') &&
      item.slice(at + 1, at + 4).some((token) => is(token, 'OF'));
    if (isTravel) at = endOfValue(item, item.findIndex((token, index) => index > at && is(token, 'OF')) + 1);
    if (nameOf(item[at]) !== undefined) last = item[at];
  }
  return {
    query: cursor.asQuery(
      queryUnder(cursor.head, [
        inserted('FROM', 'word'),
        ...item.map((token, at) => ({ ...token, isSpaced: token.isSpaced || at === 0 })),
      ]),
    ),
    alias: nameOf(last) ?? 'silt source',
  };
}

function parseMerge(cursor: Cursor): Command {
  const evolves = cursor.take('WITH', 'SCHEMA', 'EVOLUTION');
  cursor.expect('INTO');
  const target = parseTarget(cursor, 'USING');
  cursor.expect('USING');
  const source = parseSource(cursor);
  if (sameName(source.alias, target.alias))
    throw new SiltError(
      'invalid_sql',
      `The table and the source are both called ${source.alias}. Give one an alias.`,
    );
  cursor.expect('ON');
  const on = parseCondition(cursor, 'WHEN');
  const clauses: RowClause[] = [];
  do {
    cursor.expect('WHEN');
    const clause = parseClause(cursor);
    if (clauses.some(({ kind, condition }) => kind === clause.kind && !condition))
      throw new SiltError(
        'invalid_sql',
        'Of several WHEN clauses of one kind, only the last may go without AND: no row would get past it.',
      );
    clauses.push(clause);
  } while (cursor.peek());
  return editing({ operation: 'MERGE', ...target, merge: { ...source, on, evolves }, clauses }, [
    'updated',
    'deleted',
    'inserted',
  ]);
}

export const MERGE: Grammar = { MERGE: parseMerge };
