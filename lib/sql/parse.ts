// Cuts a statement into its clauses. Queries and expressions are left for DuckDB to parse.
import { present } from '../base/collections.ts';
import { shown, SiltError } from '../base/errors.ts';
import { inserted, is, located, textOf, type Token } from '../query/tokens.ts';
import { ALTER } from './alter.ts';
import { CREATE } from './create.ts';
import { Cursor } from './cursor.ts';
import { DROP } from './drop.ts';
import { GENERATE } from './generate.ts';
import { INSERT } from './insert.ts';
import { leadingWith } from './leading-with.ts';
import { MAINTENANCE } from './maintenance.ts';
import { MERGE } from './merge.ts';
import { PIPELINES } from './pipelines.ts';
import { RECIPIENTS } from './recipients.ts';
import { ROUTES } from './routes.ts';
import { SHARES } from './shares.ts';
import { SHOW_SHARING } from './show-sharing.ts';
import { SHOW } from './show.ts';
import { type Grammar, QUERY_STARTS, type Statement } from './statement.ts';
import { UPDATE_AND_DELETE } from './update.ts';
import { VERSIONS } from './versions.ts';
import { VIEWS } from './views.ts';

const GRAMMAR: Grammar = {
  ...ALTER,
  ...CREATE,
  ...DROP,
  ...GENERATE,
  ...INSERT,
  ...MAINTENANCE,
  ...MERGE,
  ...PIPELINES,
  ...UPDATE_AND_DELETE,
  ...ROUTES,
  ...RECIPIENTS,
  ...SHARES,
  ...SHOW,
  ...SHOW_SHARING,
  ...VERSIONS,
  ...VIEWS,
};

function parseClauses(cursor: Cursor, tokens: readonly Token[]): Statement {
  if (is(cursor.peek(), ...QUERY_STARTS)) return { writes: false, query: cursor.asQuery(cursor.rest()) };
  const starts = Object.keys(GRAMMAR);
  for (const start of starts.toSorted((a, b) => b.length - a.length))
    if (cursor.take(...start.split(' '))) return present(GRAMMAR[start])(cursor);
  const alike = starts.filter((start) => is(tokens[0], start.replace(/ .*/, '')));
  const known =
    alike.length > 0 ? alike : ['SELECT', ...new Set(starts.map((start) => start.replace(/ .*/, '')))];
  throw new SiltError(
    'unsupported',
    `${shown(textOf(tokens.slice(0, 4)))} does not start a statement that Siltlake runs. Begin with ${known.join(', ')}.`,
  );
}

export function parseStatement(tokens: readonly Token[]): Statement & { queries: Token[][] } {
  const head = leadingWith(tokens);
  const own = tokens.slice(head.length);
  const cursor = new Cursor(own, head);
  if (head.length > 0) cursor.asQuery([...head, inserted('SELECT 1')]);
  try {
    const statement = parseClauses(cursor, own);
    cursor.expectEnd();
    return { ...statement, queries: cursor.queries };
  } catch (error) {
    throw located(error, cursor.culprit);
  }
}
