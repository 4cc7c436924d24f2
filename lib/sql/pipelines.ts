// Streaming tables and materialized views.
import { SiltError } from '../base/errors.ts';
import { identifier } from '../base/quote.ts';
import type { TableName } from '../catalog/names.ts';
import { createDerived, type CreateDerived } from '../pipelines/create.ts';
import {
  type ChangeRules,
  DELETES,
  type Derivation,
  derivationOf,
  type Expectation,
} from '../pipelines/derivation.ts';
import { mustBeDerived, refresh } from '../pipelines/refresh.ts';
import { extractStreams } from '../pipelines/sources.ts';
import { sameName } from '../protocol/schema.ts';
import { inserted, textOf } from '../query/tokens.ts';
import { dropTable } from '../table/drop.ts';
import { live } from '../table/table.ts';
import { parseIfPresent } from './create.ts';
import type { Cursor } from './cursor.ts';
import { withFollowers } from './followers.ts';
import { parseColumnPaths } from './parse-column.ts';
import { parseProperties } from './properties.ts';
import { type Command, committing, type Grammar, insertedCounts, takeQuery } from './statement.ts';

function parseExpectation(cursor: Cursor): Expectation {
  if (!cursor.take('CONSTRAINT'))
    throw cursor.unexpected('CONSTRAINT (the columns come from the query: name and CAST them there)');
  const name = cursor.name('the name of an expectation');
  cursor.expect('EXPECT');
  cursor.expect('(');
  const condition = textOf(cursor.expression('a condition'));
  cursor.expect(')');
  if (!cursor.take('ON', 'VIOLATION')) return { name, condition, action: 'count' };
  if (cursor.take('DROP', 'ROW')) return { name, condition, action: 'drop' };
  if (cursor.take('FAIL', 'UPDATE')) return { name, condition, action: 'fail' };
  throw cursor.unexpected('DROP ROW or FAIL UPDATE');
}

function parseNames(cursor: Cursor): string[] {
  const name = (): string => cursor.name('a column name');
  if (cursor.sees('STRUCT', '(')) cursor.take('STRUCT');
  return cursor.sees('(') ? cursor.list(name) : [name()];
}

interface Chosen {
  names: string[];
  isExcept: boolean;
}

function parseChosen(cursor: Cursor): Chosen {
  const isExcept = cursor.take('*');
  if (isExcept && !cursor.take('EXCEPT')) return { names: [], isExcept };
  const names = parseNames(cursor);
  while (cursor.take(',')) names.push(cursor.name('a column name'));
  return { names, isExcept };
}

/** A late event is placed by the sequence of the rows that are there, so one that is left out stays under another name. */
function keptColumns(
  { names, isExcept }: Chosen,
  sequence: string[],
): { columns: string[]; sequenceBy: string[] } {
  const listed = names.map(identifier).join(', ');
  const columns = [isExcept ? `*${listed && ` EXCLUDE (${listed})`}` : listed];
  const sequenceBy = sequence.map((name) => {
    if (names.some((other) => sameName(other, name)) !== isExcept) return name;
    columns.push(`${identifier(name)} AS ${identifier(`__SEQUENCE_${name}`)}`);
    return `__SEQUENCE_${name}`;
  });
  return { columns, sequenceBy };
}

function parseChanges(cursor: Cursor): Pick<Derivation, 'sql' | 'changes'> {
  const from = cursor.until('STREAM(table)', 'KEYS');
  cursor.asQuery(extractStreams([inserted('FROM', 'word'), ...from]).tokens);
  cursor.expect('KEYS');
  const changes: ChangeRules = { keys: parseNames(cursor), sequenceBy: [], keepsHistory: false };
  let isDelete = 'false';
  let chosen: Chosen = { names: [], isExcept: true };
  while (cursor.peek()) {
    if (cursor.take('SEQUENCE', 'BY')) changes.sequenceBy = parseNames(cursor);
    else if (cursor.take('APPLY', 'AS', 'DELETE', 'WHEN'))
      isDelete = textOf(cursor.expression('a condition', 'STORED', 'SEQUENCE', 'COLUMNS'));
    else if (cursor.take('COLUMNS')) chosen = parseChosen(cursor);
    else if (cursor.take('STORED', 'AS', 'SCD', 'TYPE')) {
      if (!/^[12]$/.test(cursor.peek()?.text ?? '')) throw cursor.unexpected('1 or 2');
      changes.keepsHistory = cursor.integer('1 or 2') === 2;
    } else throw cursor.unexpected('SEQUENCE BY, APPLY AS DELETE WHEN, COLUMNS or STORED AS SCD TYPE');
  }
  if (changes.sequenceBy.length === 0)
    throw cursor.unexpected('SEQUENCE BY, and the column that says which change is newer');
  const { columns, sequenceBy } = keptColumns(chosen, changes.sequenceBy);
  return {
    sql: `SELECT ${columns.join(', ')}, (${isDelete}) IS TRUE AS ${identifier(DELETES)} FROM ${textOf(from)}`,
    changes: { ...changes, sequenceBy },
  };
}

