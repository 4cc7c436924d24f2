// An edit runs a user's expressions many times, on a few files each. They are checked and bound once, in one
// query that is never run. Its plan says which of the table's files and columns they need.
import { present } from '../../base/collections.ts';
import { identifier } from '../../base/quote.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { Session } from '../../engine/session.ts';
import { sameName } from '../../protocol/schema/schema.ts';
import type { Binding } from '../../query/bindings.ts';
import { bindQuery, type Query } from '../../query/query.ts';
import {
  inserted,
  is,
  isQuery,
  joined,
  nameOf,
  skipGroup,
  textOf,
  type Token,
} from '../../query/parse/tokens.ts';
import { type RowEdit, SOURCE } from '../../table/rows/edit.ts';
import { noRows, type ScanOptions } from '../../table/scan/scan.ts';
import type { LiveTable } from '../../table/table.ts';
import type { RowClause, RowStatement } from '../parse/rows.ts';

const SCHEMA = 'silt target';

export interface Probed {
  /** Gives an expression or query of the statement as it is to be run. */
  tokensOf(tokens: Token[]): Token[];
  sqlOf(tokens: Token[]): string;
  needs: Pick<RowEdit, 'filter' | 'findColumns' | 'valueColumns'>;
  query: Query;
}

/**
 * The table and the source go by one name each, so `silver.orders.id` becomes `orders.id`. Subqueries stay as they
 * are: there the short name could mean another table.
 */
function withoutSchemas(tokens: Token[], { name, alias, merge }: RowStatement): Token[] {
  if (isQuery(tokens)) return tokens;
  const isAt = (at: number, word: string | undefined): boolean =>
    sameName(nameOf(tokens[at]) ?? '.', word ?? '');
  const [schema, dot, table] = merge?.query.slice(-3) ?? [];
  const names = [[name.schema, alias], ...(is(dot, '.') ? [[nameOf(schema), nameOf(table)]] : [])];
  const kept: Token[] = [];
  for (let at = 0; at < tokens.length;) {
    const end = skipGroup(tokens, at);
    const isLong = !is(tokens[at - 1], '.') && is(tokens[at + 1], '.') && is(tokens[at + 3], '.');
    if (isLong && names.some(([first, second]) => isAt(at, first) && isAt(at + 2, second))) {
      kept.push({ ...present(tokens[at + 2]), isSpaced: true });
      at += 3;
    } else kept.push(...tokens.slice(at, (at = isQuery(tokens.slice(at + 1, end - 1)) ? end : at + 1)));
  }
  return kept;
}

/** `input` is a query whose rows the statement writes. */
export async function probe(
  session: Session,
  resolver: Resolver,
  pinned: LiveTable,
  statement: RowStatement,
  input?: Token[],
): Promise<Probed> {
  const { alias, merge, clauses } = statement;
  const sql = (text: string): Token[] => [inserted(text)];
  const brackets = new Map<Token[], Token>();
  const part = (tokens: Token[]): Token[] => {
    if (!brackets.has(tokens)) brackets.set(tokens, inserted('(', 'symbol'));
    return [present(brackets.get(tokens)), ...withoutSchemas(tokens, statement), inserted(')', 'symbol')];
  };
  const target = (role: string): string => `${identifier(SCHEMA)}.${role} AS ${identifier(alias)}`;
  const source = `${SOURCE} AS ${identifier(merge?.alias ?? '')}`;
  // In WHERE, an aggregate or a window is refused, as it must be.
  const using = (from: string, expressions: (Token[] | undefined)[]): Token[][] => {
    const parts = expressions.flatMap((tokens) => (tokens ? [part(tokens)] : []));
    return parts.length > 0
      ? [[...sql(`SELECT 1 FROM ${from} WHERE hash(`), ...joined(parts, ','), ...sql(') = 0')]]
      : [];
  };
  const of = (kind: RowClause['kind']): RowClause[] => clauses.filter((clause) => clause.kind === kind);
  const conditions = (kind: RowClause['kind']): (Token[] | undefined)[] =>
    of(kind).map(({ condition }) => condition);
  const values = (kind: RowClause['kind']): (Token[] | undefined)[] =>
    of(kind).flatMap(({ set }) => (Array.isArray(set) ? set.map(({ value }) => value) : []));

  const given = merge?.query ?? input;
  const branches = [
    ...(given ? [sql(`SELECT hash(*COLUMNS(*)) FROM ${SOURCE}`)] : []),
    ...(merge ? [[...sql(`SELECT 1 FROM ${target('filtered')} JOIN ${source} ON`), ...part(merge.on)]] : []),
    ...conditions('bySource').map((condition) => [
      ...sql(`SELECT 1 FROM ${target('filtered')} WHERE`),
      ...(condition ? part(condition) : sql('true')),
    ]),
    ...using(`${target('found')}, ${source}`, [merge?.on, ...conditions('matched')]),
    ...using(target('found'), conditions('bySource')),
    ...using(`${target('valued')}, ${source}`, values('matched')),
    ...using(target('valued'), values('bySource')),
    ...using(source, [...conditions('notMatched'), ...values('notMatched')]),
  ];
  const snapshot = pinned.latest;
  const wanted: Record<string, ScanOptions> = {};
  const extras = ['filtered', 'found', 'valued'].map((table): Binding => ({
    schema: SCHEMA,
    table,
    fields: snapshot.schema.fields,
    async scan(asked) {
      wanted[table] = asked;
      return noRows(snapshot);
    },
  }));
  const head = given ? [...sql(`WITH ${SOURCE} AS MATERIALIZED`), ...part(given)] : [];
  const probing = [...head, ...joined(branches, 'UNION ALL')];
  const query = await bindQuery(session, resolver.pinning([pinned]), probing, { extras });
  const tokensOf = (tokens: Token[]): Token[] => {
    const start = query.tokens.indexOf(present(brackets.get(tokens)));
    return query.tokens.slice(start + 1, skipGroup(query.tokens, start) - 1);
  };
  return {
    query,
    needs: {
      filter: present(wanted.filtered).filter,
      findColumns: wanted.found?.columns,
      valueColumns: wanted.valued?.columns,
    },
    tokensOf,
    sqlOf: (tokens) => textOf(tokensOf(tokens)),
  };
}
