import { SiltError } from '../base/errors.ts';
import { identifier, literal } from '../base/quote.ts';
import type { Catalog } from '../catalog/catalog.ts';
import type { TableName } from '../catalog/names.ts';
import type { Session } from '../engine/session.ts';
import type { Relation } from '../engine/types.ts';
import { dataFields } from '../ingest/lineage.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { sameName, struct, type StructType } from '../protocol/schema.ts';
import { bindQuery } from '../query/query.ts';
import { inserted, is, skipGroup, textOf, type Token } from '../query/tokens.ts';
import { type WriteMode, writing } from '../table/append.ts';
import type { Change } from '../table/change.ts';
import { stageQuery } from '../table/insert.ts';
import { firstClause } from '../table/rows/edit.ts';
import { editRows } from '../table/rows/editor.ts';
import { rowCountsOf } from '../table/rows/metrics.ts';
import { stagedRows } from '../table/rows/target.ts';
import { shownRows } from '../table/shown-rows.ts';
import { mustExist, type Table } from '../table/table.ts';
import { transact, type WriteOptions, type Written } from '../table/transact.ts';
import { bindEdit } from './bind-edit.ts';
import type { Cursor } from './cursor.ts';
import { withFollowers } from './followers.ts';
import type { RowStatement } from './row-statement.ts';
import { committing, type Grammar, insertedCounts, parseQuery, QUERY_STARTS } from './statement.ts';
import { type Values, valuesFor, withTypedCells } from './values.ts';

interface Fixed {
  name: string;
  value: Token[];
}

interface Insert {
  name: TableName;
  mode: WriteMode;
  columns?: string[] | 'byName';
  /** The values that a PARTITION clause gives to every row. */
  fixed: Fixed[];
  replaceWhere?: Token[];
  query: Token[];
}

function parseColumns(cursor: Cursor): Insert['columns'] {
  if (cursor.sees('(') && !is(cursor.peek(1), ...QUERY_STARTS))
    return cursor.list(() => cursor.name('a column name'));
  return cursor.take('BY', 'NAME') ? 'byName' : undefined;
}

function parsePartition(cursor: Cursor, mode: WriteMode): Fixed[] {
  if (!cursor.take('PARTITION')) return [];
  const item = (): Fixed[] => {
    const name = cursor.name('a column name');
    if (cursor.takeSymbol('=')) {
      const value = cursor.expression('a value', ',');
      // As text a number takes the column's type, so 1 does not match '01'.
      const isNumber = /^-?[\d.]+$/.test(textOf(value));
      return [{ name, value: isNumber ? [inserted(literal(textOf(value)))] : value }];
    }
    if (mode === 'append') return [];
    throw new SiltError(
      'unsupported',
      `PARTITION gives ${name} no value, so it is unclear which rows are to go. Give it one, or use INSERT INTO … REPLACE WHERE.`,
    );
  };
  return cursor.list(item).flat();
}

function inPartition(fixed: Fixed[]): Token[] {
  return fixed.flatMap(({ name, value }, index) => [
    inserted(`${index > 0 ? 'AND ' : ''}${identifier(name)} ${is(value[0], 'NULL') ? 'IS' : '='} `, 'symbol'),
    ...structuredClone(value),
  ]);
}

function parseInsert(cursor: Cursor): Insert {
  const mode = cursor.take('OVERWRITE') ? 'overwrite' : 'append';
  if (!cursor.take('INTO') && mode === 'append') throw cursor.unexpected('INTO or OVERWRITE');
  cursor.take('TABLE');
  const target = {
    name: cursor.tableName(),
    mode,
    fixed: parsePartition(cursor, mode),
    columns: parseColumns(cursor),
  } as const;
  if (mode === 'overwrite' && target.fixed.length > 0)
    return { ...target, replaceWhere: inPartition(target.fixed), query: parseQuery(cursor) };
  if (mode === 'overwrite' || !cursor.take('REPLACE', 'WHERE'))
    return { ...target, query: parseQuery(cursor) };
  const replaceWhere = cursor.until('a condition', 'SELECT', 'WITH', 'FROM', 'VALUES', 'TABLE');
  if (cursor.peek())
    return { ...target, replaceWhere: cursor.asExpression(replaceWhere), query: parseQuery(cursor) };
  // A query in brackets has been taken for the end of the condition.
  const start = replaceWhere.findIndex(
    (token, at) => is(token, '(') && skipGroup(replaceWhere, at) === replaceWhere.length,
  );
  if (start < 1) throw cursor.unexpected('a query');
  return {
    ...target,
    replaceWhere: cursor.asExpression(replaceWhere.slice(0, start)),
    query: cursor.asQuery(replaceWhere.slice(start)),
  };
}