function parseDerivedQuery(cursor: Cursor): Pick<Derivation, 'sql'> {
  const query = takeQuery(cursor);
  cursor.asQuery(extractStreams(query).tokens);
  return { sql: textOf(query) };
}

function parseDerived(
  cursor: Cursor,
  kind: Derivation['kind'],
  replaces: boolean,
): { name: TableName; create: CreateDerived } {
  const options: Omit<CreateDerived, 'derivation'> = parseIfPresent(cursor, replaces);
  const name = cursor.tableName();
  if (kind === 'materialized view' && cursor.sees('('))
    throw new SiltError(
      'unsupported',
      'A materialized view takes its columns from its query: name and CAST them there. Expectations go on a streaming table.',
    );
  const expectations = cursor.sees('(') ? cursor.list(() => parseExpectation(cursor)) : [];
  if (new Set(expectations.map((expectation) => expectation.name.toLowerCase())).size < expectations.length)
    throw new SiltError('invalid_sql', 'Two expectations have one name.');
  while (!cursor.take('AS')) {
    if (cursor.take('PARTITIONED', 'BY'))
      options.partitionColumns = cursor.list(() => cursor.name('a column name'));
    else if (cursor.take('CLUSTER', 'BY')) options.clusterBy = parseColumnPaths(cursor);
    else if (cursor.take('TBLPROPERTIES')) options.configuration = parseProperties(cursor);
    else if (cursor.take('COMMENT')) options.description = cursor.text('a comment');
    else throw cursor.unexpected('PARTITIONED BY, CLUSTER BY, TBLPROPERTIES, COMMENT or AS');
  }
  const body =
    kind === 'streaming table' && cursor.take('CHANGES', 'FROM')
      ? parseChanges(cursor)
      : parseDerivedQuery(cursor);
  return { name, create: { ...options, derivation: { kind, expectations, ...body } } };
}

function parseCreate(
  cursor: Cursor,
  kind: Derivation['kind'],
  replaces: boolean,
  refreshes = false,
): Command {
  const { name, create } = parseDerived(cursor, kind, replaces);
  return committing(
    async (catalog, writing) =>
      createDerived(catalog, await catalog.find(name), { ...create, refreshes }, writing),
    insertedCounts,
  );
}

function parseRefresh(cursor: Cursor): Command {
  if (!cursor.take('MATERIALIZED', 'VIEW') && !cursor.take('STREAMING', 'TABLE')) cursor.take('TABLE');
  const name = cursor.tableName();
  const fullFor = cursor.take('FULL') ? 'it was asked for' : undefined;
  return {
    writes: true,
    async run(catalog, options) {
      const { table, latest } = await catalog.find(name);
      const {
        version,
        mode,
        reason = null,
        rows,
      } = await refresh(catalog, mustBeDerived(table, latest), { ...options, fullFor, isTimed: true });
      return {
        columns: { version: 'long', mode: 'string', reason: 'string', num_affected_rows: 'long' },
        rows: [{ version, mode, reason, num_affected_rows: rows }],
      };
    },
  };
}

function parseDrop(cursor: Cursor, kind: Derivation['kind']): Command {
  const ifExists = cursor.take('IF', 'EXISTS');
  const name = cursor.tableName();
  return withFollowers(
    name,
    committing(async (catalog, options) => {
      const { table, latest } = await catalog.find(name);
      if (live(latest) && derivationOf(latest)?.kind !== kind)
        throw new SiltError('invalid_argument', `${table.name} is not a ${kind}. DROP TABLE takes it away.`);
      return dropTable(table, ifExists, options);
    }),
  );
}

export const PIPELINES: Grammar = {
  REFRESH: parseRefresh,
  'CREATE OR REFRESH STREAMING TABLE': (cursor) => parseCreate(cursor, 'streaming table', false, true),
  'CREATE OR REFRESH MATERIALIZED VIEW': (cursor) => parseCreate(cursor, 'materialized view', true, true),
  ...Object.fromEntries(
    (['streaming table', 'materialized view'] as const).flatMap((kind): [string, Grammar[string]][] => [
      [`CREATE ${kind.toUpperCase()}`, (cursor) => parseCreate(cursor, kind, false)],
      [`CREATE OR REPLACE ${kind.toUpperCase()}`, (cursor) => parseCreate(cursor, kind, true)],
      [`DROP ${kind.toUpperCase()}`, (cursor) => parseDrop(cursor, kind)],
    ]),
  ),
};
