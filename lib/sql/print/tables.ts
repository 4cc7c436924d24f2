// Prints the statements that make tables and views. Parsing the text gives the same statement again.
import { compareText } from '../../base/collections.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { Configuration } from '../../protocol/actions.ts';
import {
  type ChangeRules,
  type ColumnChoice,
  DELETES,
  type Expectation,
} from '../../pipelines/derivation.ts';
import { DEFAULT, GENERATION, IDENTITY_STEP, type StructField } from '../../protocol/schema/schema.ts';
import { is, nameOf, splitAtCommas, textOf, type Token, tokenize } from '../../query/parse/tokens.ts';
import { standardText } from '../../values/spark-text.ts';
import type { CreateTable } from '../parse/tables.ts';
import type { CreateDerivedTable, TableDefinition } from './stored.ts';
import {
  block,
  printComment,
  printField,
  printName,
  printNames,
  printPath,
  printString,
  printTableName,
  words,
} from './words.ts';

const VIOLATIONS = { count: undefined, drop: 'ON VIOLATION DROP ROW', fail: 'ON VIOLATION FAIL UPDATE' };

function printFill({ metadata }: StructField): string | undefined {
  if (DEFAULT in metadata) return `DEFAULT ${standardText(String(metadata[DEFAULT]))}`;
  if (GENERATION in metadata) return `GENERATED ALWAYS AS (${standardText(String(metadata[GENERATION]))})`;
  if (!(IDENTITY_STEP in metadata)) return undefined;
  const when = metadata['delta.identity.allowExplicitInsert'] ? 'BY DEFAULT' : 'ALWAYS';
  const [start, step] = [metadata['delta.identity.start'], metadata[IDENTITY_STEP]].map(String);
  return `GENERATED ${when} AS IDENTITY (START WITH ${start} INCREMENT BY ${step})`;
}

function printColumn(column: StructField): string {
  return printField(column, printFill(column));
}

function printProperties(configuration: Configuration): string | false {
  const pairs = Object.entries(configuration)
    .toSorted(([a], [b]) => compareText(a, b))
    .map((pair) => pair.map(printString).join(' = '));
  return pairs.length > 0 && `TBLPROPERTIES ${block(pairs)}`;
}

function printSettings(statement: CreateTable | CreateDerivedTable, partitions: string[]): string {
  const { clusterBy = [], description, configuration = {} } = statement;
  const clauses = [
    partitions.length > 0 && `PARTITIONED BY (${partitions.join(', ')})`,
    clusterBy.length > 0 && `CLUSTER BY (${clusterBy.map(printPath).join(', ')})`,
    printComment(description),
    printProperties(configuration),
  ];
  return words(clauses, '\n');
}

function printPlainTable(statement: CreateTable): string {
  const { name, fields, constraints, partitions } = statement;
  const checks = constraints.map((check) =>
    words([check.name && `CONSTRAINT ${printName(check.name)}`, `CHECK (${standardText(check.expression)})`]),
  );
  const head = words([
    `CREATE TABLE ${printTableName(name)}`,
    fields && block([...fields.map(printColumn), ...checks]),
  ]);
  const partitionColumns = partitions.map((one) =>
    typeof one === 'string' ? printName(one) : printColumn(one),
  );
  return words([head, printSettings(statement, partitionColumns)], '\n');
}

function printExpectation({ name, condition, action }: Expectation): string {
  return words([`CONSTRAINT ${printName(name)} EXPECT (${condition})`, VIOLATIONS[action]]);
}

function printChoice({ names, isExcept }: ColumnChoice): string {
  return isExcept ? words(['*', names.length > 0 && `EXCEPT ${printNames(names)}`]) : printNames(names);
}

/** The parser made a query of the clauses: `SELECT columns, (condition) IS TRUE AS "silt deletes" FROM source`. */
function printChanges(query: Token[], changes: ChangeRules): string {
  const marker = query.findIndex((token) => nameOf(token) === DELETES);
  const columns = splitAtCommas(query.slice(1, marker));
  const condition = textOf(columns.pop()?.slice(1, -') IS TRUE AS'.split(' ').length) ?? []);
  const isRenamed = (column: Token[]): boolean => is(column[1], 'AS');
  const ownNames = new Map(columns.filter(isRenamed).map(([own, , stored]) => [nameOf(stored), nameOf(own)]));
  const listed = columns.filter((column) => !isRenamed(column)).flat();
  const names = listed.flatMap((token) => (token.kind === 'quoted' ? (nameOf(token) ?? []) : []));
  const clauses = [
    `CHANGES FROM ${textOf(query.slice(marker + 2))}`,
    `KEYS ${printNames(changes.keys)}`,
    changes.ignoresNulls && 'IGNORE NULL UPDATES',
    condition !== 'false' && `APPLY AS DELETE WHEN ${condition}`,
    `SEQUENCE BY ${printNames(changes.sequenceBy.map((name) => ownNames.get(name) ?? name))}`,
    names.length > 0 && `COLUMNS ${printChoice({ names, isExcept: is(listed[0], '*') })}`,
    changes.keepsHistory && 'STORED AS SCD TYPE 2',
    changes.tracked && `TRACK HISTORY ON ${printChoice(changes.tracked)}`,
  ];
  return words(clauses, '\n  ');
}

async function printDerived({ services }: Resolver, statement: CreateDerivedTable): Promise<string> {
  const { kind, expectations, sql, changes } = statement.derivation;
  const listed = [
    ...(statement.columnComments ?? []).map(({ path, comment }) =>
      words([printPath(path), printComment(comment)]),
    ),
    ...expectations.map(printExpectation),
  ];
  const head = words([
    `CREATE ${kind.toUpperCase()} ${printTableName(statement.name)}`,
    listed.length > 0 && block(listed),
  ]);
  const body = changes
    ? printChanges(
        await services.engine.withLockedSession(undefined, (session) => tokenize(session, sql)),
        changes,
      )
    : sql;
  return words(
    [head, printSettings(statement, (statement.partitionColumns ?? []).map(printName)), `AS ${body}`],
    '\n',
  );
}

export async function printTable(resolver: Resolver, statement: TableDefinition): Promise<string> {
  const name = printTableName(statement.name);
  switch (statement.kind) {
    case 'createTable':
      return printPlainTable(statement);
    case 'createDerived':
      return printDerived(resolver, statement);
    case 'registerTable':
      return `CREATE TABLE ${name} LOCATION ${printString(statement.location)}`;
    case 'createView': {
      const { names, comment, query } = statement;
      const head = words([`CREATE VIEW ${name}`, names && printNames(names)]);
      return words([head, printComment(comment), `AS ${textOf(query)}`], '\n');
    }
  }
}
