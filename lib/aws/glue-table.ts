// A Delta table as Glue describes it. Athena goes by the log; the columns are for people and BI tools.
import type { Column, TableInput } from '@aws-sdk/client-glue';
import { sha256 } from '../base/hash.ts';
import type { Snapshot } from '../log/snapshot.ts';
import type { DataType, PrimitiveType, StructField } from '../protocol/schema/schema.ts';
import { partitionFields } from '../values/partition-values.ts';

/** Parameters of the Glue table: the stack and the lake that keep it, and a hash of the rest. */
export const STACK = 'silt.stack';
export const LAKE = 'silt.lake';
export const FINGERPRINT = 'silt.fingerprint';

const HIVE_TYPES: Partial<Record<PrimitiveType, string>> = {
  byte: 'tinyint',
  short: 'smallint',
  integer: 'int',
  long: 'bigint',
  timestamp_ntz: 'timestamp',
  variant: 'string',
  void: 'string',
};

function hiveType(type: DataType): string {
  if (typeof type === 'string') return HIVE_TYPES[type] ?? type;
  if (type.type === 'array') return `array<${hiveType(type.elementType)}>`;
  if (type.type === 'map') return `map<${hiveType(type.keyType)},${hiveType(type.valueType)}>`;
  return `struct<${type.fields.map((child) => `${child.name}:${hiveType(child.type)}`).join(',')}>`;
}

/** Glue takes one line, of a limited number of bytes. */
function remark(text: unknown, maxBytes: number): string | undefined {
  if (typeof text !== 'string' || text === '') return undefined;
  const bytes = Buffer.from(text.replace(/\p{Cc}+/gu, ' ')).subarray(0, maxBytes);
  return new TextDecoder().decode(bytes, { stream: true });
}

function columnOf({ name, type, metadata }: StructField): Column {
  return { Name: name.toLowerCase(), Type: hiveType(type), Comment: remark(metadata.comment, 255) };
}

export function glueTable(name: string, snapshot: Snapshot, stack: string, lakeUrl: string): TableInput {
  const path = snapshot.store.url('').replace(/\/$/, '');
  const partitions = partitionFields(snapshot);
  const table = {
    Name: name,
    Description: remark(snapshot.metadata.description, 2048),
    TableType: 'EXTERNAL_TABLE',
    StorageDescriptor: {
      Location: path,
      Columns: snapshot.schema.fields.filter((field) => !partitions.includes(field)).map(columnOf),
      // As Spark registers it, so that Hive fails on the folder and does not read every version's files.
      InputFormat: 'org.apache.hadoop.mapred.SequenceFileInputFormat',
      OutputFormat: 'org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat',
      SerdeInfo: {
        SerializationLibrary: 'org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe',
        Parameters: { path, 'serialization.format': '1' },
      },
    },
    PartitionKeys: partitions.map(columnOf),
  };
  const delta = { EXTERNAL: 'TRUE', table_type: 'delta', 'spark.sql.sources.provider': 'delta' };
  const keeper = { [STACK]: stack, [LAKE]: lakeUrl };
  const fingerprint = sha256(JSON.stringify([table, keeper]));
  return { ...table, Parameters: { ...delta, ...keeper, [FINGERPRINT]: fingerprint } };
}
