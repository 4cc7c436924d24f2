// Writes the schema before each bare name of a statement. Whatever stores the statement's SQL, such as a view, then
// means the same tables on any connection, and nothing below this layer knows of USE.
import { present } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import { identifier, literal } from '../../base/quote.ts';
import { storedMacros } from '../../catalog/macros.ts';
import { DEFAULT_SCHEMA, plainName } from '../../catalog/names.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { folded, type FunctionCall } from '../../query/check.ts';
import { isBuiltIn } from '../../query/functions/built-in.ts';
import { namesIn } from '../../query/parse/syntax.ts';
import { nameBeforeVersion } from '../../query/parse/time-travel.ts';
import { is, nameOf, stringOf, type Token } from '../../query/parse/tokens.ts';
import { live } from '../../table/table.ts';
import type { Statement } from '../parse/statement.ts';
import type { Parsed } from '../run.ts';
import { TEMPORARY_SCHEMA } from './temporaries.ts';

export interface NameScope {
  schema: string;
  isTemporary(name: string): boolean;
}

export interface Qualified {
  statement: Statement;
  /** It names this temporary table or view, and perhaps others. */
  temporary?: string;
}

/** The first name in these statements is not looked for among the temporary ones. */
const DEFINITIONS = new Set<Statement['kind']>([
  'createTable',
  'createTemporary',
  'createView',
  'createDerived',
  'cloneTable',
  'createLike',
  'registerTable',
  'undropTable',
  'createMacro',
  'dropMacro',
]);

/** Finds where each table name and each call starts, in the statement's queries, as indexes of its tokens. */
async function startsInQueries(
  { services }: Resolver,
  { tokens, queries }: Parsed,
): Promise<{ tables: number[]; calls: number[]; dotted: FunctionCall[] }> {
  if (queries.length === 0) return { tables: [], calls: [], dotted: [] };
  const found = await services.engine.withLockedSession(undefined, (session) => namesIn(session, queries));
  const keyOf = ({ place }: Token): string => `${place?.line}:${place?.column}`;
  const indexes = new Map(tokens.map((token, index) => [keyOf(token), index]));
  const tables = found.tables.flatMap((token) => {
    const at = indexes.get(keyOf(token));
    if (at === undefined) return [];
    if (tokens[at]?.text === token.text || tokens[at]?.kind === 'string') return at;
    // A stand-in has the place of the clause that it replaces.
    if (is(tokens[at], 'STREAM')) return at + (is(tokens[at + 1], '(') ? 2 : 1);
    return is(tokens[at], 'VERSION', 'TIMESTAMP') ? nameBeforeVersion(tokens, at) : [];
  });
  return {
    tables,
    calls: found.calls.flatMap((token) => indexes.get(keyOf(token)) ?? []),
    dotted: found.dotted,
  };
}

/** `COMMENT ON COLUMN a.b.c` names the table `a.b` if there is one, and otherwise `a`. */
async function commentsOnBareName(resolver: Resolver, parts: string[], scope: NameScope): Promise<boolean> {
  if (parts.length === 2 || scope.isTemporary(present(parts[0]))) return true;
  return !live((await resolver.read(parts.slice(0, 2).join('.'))).latest);
}

function isFeedAt(tokens: readonly Token[], at: number): boolean {
  return is(tokens[at - 2], 'TABLE_CHANGES') && tokens[at]?.kind === 'string';
}

