// Cuts a statement into its clauses, as plain data. Queries and expressions stay tokens, for DuckDB to parse.
import { compareText } from '../../base/collections.ts';
import { shown, SiltError } from '../../base/errors.ts';
import type { Parameters } from '../../query/parameters.ts';
import { is, located, QUERY_STARTS, textOf, type Token } from '../../query/tokens.ts';
import { ADMIN, type AdminStatement } from './admin.ts';
import { ALTER, type AlterStatement } from './alter.ts';
import { Cursor, type Grammar } from './cursor.ts';
import { PIPELINES, type PipelineStatement } from './pipelines.ts';
import { type EditStatement, type Insert, ROWS } from './rows.ts';
import { SHARING, type SharingStatement } from './sharing.ts';
import { type QueryStatement, SHOW, type ShowStatement } from './show.ts';
import { TABLES, type TableStatement, type ViewStatement } from './tables.ts';

export type Statement =
  | QueryStatement
  | TableStatement
  | ViewStatement
  | AlterStatement
  | PipelineStatement
  | Insert
  | EditStatement
  | AdminStatement
  | ShowStatement
  | SharingStatement;

const GRAMMAR: Grammar<Statement> = {
  ...ADMIN,
  ...ALTER,
  ...PIPELINES,
  ...ROWS,
  ...SHARING,
  ...SHOW,
  ...TABLES,
};

/** The longest come first, since one start may be the beginning of another. */
const RULES = Object.entries(GRAMMAR)
  .map(([start, parse]) => ({ words: start.split(' '), parse }))
  .toSorted((a, b) => b.words.length - a.words.length);

function parseClauses(cursor: Cursor): Statement {
  if (is(cursor.peek(), ...QUERY_STARTS)) return { kind: 'query', query: cursor.query() };
  for (const { words, parse } of RULES) if (cursor.take(...words)) return parse(cursor);
  const alike = RULES.filter(({ words: [first = ''] }) => cursor.sees(first)).map(({ words }) =>
    words.join(' '),
  );
  const known =
    alike.length > 0 ? alike : ['SELECT', ...new Set(RULES.flatMap(({ words }) => words.slice(0, 1)))];
  const start = textOf([0, 1, 2, 3].flatMap((ahead) => cursor.peek(ahead) ?? []));
  throw new SiltError(
    'unsupported',
    `${shown(start)} does not start a statement that Siltlake runs. Begin with ${known.toSorted(compareText).join(', ')}.`,
  );
}

/**
 * `queries` are what DuckDB has yet to parse. Parameters in them stay parameters: `parameters` is read only by a
 * clause that takes a constant or stores its SQL as text, such as COMMENT or CHECK.
 */
export function parseStatement(
  tokens: readonly Token[],
  parameters?: Parameters,
): { statement: Statement; queries: Token[][] } {
  const cursor = new Cursor(tokens, parameters);
  try {
    const statement = parseClauses(cursor);
    cursor.expectEnd();
    return { statement, queries: cursor.queries };
  } catch (error) {
    throw located(error, cursor.culprit);
  }
}
