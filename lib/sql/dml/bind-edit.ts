// Turns a DELETE, UPDATE or MERGE into an edit of one version of its table.
import { present } from '../../base/collections.ts';
import { shown, SiltError } from '../../base/errors.ts';
import { identifier, literal } from '../../base/quote.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { TableName } from '../../catalog/names.ts';
import type { Session } from '../../engine/session.ts';
import type { SqlType } from '../../engine/types.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import {
  assertValidSchema,
  type DataType,
  decimalOf,
  field,
  isInteger,
  isNumeric,
  sameName,
  struct,
  type StructType,
} from '../../protocol/schema/schema.ts';
import { is, textOf, type Token } from '../../query/parse/tokens.ts';
import { withSchema } from '../../table/schema/definition.ts';
import {
  type Assignment,
  type Clause,
  holdSource,
  keyFilter,
  type RowEdit,
  SOURCE,
} from '../../table/rows/edit.ts';
import type { Read } from '../../table/scan/attached-reads.ts';
import { noRows } from '../../table/scan/scan.ts';
import type { Table } from '../../table/table.ts';
import { assertStorable, sqlOf, toDeltaType, toSqlType } from '../../values/sql-types.ts';
import type { RowClause, RowStatement } from '../parse/rows.ts';
import { assignedBy, evolved, fieldsAt } from './assignments.ts';
import { withJoinedSource } from './joined-source.ts';
import { mergeKeysOf } from './merge-keys.ts';
import { probe, type Probed } from './row-probe.ts';
import { assertNoWholeRow } from './whole-rows.ts';

export interface BoundEdit {
  edit: RowEdit;
  probed: Probed;
}

/** So many digits of a double can be trusted. */
const SURE_DIGITS = 15;

/** DuckDB divides decimals as doubles. The noise after the sure digits must neither tip a half nor be stored. */
function withoutNoise(sql: string, scale: number): string {
  const digits = `printf('%.${SURE_DIGITS}g', n)`;
  const refusal = literal(
    ` was worked out as a DOUBLE, as / and avg do, and lacks digits that its decimal column keeps. Multiply by a decimal instead, or round() it to ${SURE_DIGITS} digits.`,
  );
  return `list_transform([(${sql})], lambda n: CASE WHEN abs(n) >= 1e${SURE_DIGITS - scale} AND ${digits}::DOUBLE <> n THEN error(n || ${refusal}) ELSE ${digits} END)[1]`;
}

/** A worked-out number is rounded to its column's digits, as in Spark. One that is only copied must fit. */
function rounded(sql: string, from: SqlType, to: DataType, tokens: Token[] | undefined): Assignment['value'] {
  const isWorkedOut = tokens?.slice(1).some((token) => is(token, '*', '/', '+', '-', '(', '%'));
  const rounds = isWorkedOut && isNumeric(toDeltaType(from)) && isNumeric(to) && !isInteger(to);
  if (!rounds) return { sql, type: from };
  const decimal = toDeltaType(from) === 'double' ? decimalOf(to) : undefined;
  return { sql: `(${decimal ? withoutNoise(sql, decimal.scale) : sql})::${sqlOf(to)}`, type: toSqlType(to) };
}

function describeClauses(clauses: readonly RowClause[], kind: RowClause['kind']): string {
  return JSON.stringify(
    clauses
      .filter((clause) => clause.kind === kind)
      .map(({ condition, set }) => ({
        predicate: condition && JSON.stringify([textOf(condition)]),
        actionType: kind === 'notMatched' ? 'insert' : set ? 'update' : 'delete',
      })),
  );
}

function parametersOf({ operation, merge, join, clauses }: RowStatement): Record<string, string> {
  const condition = merge?.on ?? join?.where ?? clauses[0]?.condition;
  return {
    predicate: JSON.stringify(condition ? [textOf(condition)] : []),
    ...(operation === 'MERGE' && {
      matchedPredicates: describeClauses(clauses, 'matched'),
      notMatchedPredicates: describeClauses(clauses, 'notMatched'),
      notMatchedBySourcePredicates: describeClauses(clauses, 'bySource'),
    }),
  };
}

