// Changes to a table's columns that leave its files as they are.
import { present } from '../../base/collections.ts';
import { shown, SiltError } from '../../base/errors.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { clusteringPaths } from '../../protocol/clustering.ts';
import { mappingMode, physicalPath, withFieldIds } from '../../protocol/schema/column-mapping.ts';
import type { Definition } from '../../protocol/features.ts';
import { INFERRED } from '../../protocol/schema/field-metadata.ts';
import { fieldsAlong, withFieldAt, withSiblingsOf } from '../../protocol/schema/field-paths.ts';
import { MAPPING_MODE } from '../../protocol/properties/properties.ts';
import { DEFAULT, struct, type StructField, type StructType } from '../../protocol/schema/schema.ts';
import { partitionFields } from '../../values/partition-values.ts';
import { usesOf, withUsesRenamed } from './column-uses.ts';
import { assertExact, withProperties, withSchema } from './definition.ts';
import { isFilled } from '../write/filled-columns.ts';
import { withOldHeader, withoutHeader, withoutHeadersOf } from './old-headers.ts';
import type { Table } from '../table.ts';

/** Last, unless it says otherwise. */
export type ColumnPosition = { first: true } | { after: string } | undefined;

export interface NewColumn {
  /** Ends in its own name. */
  path: string[];
  column: StructField;
  position: ColumnPosition;
}

function reshaped({ runtime }: Table, definition: Definition, schema: StructType): Definition {
  return withSchema(definition, schema, () => runtime.uuid());
}

/** Turns column mapping on. Each column's physical name is the one that the files have. */
export function mapped(definition: Definition): Definition {
  if (mappingMode(definition) !== 'none') return definition;
  assertExact(definition.schema);
  return withFieldIds(withProperties(definition, { [MAPPING_MODE]: 'name' }));
}

function placed(fields: StructField[], column: StructField, position: ColumnPosition): StructField[] {
  if (!position) return [...fields, column];
  const before = 'after' in position && present(fieldsAlong(struct(fields), [position.after])[0]);
  return fields.toSpliced(before ? fields.indexOf(before) + 1 : 0, 0, column);
}

export function addColumn(
  table: Table,
  definition: Definition,
  { path, column, position }: NewColumn,
): Definition {
  if (isFilled(column)) {
    const remedy =
      DEFAULT in column.metadata
        ? 'Add it first, then SET DEFAULT, and UPDATE the rows that are there.'
        : 'Declare it in CREATE OR REPLACE TABLE … AS SELECT.';
    throw new SiltError(
      'unsupported',
      `Delta cannot fill the new column ${column.name} in files that lack it. ${remedy}`,
    );
  }
  // Among fields that files named, this one must not pass for such a field, which PURGE may drop.
  const isAmongInferred = fieldsAlong(definition.schema, path.slice(0, -1)).some(
    ({ metadata }) => metadata[INFERRED],
  );
  const added = isAmongInferred ? { ...column, metadata: { ...column.metadata, [INFERRED]: false } } : column;
  const schema = withSiblingsOf(definition.schema, path, (fields) => placed(fields, added, position));
  return reshaped(table, path.length > 1 ? definition : withoutHeader(definition, column.name), schema);
}

export function moveColumn(
  table: Table,
  definition: Definition,
  path: string[],
  position: ColumnPosition,
): Definition {
  const column = present(fieldsAlong(definition.schema, path).at(-1));
  const moved = (fields: StructField[]): StructField[] =>
    placed(
      fields.filter((other) => other !== column),
      column,
      position,
    );
  return reshaped(table, definition, withSiblingsOf(definition.schema, path, moved));
}

/** Changes a field of a struct. The element of an array has no name or metadata of its own. */
export function editColumn(
  table: Table,
  definition: Definition,
  path: string[],
  change: (column: StructField) => StructField,
): Definition {
  withSiblingsOf(definition.schema, path, (fields) => fields);
  return reshaped(table, definition, withFieldAt(definition.schema, path, change));
}

export function renameColumn(table: Table, definition: Definition, path: string[], name: string): Definition {
  const [old, inner] = fieldsAlong(definition.schema, path);
  const followed = withUsesRenamed(mapped(definition), path, name);
  const renamed = editColumn(table, followed, path, (column) => ({ ...column, name }));
  return inner ? renamed : withOldHeader(withoutHeader(renamed, name), present(old).name, name);
}

/** By the field, or by one inside it. */
export function isClusteredBy(snapshot: Definition & Pick<Snapshot, 'domains'>, path: string[]): boolean {
  const stored = physicalPath(snapshot, path);
  return clusteringPaths(snapshot.domains).some((other) =>
    stored.every((name, depth) => name === other[depth]),
  );
}

function dropColumn(
  table: Table,
  definition: Definition & Pick<Snapshot, 'domains'>,
  path: string[],
): Definition {
  const column = present(fieldsAlong(definition.schema, path).at(-1));
  const refuse = (why: string): SiltError =>
    new SiltError('invalid_schema', `Cannot drop the column ${shown(path.join('.'))}: ${why}.`);
  if (partitionFields(definition).includes(column))
    throw refuse(
      'the table is partitioned by it. CREATE OR REPLACE TABLE … AS SELECT can change the partitions',
    );
  if (isClusteredBy(definition, path)) throw refuse('the table is clustered by it. Change CLUSTER BY first');
  const rest = path.length > 1 ? definition : withoutHeadersOf(definition, column.name);
  // A list of headers describes the files, which may go on having the column.
  const uses = usesOf(rest, path).filter(({ list }) => list !== 'headers');
  if (uses.length > 0)
    throw refuse(`it is used by ${uses.map(({ what }) => what).join(' and ')}. Drop or change that first`);
  const schema = withSiblingsOf(definition.schema, path, (fields) => {
    if (fields.length === 1) throw refuse('nothing would be left beside it');
    return fields.filter((other) => other !== column);
  });
  return reshaped(table, rest, schema);
}

export function dropColumns(table: Table, snapshot: Snapshot, paths: string[][]): Definition {
  return paths.reduce<Definition>(
    (definition, path) => dropColumn(table, { ...mapped(definition), domains: snapshot.domains }, path),
    snapshot,
  );
}
