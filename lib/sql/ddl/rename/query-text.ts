// Makes a stored query read a table under its new name. The parser decides which words name the table.
import { hasCode } from '../../../base/errors.ts';
import { identifier, literal } from '../../../base/quote.ts';
import { DEFAULT_SCHEMA, plainName, qualified, type TableName } from '../../../catalog/names.ts';
import type { Session } from '../../../engine/session.ts';
import type { Derivation } from '../../../pipelines/derivation.ts';
import { extractStreams } from '../../../pipelines/sources.ts';
import { checkQuery } from '../../../query/check.ts';
import { withPivotLists } from '../../../query/parse/pivot.ts';
import { extractFeeds } from '../../../query/parse/table-changes.ts';
import { extractTravels } from '../../../query/parse/time-travel.ts';
import { inserted, is, nameOf, stringOf, textOf, type Token, tokenize } from '../../../query/parse/tokens.ts';

export interface NameChange {
  from: TableName;
  to: TableName;
}

function isName(parts: readonly (string | undefined)[], name: TableName): boolean {
  const [table = '', schema = DEFAULT_SCHEMA, ...more] = parts.toReversed();
  return more.length === 0 && plainName(schema) === name.schema && plainName(table) === name.table;
}

/** Counts a query's mentions of the table. It gives undefined if the tokens are no query. */
async function mentionsOf(
  session: Session,
  written: readonly Token[],
  kind: Derivation['kind'],
  name: TableName,
): Promise<number | undefined> {
  try {
    const { tokens: plain, uses } = extractStreams(written, kind);
    const { tokens: withoutFeeds, feeds } = extractFeeds(plain, 0);
    const { tokens, travels } = extractTravels(withoutFeeds, 0);
    const { tables } = await checkQuery(session, textOf(withPivotLists(tokens)));
    const cutOut = [...uses, ...feeds, ...travels].map((use) => [use.name.schema, use.name.table]);
    return [...tables, ...cutOut].filter((parts) => isName(parts, name)).length;
  } catch (error) {
    if (hasCode(error, 'invalid_sql', 'invalid_name', 'forbidden_sql')) return undefined;
    throw error;
  }
}

/** The schema is always named, so that no WITH clause can capture the name. */
function spellings({ schema, table }: TableName): Token[][] {
  const dot: Token = { kind: 'symbol', text: '.', isSpaced: false };
  const bare = (text: string): Token => ({ kind: 'word', text, isSpaced: false });
  const quoted = (text: string): Token => ({ kind: 'quoted', text: identifier(text), isSpaced: false });
  const forms = [schema, table].every((part) => /^[a-z_]\w*$/.test(part)) ? [bare, quoted] : [quoted];
  return forms.map((form) => [{ ...form(schema), isSpaced: true }, dot, form(table)]);
}

/** Lists what the query might become if the table is named at `at`, the better spellings first. */
function rewritesAt(tokens: readonly Token[], at: number, { from, to }: NameChange): Token[][] {
  const text = is(tokens[at - 2], 'TABLE_CHANGES') ? stringOf(tokens[at]) : undefined;
  if (text !== undefined) return [tokens.with(at, inserted(literal(qualified(to))))];
  const length = is(tokens[at + 1], '.') ? 3 : 1;
  const parts = [tokens[at], ...(length > 1 ? [tokens[at + 2]] : [])];
  const own = parts.at(-1);
  if (!own || is(tokens[at - 1], '.') || parts.some((part) => nameOf(part) === undefined)) return [];
  if (!isName(parts.map(nameOf), from)) return [];
  const isStream = is(tokens[at - 1], '(') && is(tokens[at - 2], 'STREAM');
  // The query may qualify columns by the old name, which then has to stay as an alias.
  const isUsed = tokens.some(
    (token) => token !== own && nameOf(token)?.toLowerCase() === nameOf(own)?.toLowerCase(),
  );
  const alias = [inserted('AS', 'word'), { ...own, isSpaced: true }];
  return spellings(to).flatMap(([first, ...rest]) => {
    const name = first ? [{ ...first, isSpaced: tokens[at]?.isSpaced ?? true }, ...rest] : rest;
    const renamed = tokens.toSpliced(at, length, ...name);
    const end = at + name.length + Number(isStream);
    // An alias comes after any time travel, such as VERSION AS OF 3.
    const places = isUsed ? [end, ...(is(renamed[end], 'VERSION', 'TIMESTAMP') ? [end + 4] : [])] : [];
    return [...places.map((place) => renamed.toSpliced(place, 0, ...alias)), renamed];
  });
}

/** Drops the schema from each `schema.table.column`, since an alias has none. */
function withShortColumns(tokens: readonly Token[], from: TableName): Token[] {
  const startsAt = (at: number): boolean =>
    is(tokens[at + 1], '.') &&
    is(tokens[at + 3], '.') &&
    isName(
      [tokens[at], tokens[at + 2]].map((part) => nameOf(part) ?? ''),
      from,
    );
  return tokens.flatMap((token, at) => {
    if (startsAt(at) || startsAt(at - 1)) return [];
    return startsAt(at - 2) ? { ...token, isSpaced: true } : token;
  });
}

/** Gives the query as it is, if it does not read the table. */
export async function withRenamedTable(
  session: Session,
  sql: string,
  change: NameChange,
  kind: Derivation['kind'] = 'materialized view',
): Promise<string> {
  const written = await tokenize(session, sql);
  let left = (await mentionsOf(session, written, kind, change.from)) ?? 0;
  if (left === 0) return sql;
  let tokens = withShortColumns(written, change.from);
  for (let at = 0; at < tokens.length && left > 0; at++) {
    for (const rewritten of rewritesAt(tokens, at, change)) {
      const mentions = (await mentionsOf(session, rewritten, kind, change.from)) ?? left;
      const gained = (await mentionsOf(session, rewritten, kind, change.to)) ?? 0;
      if (mentions >= left || gained <= ((await mentionsOf(session, tokens, kind, change.to)) ?? 0)) continue;
      [tokens, left] = [rewritten, mentions];
      break;
    }
  }
  return textOf(tokens);
}
