// Gives the statement that would make a stored table or view again, as plain data.
import { compareText } from '../../base/collections.ts';
import { parseTableName } from '../../catalog/names.ts';
import { commentsIn } from '../../pipelines/define/column-comments.ts';
import { derivationOf } from '../../pipelines/derivation.ts';
import type { Configuration } from '../../protocol/actions.ts';
import { CONSTRAINT_PREFIX } from '../../protocol/properties/properties.ts';
import { isSettable } from '../../protocol/properties/property-registry.ts';
import { inserted } from '../../query/parse/tokens.ts';
import type { Constraint } from '../../table/schema/expressions.ts';
import { clusteringOf } from '../../table/schema/order-columns.ts';
import { mustExist, type Resolved } from '../../table/table.ts';
import type { Statement } from '../parse/statement.ts';

export type CreateDerivedTable = Extract<Statement, { kind: 'createDerived' }>;

/** These statements give a name its meaning as a table or view. */
export type TableDefinition = Extract<
  Statement,
  { kind: 'createTable' | 'createDerived' | 'registerTable' | 'createView' }
>;

function constraintsOf(configuration: Configuration): Constraint[] {
  return Object.entries(configuration)
    .filter(([key]) => key.startsWith(CONSTRAINT_PREFIX))
    .toSorted(([a], [b]) => compareText(a, b))
    .map(([key, expression]) => ({ name: key.slice(CONSTRAINT_PREFIX.length), expression }));
}

export function definitionOf({ table, latest }: Resolved): TableDefinition {
  const { view, location } = table;
  const common = { name: parseTableName(table.name), replaces: false, ifNotExists: false };
  if (view)
    return {
      kind: 'createView',
      ...common,
      query: [inserted(view.sql)],
      names: view.names,
      comment: view.comment,
    };
  if (location !== undefined) return { kind: 'registerTable', ...common, location };
  const snapshot = mustExist(table, latest);
  const { configuration, description, partitionColumns } = snapshot.metadata;
  const [clustering, derivation] = [clusteringOf(snapshot), derivationOf(snapshot)];
  const settings = {
    clusterBy: clustering.length > 0 ? clustering : undefined,
    description: description ?? undefined,
    configuration: Object.fromEntries(Object.entries(configuration).filter((pair) => isSettable(...pair))),
  };
  if (derivation) {
    const columnComments = commentsIn(snapshot.schema);
    return { kind: 'createDerived', ...common, ...settings, partitionColumns, derivation, columnComments };
  }
  const [{ fields }, constraints] = [snapshot.schema, constraintsOf(configuration)];
  return { kind: 'createTable', ...common, ...settings, fields, constraints, partitions: partitionColumns };
}
