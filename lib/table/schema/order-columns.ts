// The columns that ZORDER BY and CLUSTER BY name.
import { shown, SiltError } from '../../base/errors.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { clusteringPaths } from '../../protocol/clustering.ts';
import { physical, physicalPath } from '../../protocol/schema/column-mapping.ts';
import type { Definition } from '../../protocol/features.ts';
import type { DataType, StructField } from '../../protocol/schema/schema.ts';
import { partitionFields } from '../../values/partition-values.ts';
import { findPath, findTwinPath, structField } from '../../protocol/schema/field-paths.ts';

export interface OrderColumn {
  /** As the table shows it, and as its files and statistics have it. */
  path: string[];
  physicalPath: string[];
  type: DataType;
}

export function orderColumns(
  definition: Definition,
  paths: readonly string[][],
  clause: string,
): OrderColumn[] {
  const seen = new Set<StructField>();
  return paths.map((written) => {
    const refuse = (why: string): SiltError =>
      new SiltError('invalid_schema', `${clause} cannot take ${shown(written.join('.'))}: ${why}.`);
    const fields = findPath(definition.schema, written, structField);
    const leaf = fields?.at(-1);
    if (!fields || !leaf) throw refuse('the table has no such column');
    if (partitionFields(definition).includes(leaf))
      throw refuse('each file has only one value of a partition column');
    if (typeof leaf.type !== 'string' || ['binary', 'variant', 'void'].includes(leaf.type))
      throw refuse('files have no bounds for its type. Name a number, text or time, or a field of a struct');
    if (seen.has(leaf)) throw refuse('it is named twice');
    seen.add(leaf);
    return {
      path: fields.map(({ name }) => name),
      physicalPath: physicalPath(definition, written),
      type: leaf.type,
    };
  });
}

/** A clustered table's columns, by the names that it shows. */
export function clusteringOf(snapshot: Snapshot): string[][] {
  return clusteringPaths(snapshot.domains).flatMap((path) => {
    const fields = findTwinPath(physical(snapshot).schema, snapshot.schema, path);
    return fields ? [fields.map(({ name }) => name)] : [];
  });
}