/** The query as it is to be run, and which columns its own go to. */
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
    tokens: values?.tokens ?? query,
    values,
    targetsOf: (rows) => values?.targets ?? listed(rows.columns.length),
  };
}

function prepared(statement: Insert, schema: StructType): Prepared {
  const { fixed } = statement;
  if (fixed.length === 0) return asWritten(statement, schema);
  const others = schema.fields.filter((column) => !fixed.some(({ name }) => sameName(name, column.name)));
  const { tokens, values, targetsOf } = asWritten(statement, struct(others));
  const symbol = (text: string): Token => inserted(text, 'symbol');
  return {
    tokens: [
      inserted('SELECT', 'word'),
      symbol('*'),
      ...fixed.flatMap(({ value }) => [symbol(','), ...value]),
      inserted('FROM', 'word'),
      symbol('('),
      ...tokens,
      symbol(')'),
    ],
    values,
    targetsOf: ({ columns }) => [
      ...targetsOf({ columns: columns.slice(0, -fixed.length) }),
      ...fixed.map(({ name }) => name),
    ],
  };
}

async function added(
  session: Session,
  catalog: Catalog,
  table: Table,
  base: Snapshot,
  statement: Insert,
): Promise<Change> {
  const { tokens, values, targetsOf } = prepared(statement, base.schema);
  const query = await bindQuery(session, catalog, tokens, { pinned: { table, latest: base } });
  const typed = await withTypedCells(session, query.tokens, values, base.schema);
  const rows = typed ? { ...query, ...(await session.relation(typed)) } : query;
  const { files, definition } = await stageQuery(session, table.name, base, rows, targetsOf(rows));
  return {
    ...writing(definition, files, statement.mode),
    readsFiles: query.reads.includes(table),
    sources: query.sources,
  };
}

async function replaced(
  session: Session,
  catalog: Catalog,
  table: Table,
  base: Snapshot,
  statement: Insert,
): Promise<Change> {
  const { name, replaceWhere: condition } = statement;
  const { tokens, values, targetsOf } = prepared(statement, base.schema);
  const deleting: RowStatement = {
    operation: 'WRITE',
    name,
    alias: name.table,
    clauses: [{ kind: 'bySource', condition }],
  };
  const { edit, probed } = await bindEdit(session, catalog, table, base, deleting, tokens);
  const typed = await withTypedCells(session, probed.tokensOf(tokens), values, base.schema);
  const rows = {
    ...(await session.relation(typed ?? probed.sqlOf(tokens))),
    inputBytes: probed.query.inputBytes,
  };
  const { files, definition } = await stageQuery(session, table.name, base, rows, targetsOf(rows));

  // Such a row would not be replaced when the statement is run again.
  const alias = identifier(edit.alias);
  const { sql } = await stagedRows(session, table, definition, files);
  const [stray] = await shownRows(
    session,
    `FROM (${sql}) AS ${alias} WHERE ${firstClause(edit.clauses)} IS NULL`,
  );
  if (stray)
    throw new SiltError(
      'constraint_violated',
      `Nothing was written to ${table.name}: REPLACE WHERE does not hold for the new row ${stray}. Widen the condition, or filter the query by it.`,
    );
  const parameters = { mode: 'Overwrite', ...edit.parameters };
  return editRows(
    { session, table, base, edit: { ...edit, parameters, definition } },
    { files, readsTable: probed.query.reads.includes(table) },
  );
}

function insert(catalog: Catalog, table: Table, statement: Insert, options: WriteOptions): Promise<Written> {
  const changeOf = statement.replaceWhere ? replaced : added;
  return transact(table, options, (base, commit) =>
    table.engine.withLockedSession(options.signal, async (session) =>
      commit(session, await changeOf(session, catalog, table, mustExist(table, base), statement)),
    ),
  );
}

function replacedCounts(written: Written): Record<string, number> {
  const { inserted: put, deleted } = rowCountsOf(written);
  return { num_affected_rows: put + deleted, num_inserted_rows: put, num_deleted_rows: deleted };
}

export const INSERT: Grammar = {
  INSERT(cursor) {
    const statement = parseInsert(cursor);
    const command = committing(
      (catalog, options) =>
        catalog.writeTo(statement.name, (table) => insert(catalog, table, statement, options)),
      statement.replaceWhere ? replacedCounts : insertedCounts,
    );
    return statement.replaceWhere || statement.mode === 'overwrite'
      ? withFollowers(statement.name, command)
      : command;
  },
};
