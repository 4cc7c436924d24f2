// A side table is made when it first has a row. A definition that reads one cannot wait for that, so a plan makes it.
import { parseTableName, type TableName } from '../../../catalog/names.ts';
import type { Resolver } from '../../../catalog/resolver.ts';
import { BAD_ROWS_SCHEMA, badRowsName } from '../../../ingest/quarantine/bad-rows.ts';
import { createDroppedTable, DROPPED } from '../../../pipelines/expectations.ts';
import type { WriteOptions } from '../../../table/commit/transact.ts';
import type { CreateTable } from '../../parse/tables.ts';
import { type CommandStatement, runCommand } from '../../run.ts';
import { fullName } from './table-kind.ts';

export interface SideTable {
  statement: CreateTable;
  /** Makes it with no rows, unless it is there. */
  create(resolver: Resolver, options: WriteOptions): Promise<unknown>;
}

function creationOf(owner: TableName, suffix: string): CreateTable {
  const name = parseTableName(fullName(owner) + suffix);
  const empty = { constraints: [], partitions: [], configuration: {} };
  return { kind: 'createTable', name, replaces: false, ifNotExists: true, ...empty };
}

/** Gives the table in which this definition sets rows aside for people to read, if it does. */
export function sideTableOf(owner: CommandStatement): SideTable | undefined {
  if (owner.kind === 'createDerived' && owner.derivation.expectations.some(({ action }) => action === 'drop'))
    return {
      statement: creationOf(owner.name, DROPPED),
      create: async (resolver) => createDroppedTable(await resolver.readTable(owner.name), owner.derivation),
    };
  if (owner.kind !== 'createTable' || owner.configuration['silt.ingest.badRows'] !== 'quarantine')
    return undefined;
  const statement = { ...creationOf(owner.name, badRowsName('')), fields: BAD_ROWS_SCHEMA.fields };
  return { statement, create: (resolver, options) => runCommand(statement, resolver, options) };
}
