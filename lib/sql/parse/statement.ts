// Cuts a statement into its clauses, as plain data. Queries and expressions stay tokens, for DuckDB to parse.
import { compareText } from '../../base/collections.ts';
import { shown, SiltError } from '../../base/errors.ts';
import type { Parameters } from '../../query/parse/parameters.ts';
import { is, located, nameOf, QUERY_STARTS, textOf, type Token } from '../../query/parse/tokens.ts';
import { ADMIN } from './admin.ts';
import { ALTER } from './alter.ts';
import { AUTOMATION } from './automation.ts';
import { CONNECTION } from './connection.ts';
import { Cursor } from './cursor.ts';
import { PIPELINES } from './pipelines.ts';
import { ROWS } from './rows.ts';
import { SCHEMAS } from './schemas.ts';
import { SHARING } from './sharing.ts';
import { SHOW } from './show.ts';
import { TABLES } from './tables.ts';
import { USERS } from './users.ts';

const GRAMMARS = [
  ADMIN,
  ALTER,
  CONNECTION,
  AUTOMATION,
  PIPELINES,
  ROWS,
  SCHEMAS,
  SHARING,
  SHOW,
  TABLES,
  USERS,
];

export type Statement = ReturnType<(typeof GRAMMARS)[number][string]>;

export interface ParsedStatement extends Pick<Token, 'place'> {
  statement: Statement;
  /** DuckDB has yet to parse these queries and expressions of it. */
  queries: Token[][];
  /** Each table name outside its queries starts with one of these tokens. */
  names: Token[];
  summary: string;
}

/** The longest rules come first, since one's first words may be the beginning of another's. */
const RULES = GRAMMARS.flatMap((grammar) => Object.entries<(cursor: Cursor) => Statement>(grammar))
  .map(([start, parse]) => ({ start, words: start.split(' '), parse }))
  .toSorted((a, b) => b.words.length - a.words.length);

/** Gives a statement's first words, such as `DELETE FROM orders`. They end before any value could. */
function summaryOf(tokens: readonly Token[]): string {
  if (is(tokens[0], ...QUERY_STARTS)) return 'A query';
  const ends = (token: Token): boolean =>
    is(token, 'WHERE', 'SET', 'USING', 'AS', 'VALUES', 'SELECT', 'RETAIN', 'ZORDER') ||
    (nameOf(token) === undefined && !is(token, '.'));
  const end = tokens.findIndex(ends);
  return textOf(tokens.slice(0, end < 0 ? undefined : end)).slice(0, 200);
}

function parseClauses(cursor: Cursor): Statement {
  if (is(cursor.peek(), ...QUERY_STARTS)) return { kind: 'query', query: cursor.query() };
  for (const { words, parse } of RULES) if (cursor.take(...words)) return parse(cursor);
  const alike = RULES.filter(({ words }) => cursor.sees(...words.slice(0, 1))).map(({ start }) => start);
  const known = alike[0] ? alike : ['SELECT', ...new Set(RULES.flatMap(({ words }) => words.slice(0, 1)))];
  const found = textOf([0, 1, 2, 3].flatMap((ahead) => cursor.peek(ahead) ?? []));
  throw new SiltError(
    'unsupported',
    `${shown(found)} does not start a statement that Siltlake runs. Begin with ${known.toSorted(compareText).join(', ')}.`,
  );
}

/** A parameter stays one, except in a clause that takes a constant or stores SQL as text, such as COMMENT or CHECK. */
export function parseStatement(tokens: readonly Token[], parameters?: Parameters): ParsedStatement {
  const cursor = new Cursor(tokens, parameters);
  try {
    const statement = parseClauses(cursor);
    cursor.expectEnd();
    return {
      statement,
      queries: cursor.queries,
      names: cursor.names,
      summary: summaryOf(tokens),
      place: tokens[0]?.place,
    };
  } catch (error) {
    throw located(error, cursor.culprit);
  }
}
