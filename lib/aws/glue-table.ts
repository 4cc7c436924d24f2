// A table as Glue describes it. Athena goes by the log or the Iceberg metadata; the columns are for people and BI tools.
import type { Column, TableInput } from '@aws-sdk/client-glue';
import { sha256 } from '../base/hash.ts';
import type { ListedTable } from '../lake/outside-readers.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { ICEBERG_FOLDER } from '../protocol/paths.ts';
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

type Format = Pick<TableInput, 'StorageDescriptor' | 'PartitionKeys' | 'Parameters'>;

function asDelta(snapshot: Snapshot, path: string): Format {
  const partitions = partitionFields(snapshot);
  return {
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
    Parameters: { EXTERNAL: 'TRUE', table_type: 'delta', 'spark.sql.sources.provider': 'delta' },
  };
}

/** This is how Iceberg's own Glue catalog writes an entry. */
function asIceberg({ schema }: Snapshot, path: string, metadata: string): Format {
  return {
    StorageDescriptor: {
      Location: `${path}/${ICEBERG_FOLDER.slice(0, -1)}`,
      Columns: schema.fields.map(columnOf),
    },
    Parameters: { table_type: 'ICEBERG', metadata_location: metadata },
  };
}

export function glueTable(name: string, listed: ListedTable, stack: string, lakeUrl: string): TableInput {
  const path = listed.store.url('').replace(/\/$/, '');
  const { icebergMetadata } = listed;
  const format =
    icebergMetadata === undefined ? asDelta(listed, path) : asIceberg(listed, path, icebergMetadata);
  const table = {
    Name: name,
    Description: remark(listed.metadata.description, 2048),
    TableType: 'EXTERNAL_TABLE',
    ...format,
    Parameters: { ...format.Parameters, [STACK]: stack, [LAKE]: lakeUrl },
  };
  return { ...table, Parameters: { ...table.Parameters, [FINGERPRINT]: sha256(JSON.stringify(table)) } };
}
