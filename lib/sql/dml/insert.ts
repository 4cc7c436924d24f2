import { sum } from '../../base/collections.ts';
import { identifier, literal } from '../../base/quote.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { Session } from '../../engine/session.ts';
import type { Relation } from '../../engine/types.ts';
import { dataFields } from '../../ingest/place/lineage.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { sameName, struct, type StructType } from '../../protocol/schema/schema.ts';
import type { JobOptions, OrHandedOver, Planning } from '../../jobs/job.ts';
import { runJob } from '../../jobs/run.ts';
import { bindQuery, type Query } from '../../query/query.ts';
import { splitsUnder } from '../../query/split/large-table.ts';
import {
  assertReplaceable,
  type PlannedReplace,
  planReplace,
  REPLACE_WHERE,
} from '../../query/split/replace-job.ts';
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
import { isReadInPlace } from '../../storage/folder-or-bucket.ts';
import { dropsWholeFiles } from '../../table/rows/drop-files.ts';
import { assertEditable, editRows, filesToEdit } from '../../table/rows/editor.ts';
import { rowCountsOf } from '../../table/rows/metrics.ts';
import { stagedRows } from '../../table/rows/target.ts';
import { mustExist, type Table } from '../../table/table.ts';
import {
  transactOrWithdraw,
  type Withdrawn,
  type WriteOptions,
  type Written,
} from '../../table/commit/transact.ts';
import { type Command, insertedCounts, removing } from '../command.ts';
import type { Insert } from '../parse/rows.ts';
import { bindEdit, readsOf, rowsWhere } from './bind-edit.ts';
import type { Probed } from './row-probe.ts';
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

interface Inserting {
  resolver: Resolver;
  table: Table;
  base: Snapshot;
  statement: Insert;
  options: JobOptions;
  planning: Planning;
}

/** Stages the rows of a bound query; or, if it is large, only checks its columns. */
async function stage(
  session: Session,
  { table, base, statement }: Inserting,
  { tokens, values, targetsOf }: Prepared,
  query: Query,
  probed?: Probed,
): Promise<{ change: Change; targets: string[] }> {
  const typed = await withTypedCells(session, probed?.tokensOf(tokens) ?? query.tokens, values, base.schema);
  const own = typed ?? probed?.sqlOf(tokens);
  const rows = own ? { ...query, ...(await session.relation(own)) } : query;
  const targets = targetsOf(rows);
  const { files, definition } = await stageQuery(session, table.name, base, unlessLarge(rows), targets);
  const readsFiles = query.reads.includes(table);
  const change = { ...writeChange(definition, files, statement.mode), readsFiles, sources: query.sources };
  return { change, targets };
}

function bind(
  session: Session,
  { resolver, table, base, options }: Inserting,
  { tokens, values }: Prepared,
): Promise<Query> {
  const splits = values ? undefined : splitsUnder(options);
  return bindQuery(session, resolver.pinning([{ table, latest: base }]), tokens, { splits });
}

async function changeOf(
  session: Session,
  inserting: Inserting,
  asked: Prepared,
  query: Query,
): Promise<Change | Withdrawn<PlannedWrite<Targets>>> {
  const { resolver, base, statement, planning } = inserting;
  const { change, targets } = await stage(session, inserting, asked, query);
  const { large } = query;
  if (!large) return change;
  const write = { base, query: { ...query, large }, change, details: { targets }, reader: resolver };
  return planWrite(session, { ...write, access: replacedWhere(statement) ? 'write' : 'insert' }, planning);
}

/** Plans the query of a REPLACE WHERE by itself, if it is large. Any other is bound together with the condition. */
async function largeWrite(inserting: Inserting, asked: Prepared): Promise<PlannedWrite<Targets> | undefined> {
  const { table, base, options } = inserting;
  if (asked.values ?? (!options.driver && isReadInPlace(base.store))) return undefined;
  return table.engine.withLockedSession(options.signal, async (session) => {
    const query = await bind(session, inserting, asked);
    if (!query.large || query.large.enoughRows !== undefined) return undefined;
    const change = await changeOf(session, inserting, asked, query);
    return 'withdrawn' in change ? change.withdrawn : undefined;
  });
}

async function replacement(
  session: Session,
  inserting: Inserting,
  asked: Prepared,
  write: PlannedWrite<Targets> | undefined,
): Promise<Change | Withdrawn<PlannedReplace>> {
  const { resolver, table, base, statement, options, planning } = inserting;
  const deleting = rowsWhere('WRITE', statement.name, replacedWhere(statement));
  const bound = await bindEdit(session, resolver, table, base, deleting, write ? undefined : asked.tokens);
  const { probed } = bound;
  const { files = [], ...change } =
    write?.plan.change ?? (await stage(session, inserting, asked, probed.query, probed)).change;
  const { protocol, metadata, schema } = change.definition;
  const edit = {
    ...bound.edit,
    parameters: { mode: 'Overwrite', ...bound.edit.parameters },
    definition: { protocol, metadata, schema },
    sources: [...new Set([...(change.sources ?? []), ...probed.query.sources])],
  };
  const editing = { session, table, base, edit };
  const readsTable = !!change.readsFiles || probed.query.reads.includes(table);
  const rows = write ?? (await stagedRows(session, table, edit.definition, files));
  if ('sql' in rows) await assertReplaceable(editing, rows.sql);
  assertEditable(editing);
  const candidates = await filesToEdit(editing);
  const read = (await dropsWholeFiles(editing)) ? [] : candidates;
  if (!write && !(options.driver && sum(read.map(({ size }) => size)) > table.limits.jobBytes))
    return editRows(editing, { files, readsTable, candidates });
  const named = { resolved: probed.query.resolved, reader: resolver };
  const whole = { edit, named, reads: readsOf(probed), readsTable };
  return { withdrawn: await planReplace(editing, whole, read, rows, planning) };
}

function insert(
  statement: Insert,
  resolver: Resolver,
  options: WriteOptions & JobOptions,
): Promise<OrHandedOver<Written>> {
  const at = (table: Table, latest: Snapshot | undefined, planning: Planning): [Inserting, Prepared] => {
    const base = mustExist(table, latest);
    return [{ resolver, table, base, statement, options, planning }, prepared(statement, base.schema)];
  };
  if (!replacedWhere(statement))
    return resolver.write(statement.name, 'insert', (table) =>
      transactOrPlan(table, options, (base, commit, planning) =>
        table.engine.withLockedSession(options.signal, async (session) => {
          const how = at(table, base, planning);
          const change = await changeOf(session, ...how, await bind(session, ...how));
          return 'withdrawn' in change ? change : commit(session, change);
        }),
      ),
    );
  return resolver.write(statement.name, 'write', (table) =>
    runJob(REPLACE_WHERE, { table }, options, async (planning) => {
      const outcome = await transactOrWithdraw<PlannedReplace>(table, options, async (base, commit) => {
        const how = at(table, base, planning);
        const write = await largeWrite(...how);
        return table.engine.withLockedSession(options.signal, async (session) => {
          const change = await replacement(session, ...how, write);
          return 'withdrawn' in change ? change : commit(session, change);
        });
      });
      return 'withdrawn' in outcome ? outcome.withdrawn : { outcome };
    }),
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
