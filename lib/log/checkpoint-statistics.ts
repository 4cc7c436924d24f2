// The typed copies of statistics and partition values that `delta.checkpoint.writeStatsAsStruct` asks for.
import { literal } from '../base/quote.ts';
import { physical } from '../protocol/schema/column-mapping.ts';
import type { Definition } from '../protocol/features.ts';
import { isEnabled } from '../protocol/properties/properties.ts';
import {
  type DataType,
  isNumeric,
  isStruct,
  isTemporal,
  type StructField,
} from '../protocol/schema/schema.ts';
import { partitionFields, partitionValue } from '../values/partition-values.ts';
import { packed, sqlOf } from '../values/sql-types.ts';

function shapeOf(fields: StructField[], leaf: (type: DataType) => string | undefined): object | undefined {
  const members = fields.flatMap(({ name, type }) => {
    const shape = isStruct(type) ? shapeOf(type.fields, leaf) : leaf(type);
    return shape ? [[name, shape]] : [];
  });
  return members.length > 0 ? Object.fromEntries(members) : undefined;
}

/** The members of a checkpoint's add action, given its fields as columns. `names` are those of a logged one. */
export function checkpointAdd(definition: Definition, names: string[]): [name: string, value: string][] {
  const { configuration } = definition.metadata;
  const asJson = configuration['delta.checkpoint.writeStatsAsJson']?.toLowerCase() !== 'false';
  const members = names
    .filter((name) => asJson || name !== 'stats')
    .map((name): [string, string] => [name, name === 'dataChange' ? 'false' : name]);
  if (!isEnabled(configuration, 'delta.checkpoint.writeStatsAsStruct')) return members;
  const stored = physical(definition);
  const partitions = partitionFields(stored);
  const fields = stored.schema.fields.filter((field) => !partitions.includes(field));
  const bounds = shapeOf(fields, (type) =>
    isNumeric(type) || isTemporal(type) || type === 'string' ? sqlOf(type) : undefined,
  );
  const nullCount = shapeOf(fields, (type) => (type === 'void' ? undefined : 'BIGINT'));
  const shape = {
    numRecords: 'BIGINT',
    minValues: bounds,
    maxValues: bounds,
    nullCount,
    tightBounds: 'BOOLEAN',
  };
  members.push(['stats_parsed', `try(json_transform(stats, ${literal(JSON.stringify(shape))}))`]);
  if (partitions.length > 0)
    members.push([
      'partitionValues_parsed',
      packed(
        'path',
        partitions.map((field) => [field.name, partitionValue(field)]),
      ),
    ]);
  return members;
}
