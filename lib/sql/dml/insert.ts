import { SiltError } from '../../base/errors.ts';
import { identifier, literal } from '../../base/quote.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { Session } from '../../engine/session.ts';
import type { Relation } from '../../engine/types.ts';
import { dataFields } from '../../ingest/place/lineage.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { sameName, struct, type StructType } from '../../protocol/schema/schema.ts';
import type { JobOptions, OrHandedOver, Planning } from '../../jobs/job.ts';
import { bindQuery } from '../../query/query.ts';
import { type Splits, splitsUnder } from '../../query/split/large-table.ts';
import {
  type PlannedWrite,
  planWrite,
  type Targets,
  transactOrPlan,
  unlessLarge,
} from '../../query/split/write-job.ts';
import {
  bracketed,
  inserted,
  is,
  isPlainNumber,
  joined,
  textOf,
  type Token,
} from '../../query/parse/tokens.ts';
import { type Change, writeChange } from '../../table/commit/change.ts';
import { stageQuery } from '../../table/write/insert.ts';
import { firstClause } from '../../table/rows/edit.ts';
import { editRows } from '../../table/rows/editor.ts';
import { rowCountsOf } from '../../table/rows/metrics.ts';
import { stagedRows } from '../../table/rows/target.ts';
import { mustExist, type Table } from '../../table/table.ts';
import type { Withdrawn, WriteOptions, Written } from '../../table/commit/transact.ts';
import { type Command, insertedCounts, removing } from '../command.ts';
import type { Insert } from '../parse/rows.ts';
import { bindEdit, rowsWhere } from './bind-edit.ts';
import { type Values, valuesFor, withTypedCells } from './values.ts';

/** As text a number takes its column's type, so 1 does not match '01'. */
function partitionValue(value: Token[]): Token[] {
  return isPlainNumber(value) ? [inserted(literal(textOf(value)))] : value;
}

/** Gives the condition for the rows that are replaced, or undefined where none or all of them are. */
function replacedWhere({ mode, fixed, replaceWhere }: Insert): Token[] | undefined {
  if (mode === 'append' || fixed.length === 0) return replaceWhere;
  const conditions = fixed.map(({ name, value }) => [
    inserted(`${identifier(name)} ${is(value[0], 'NULL') ? 'IS' : '='} `, 'symbol'),
    ...structuredClone(partitionValue(value)),
  ]);
  return joined(conditions, 'AND');
}

/** This is the query as it is to be run, with the table's columns that its own go to. */
interface Prepared {
  tokens: Token[];
  values?: Values;
  targetsOf(rows: Pick<Relation, 'columns'>): string[];
}

function asWritten({ columns, query }: Insert, schema: StructType): Prepared {
  if (columns === 'byName')
    return { tokens: query, targetsOf: (rows) => rows.columns.map(({ name }) => name) };
  // The lineage columns may be left out.
  const listed = (count: number): string[] =>
    columns ??
    (count === schema.fields.length ? schema.fields : dataFields(schema.fields)).map(({ name }) => name);
  const values = valuesFor(query, schema, listed);
  return {
    tokens: values ? [...values.head, ...values.tokens] : query,
    values,
    targetsOf: (rows) => values?.targets ?? listed(rows.columns.length),
  };
}

function prepared(statement: Insert, schema: StructType): Prepared {
  const { fixed } = statement;
  if (fixed.length === 0) return asWritten(statement, schema);
  const others = schema.fields.filter((column) => !fixed.some(({ name }) => sameName(name, column.name)));
  const { tokens, values, targetsOf } = asWritten(statement, struct(others));
  const selected = joined([[inserted('*', 'symbol')], ...fixed.map(({ value }) => partitionValue(value))]);
  return {
    tokens: [inserted('SELECT', 'word'), ...selected, inserted('FROM', 'word'), ...bracketed(tokens)],
    values,
    targetsOf: ({ columns }) => [
      ...targetsOf({ columns: columns.slice(0, -fixed.length) }),
      ...fixed.map(({ name }) => name),
    ],
  };
}

async function changeOf(
  session: Session,
  resolver: Resolver,
  table: Table,
  base: Snapshot,
  statement: Insert,
  { splits, planning }: { splits: Splits; planning: Planning },
): Promise<Change | Withdrawn<PlannedWrite<Targets>>> {
  const { tokens, values, targetsOf } = prepared(statement, base.schema);
  const condition = replacedWhere(statement);
  const deleting = condition && rowsWhere('WRITE', statement.name, condition);
  const { edit, probed } = deleting ? await bindEdit(session, resolver, table, base, deleting, tokens) : {};
  const query =
    probed?.query ??
    (await bindQuery(session, resolver.pinning([{ table, latest: base }]), tokens, {
      splits: edit || values ? undefined : splits,
    }));
  const typed = await withTypedCells(session, probed?.tokensOf(tokens) ?? query.tokens, values, base.schema);
  const own = typed ?? probed?.sqlOf(tokens);
  const rows = own ? { ...query, ...(await session.relation(own)) } : query;
  const targets = targetsOf(rows);
  const { files, definition } = await stageQuery(session, table.name, base, unlessLarge(rows), targets);
  const readsTable = query.reads.includes(table);
  if (!edit) {
    const change = {
      ...writeChange(definition, files, statement.mode),
      readsFiles: readsTable,
      sources: query.sources,
    };
    const { large } = query;
    if (!large) return change;
    const write = { base, query: { ...query, large }, change, details: { targets }, reader: resolver };
    return planWrite(session, { ...write, access: 'insert' }, planning);
  }

  // Such a row would not be replaced when the statement is run again.
  const alias = identifier(edit.alias);
  const { sql } = await stagedRows(session, table, definition, files);
  const [stray] = await session.shownRows(
    `FROM (${sql}) AS ${alias} WHERE ${firstClause(edit.clauses)} IS NULL`,
  );
  if (stray)
    throw new SiltError(
      'constraint_violated',
      `Nothing was written to ${table.name}: REPLACE WHERE does not hold for the new row ${stray}. Widen the condition, or filter the query by it.`,
    );
  const parameters = { mode: 'Overwrite', ...edit.parameters };
  return editRows({ session, table, base, edit: { ...edit, parameters, definition } }, { files, readsTable });
}

function insert(
  statement: Insert,
  resolver: Resolver,
  options: WriteOptions & JobOptions,
): Promise<OrHandedOver<Written>> {
  return resolver.write(statement.name, replacedWhere(statement) ? 'write' : 'insert', (table) =>
    transactOrPlan(table, options, (base, commit, planning) =>
      table.engine.withLockedSession(options.signal, async (session) => {
        const how = { splits: splitsUnder(options), planning };
        const change = await changeOf(session, resolver, table, mustExist(table, base), statement, how);
        return 'withdrawn' in change ? change : commit(session, change);
      }),
    ),
  );
}

function countsOf(written: Written, statement: Insert): Record<string, number> {
  if (!replacedWhere(statement)) return insertedCounts(written);
  const { inserted: put, deleted } = rowCountsOf(written);
  return { num_affected_rows: put + deleted, num_inserted_rows: put, num_deleted_rows: deleted };
}

export const INSERT_COMMAND: Command<Insert> = removing(
  insert,
  countsOf,
  ({ mode, replaceWhere }) => mode === 'overwrite' || replaceWhere !== undefined,
);
