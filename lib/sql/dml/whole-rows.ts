// An edit numbers the rows of its table and source in a column of their own, which a whole row would take along.
import { hasCode, shown, SiltError } from '../../base/errors.ts';
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { findField, sameName, type StructType } from '../../protocol/schema/schema.ts';
import { nodesIn, treeOf } from '../../query/parse/query-tree.ts';
import { is, nameOf, type Token } from '../../query/parse/tokens.ts';
import type { RowClause, RowStatement } from '../parse/rows.ts';
import type { Probed } from './row-probe.ts';

/** Refuses `COLUMNS(…)`, `t.*` and a bare `t` in the statement's conditions and values. `fromOf` is what a clause sees. */
export async function assertNoWholeRow(
  session: Session,
  { alias, merge, clauses }: RowStatement,
  { sqlOf }: Probed,
  schemas: StructType[],
  fromOf: Record<RowClause['kind'], string>,
): Promise<void> {
  const isRow = (name = ''): boolean =>
    [alias, merge?.alias ?? alias].some((own) => sameName(own, name)) &&
    !schemas.some((schema) => findField(schema, name));
  const mayBeRow = (token: Token, at: number, tokens: Token[]): boolean =>
    is(token, 'COLUMNS') || (isRow(nameOf(token)) && !(is(tokens[at + 1], '.') && nameOf(tokens[at + 2])));
  const expressions = clauses.flatMap(({ kind, condition, set }) =>
    [condition, ...(Array.isArray(set) ? set.map(({ value }) => value) : [])].map((tokens) => ({
      kind,
      tokens,
    })),
  );
  // A subquery or lambda may give the name another meaning. Where none does, it now meets two columns of that name.
  const names = (merge ? [alias, merge.alias] : [alias])
    .filter(isRow)
    .map((name) => `1 AS ${identifier(name)}`);
  const twins = ['"silt twin 1"', '"silt twin 2"'].map(
    (twin) => `(SELECT ${[1, ...names].join(', ')}) AS ${twin}`,
  );
  const reachesRow = (sql: string, from: string): Promise<boolean> =>
    session.relation(`SELECT (${sql}) FROM ${from}, ${twins.join(', ')}`).then(
      () => false,
      (error: unknown) => {
        if (hasCode(error, 'query_failed')) return true;
        throw error;
      },
    );
  for (const { kind, tokens } of [{ kind: 'matched', tokens: merge?.on } as const, ...expressions]) {
    if (!tokens?.some(mayBeRow)) continue;
    const query = await treeOf(session, `SELECT (${sqlOf(tokens)})`);
    const hasStar = nodesIn(query?.select_list, (node) => !!node.cte_map).some(
      (node) => node.class === 'STAR',
    );
    if (hasStar || (await reachesRow(sqlOf(tokens), fromOf[kind])))
      throw new SiltError(
        'unsupported',
        `${shown(sqlOf(tokens))} takes a whole row or COLUMNS, which a change of rows cannot. Name the columns, as in (a, b).`,
      );
  }
}