async function heldSource(session: Session, sql: string): Promise<{ rows: number; schema: StructType }> {
  const { columns } = await session.relation(sql);
  const twice = columns.find(
    ({ name }, index) => columns.findIndex((other) => sameName(other.name, name)) < index,
  );
  if (twice)
    throw new SiltError(
      'column_mismatch',
      `The source has two columns named ${shown(twice.name)}. Rename one with AS.`,
    );
  return {
    rows: await holdSource(session, sql),
    schema: struct(columns.map(({ name, type }) => field(name, toDeltaType(type)))),
  };
}

/** What a job's tasks need of the tables, views and macros that a statement names. */
export function readsOf({ query }: Probed): Read[] {
  return query.views.map(({ schema, table, rows, isView, isMacro }) => ({
    ...rows,
    isView,
    isMacro,
    name: [schema, table].map(identifier),
  }));
}

/** Makes a statement that deletes the rows for which a condition holds. */
export function rowsWhere(
  operation: string,
  name: TableName,
  condition?: Token[],
  alias = name.table,
): RowStatement {
  return { operation, name, alias, clauses: [{ kind: 'bySource', condition }] };
}

export async function bindEdit(
  session: Session,
  resolver: Resolver,
  table: Table,
  base: Snapshot,
  written: RowStatement,
  input?: Token[],
): Promise<BoundEdit> {
  const statement = withJoinedSource(written, base.schema);
  const { operation, alias, merge, clauses } = statement;
  const probed = await probe(session, resolver, { table, latest: base }, statement, input);
  const source = merge && { ...merge, ...(await heldSource(session, probed.sqlOf(merge.query))) };
  const scope = { name: table.name, alias, source };
  const definition = withSchema(base, evolved(base.schema, clauses, scope), table.runtime.uuid);
  const { protocol, metadata, schema } = definition;
  if (definition !== base) assertValidSchema(schema, metadata.partitionColumns, table.limits);

  const [ours, theirs] = [
    `(${noRows(base).sql}) AS ${identifier(alias)}`,
    `${SOURCE} AS ${identifier(merge?.alias ?? '')}`,
  ];
  const fromOf = { matched: `${ours}, ${theirs}`, notMatched: theirs, bySource: ours };
  await assertNoWholeRow(
    session,
    statement,
    probed,
    source ? [base.schema, source.schema] : [base.schema],
    fromOf,
  );
  const bound: Record<RowClause['kind'], Clause[]> = { matched: [], notMatched: [], bySource: [] };
  for (const clause of clauses) {
    const { kind, condition, set } = clause;
    const assigned = assignedBy(clause, schema, scope, probed.sqlOf);
    const typed =
      set &&
      (await session.relation(
        `SELECT ${[...assigned.map(({ sql = 'NULL' }) => `(${sql})`), 1].join(', ')} FROM ${fromOf[kind]}`,
      ));
    for (const [index, { path }] of assigned.entries())
      assertStorable(path.join('.'), present(typed?.columns[index]).type);
    bound[kind].push({
      condition: condition && probed.sqlOf(condition),
      set:
        typed &&
        assigned.map(({ path, sql }, index) => ({
          path,
          value:
            sql === undefined
              ? undefined
              : rounded(
                  sql,
                  present(typed.columns[index]).type,
                  present(fieldsAt(schema, path)?.at(-1)).type,
                  Array.isArray(set) ? (set[index]?.written ?? set[index]?.value) : undefined,
                ),
        })),
    });
  }

  const edit: RowEdit = {
    operation,
    parameters: parametersOf(written),
    definition: { protocol, metadata, schema },
    alias,
    clauses: bound.bySource,
    sources: probed.query.sources,
    ...probed.needs,
  };
  if (!source) return { edit, probed };
  const on = probed.sqlOf(source.on);
  edit.source = {
    alias: source.alias,
    on,
    rows: source.rows,
    matched: bound.matched,
    notMatched: bound.notMatched,
  };
  // Under a collation, equal strings need not lie within each other's bounds.
  if (bound.bySource.length === 0 && !probed.query.tokens.some((token) => is(token, 'COLLATE'))) {
    const keys = await mergeKeysOf(session, on, { alias, schema: base.schema }, source);
    edit.filter = { op: 'and', filters: [edit.filter, await keyFilter(session, keys)] };
  }
  return { edit, probed };
}