function partsAt(tokens: readonly Token[], at: number): string[] {
  const text = nameOf(tokens[at]) ?? stringOf(tokens[at]) ?? '';
  if (isFeedAt(tokens, at)) return text.replaceAll(/["`]/g, '').split('.');
  return is(tokens[at + 1], '.') ? [text, nameOf(tokens[at + 2]) ?? ''] : [text];
}

function withSchemaAt(tokens: readonly Token[], at: number, schema: string): Token[] {
  const [token, name] = [present(tokens[at]), present(partsAt(tokens, at)[0])];
  if (isFeedAt(tokens, at)) return [{ ...token, text: literal(`${schema}.${name}`) }];
  const joined = { place: token.place, isSpaced: false };
  return [
    {
      ...token,
      kind: 'quoted',
      text: identifier(schema),
      isSpaced: token.isSpaced || !is(tokens[at - 1], '('),
    },
    { ...joined, kind: 'symbol', text: '.' },
    token.kind === 'string' ? { ...joined, kind: 'quoted', text: identifier(name) } : { ...token, ...joined },
  ];
}

/** Gives new tokens for the calls that mean something else in `schema`: its macros, and `current_schema()`. */
async function callsIn(
  resolver: Resolver,
  tokens: readonly Token[],
  { calls: starts, dotted }: { calls: number[]; dotted: FunctionCall[] },
  schema: string,
): Promise<[at: number, tokens: Token[]][]> {
  const nameAt = (at: number): string => nameOf(tokens[at])?.toLowerCase() ?? '';
  const calls = starts.filter((at) => nameAt(at) !== '' && is(tokens[at + 1], '('));
  const names = [...calls.map(nameAt), ...dotted.map(({ name }) => name)];
  const macros = names.every((name) => isBuiltIn(name)) ? [] : await storedMacros(resolver);
  const has = (owner: string, name: string): boolean =>
    macros.some((macro) => macro.schema === owner && macro.name === name);
  // In `x.f()` there is no place for the schema, and without it the call would mean another function.
  const chained = [
    ...calls.filter((at) => is(tokens[at - 1], '.')).map(nameAt),
    ...dotted.flatMap(({ name, qualifier = '' }) =>
      folded(qualifier) === DEFAULT_SCHEMA || has(folded(qualifier), name) ? [] : name,
    ),
  ].find((name) => has(schema, name));
  if (chained !== undefined)
    throw new SiltError(
      'invalid_sql',
      `The macro ${schema}.${chained} cannot be called as x.${chained}(). Write ${chained}(x).`,
    );
  return calls.flatMap((at): [number, Token[]][] => {
    if (has(schema, nameAt(at))) return [[at, withSchemaAt(tokens, at, schema)]];
    if (nameAt(at) !== 'current_schema' || !is(tokens[at + 2], ')')) return [];
    const value: Token = { ...present(tokens[at]), kind: 'string', text: literal(schema) };
    return [
      [at, [value]],
      [at + 1, []],
      [at + 2, []],
    ];
  });
}

export async function qualify(resolver: Resolver, parsed: Parsed, scope: NameScope): Promise<Qualified> {
  const { statement, tokens, names } = parsed;
  const isDefault = scope.schema === DEFAULT_SCHEMA;
  // A route's table is a text, which may hold parts of the pattern.
  if (statement.kind === 'createRoute' && !statement.table.includes('.') && !isDefault)
    return { statement: { ...statement, table: `${scope.schema}.${statement.table}` } };
  // So is a schedule's script, which runs on a connection of its own.
  if (statement.kind === 'createSchedule' && !isDefault)
    return { statement: { ...statement, sql: `USE ${identifier(scope.schema)}; ${statement.sql}` } };
  const { tables, ...calls } = await startsInQueries(resolver, parsed);
  const uses = [...names.map((name) => tokens.indexOf(name)), ...tables].map((at) => ({
    at,
    parts: partsAt(tokens, at),
  }));
  if (statement.kind === 'commentOnColumn' && (await commentsOnBareName(resolver, statement.parts, scope)))
    uses.push({ at: 'COMMENT ON COLUMN'.split(' ').length, parts: statement.parts.slice(0, 1) });
  const replacements = new Map(isDefault ? [] : await callsIn(resolver, tokens, calls, scope.schema));
  let temporary: string | undefined;
  for (const [index, { at, parts }] of uses.entries()) {
    const [name = '', given] = parts.toReversed();
    const isDefined = index === 0 && DEFINITIONS.has(statement.kind);
    const isTemporary =
      scope.isTemporary(name) && (given === undefined ? !isDefined : plainName(given) === TEMPORARY_SCHEMA);
    if (isTemporary) temporary = name;
    const schema =
      isTemporary || (isDefined && statement.kind === 'createTemporary') ? TEMPORARY_SCHEMA : scope.schema;
    if (given === undefined && schema !== DEFAULT_SCHEMA)
      replacements.set(at, withSchemaAt(tokens, at, schema));
  }
  if (replacements.size === 0) return { statement, temporary };
  return {
    statement: parsed.reparse(tokens.flatMap((token, at) => replacements.get(at) ?? token)),
    temporary,
  };
}
