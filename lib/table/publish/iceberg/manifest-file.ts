// The records of a manifest and of a manifest list, with the field ids that the Iceberg spec gives them.
import { crc32 } from 'node:zlib';
import { present } from '../../../base/collections.ts';
import { type AvroCodec, avroCodec, firstHeaderValue } from './avro-file.ts';
import type { Shape } from './schema.ts';
import { compareValues, type Primitive, type Value } from './values.ts';

/** A manifest names at most this many files, which bounds what the removal of one has to rewrite. */
export const MANIFEST_FILES = 4000;

export const EXISTING = 0;
export const ADDED = 1;
export const DELETED = 2;

type ByFieldId<T> = { key: number; value: T }[];

export interface DataFile {
  content: 0;
  file_path: string;
  file_format: 'PARQUET';
  /** Its members are `p0`, `p1`… */
  partition: Record<string, Value | null>;
  record_count: bigint;
  file_size_in_bytes: bigint;
  value_counts: ByFieldId<bigint>;
  null_value_counts: ByFieldId<bigint>;
  lower_bounds: ByFieldId<Buffer>;
  upper_bounds: ByFieldId<Buffer>;
}

export interface ManifestEntry {
  status: typeof EXISTING | typeof ADDED | typeof DELETED;
  snapshot_id: bigint;
  sequence_number: bigint;
  file_sequence_number: bigint;
  data_file: DataFile;
}

interface PartitionSummary {
  contains_null: boolean;
  contains_nan: boolean;
  lower_bound: Buffer | null;
  upper_bound: Buffer | null;
}

/** A manifest, as a manifest list describes it. */
export interface Manifest {
  manifest_path: string;
  manifest_length: bigint;
  partition_spec_id: 0;
  content: 0;
  sequence_number: bigint;
  min_sequence_number: bigint;
  added_snapshot_id: bigint;
  added_files_count: number;
  existing_files_count: number;
  deleted_files_count: number;
  added_rows_count: bigint;
  existing_rows_count: bigint;
  deleted_rows_count: bigint;
  partitions: PartitionSummary[];
}

function required(id: number, name: string, type: unknown): object {
  return { name, type, 'field-id': id };
}

function optional(id: number, name: string, type: unknown): object {
  return { name, type: ['null', type], default: null, 'field-id': id };
}

function record(name: string, fields: object[]): object {
  return { type: 'record', name, fields };
}

function byFieldId(id: number, name: string, keyId: number, valueType: string): object {
  const pair = [required(keyId, 'key', 'int'), required(keyId + 1, 'value', valueType)];
  return optional(id, name, {
    type: 'array',
    logicalType: 'map',
    items: record(`k${keyId}_v${keyId + 1}`, pair),
  });
}

function entrySchema(partition: object[]): object {
  const dataFile = [
    required(134, 'content', 'int'),
    required(100, 'file_path', 'string'),
    required(101, 'file_format', 'string'),
    required(102, 'partition', record('r102', partition)),
    required(103, 'record_count', 'long'),
    required(104, 'file_size_in_bytes', 'long'),
    byFieldId(109, 'value_counts', 119, 'long'),
    byFieldId(110, 'null_value_counts', 121, 'long'),
    byFieldId(125, 'lower_bounds', 126, 'bytes'),
    byFieldId(128, 'upper_bounds', 129, 'bytes'),
  ];
  return record('manifest_entry', [
    required(0, 'status', 'int'),
    optional(1, 'snapshot_id', 'long'),
    optional(3, 'sequence_number', 'long'),
    optional(4, 'file_sequence_number', 'long'),
    required(2, 'data_file', record('r2', dataFile)),
  ]);
}

export const MANIFEST_LIST: AvroCodec<Manifest> = avroCodec(
  record('manifest_file', [
    required(500, 'manifest_path', 'string'),
    required(501, 'manifest_length', 'long'),
    required(502, 'partition_spec_id', 'int'),
    required(517, 'content', 'int'),
    required(515, 'sequence_number', 'long'),
    required(516, 'min_sequence_number', 'long'),
    required(503, 'added_snapshot_id', 'long'),
    required(504, 'added_files_count', 'int'),
    required(505, 'existing_files_count', 'int'),
    required(506, 'deleted_files_count', 'int'),
    required(512, 'added_rows_count', 'long'),
    required(513, 'existing_rows_count', 'long'),
    required(514, 'deleted_rows_count', 'long'),
    optional(507, 'partitions', {
      type: 'array',
      'element-id': 508,
      items: record('r508', [
        required(509, 'contains_null', 'boolean'),
        optional(518, 'contains_nan', 'boolean'),
        optional(510, 'lower_bound', 'bytes'),
        optional(511, 'upper_bound', 'bytes'),
      ]),
    }),
  ]),
);

const HASH_DIGITS = 8;

export function pathHash(uri: string): string {
  return crc32(uri).toString(16).padStart(HASH_DIGITS, '0');
}

export function liveCount(manifest: Manifest): number {
  return manifest.added_files_count + manifest.existing_files_count;
}

/**
 * A manifest's header starts with the sorted hashes of its live files' paths. Reading only that shows whether
 * a commit touches the manifest.
 */
export class PathIndex {
  readonly #hashes: string;

  static bytesOf(manifest: Manifest): number {
    return Math.min(Number(manifest.manifest_length), 64 + liveCount(manifest) * HASH_DIGITS);
  }

  constructor(start: Buffer) {
    this.#hashes = firstHeaderValue(start);
  }

  has(hash: string): boolean {
    const at = (index: number): string => this.#hashes.slice(index * HASH_DIGITS, (index + 1) * HASH_DIGITS);
    let [low, high] = [0, this.#hashes.length / HASH_DIGITS];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (at(middle) < hash) low = middle + 1;
      else high = middle;
    }
    return at(low) === hash;
  }
}

/** Reads and writes the manifests of a table of this shape. */
export function manifestCodec(
  { schema, spec, partitions }: Shape,
  schemaId: number,
): Pick<AvroCodec<ManifestEntry>, 'read'> & {
  write(entries: readonly ManifestEntry[]): Buffer;
} {
  const fields = partitions.map(({ primitive: { avro } }, index) => {
    const { 'field-id': id, name } = present(spec[index]);
    const type = typeof avro !== 'string' && avro.size ? { ...avro, name: `fixed_${id}` } : avro;
    // avsc makes code from names, so it is given none of a user's. It has our long only where that is spelled bare.
    const bare = typeof type === 'string' || type.size ? type : type.type;
    return { id, name, type, own: optional(id, `p${index}`, bare === 'string' ? 'bytes' : bare) };
  });
  const codec = avroCodec<ManifestEntry>(entrySchema(fields.map(({ own }) => own)));
  // Avro allows few characters in a name. Readers go by the ids.
  const isPlain = fields.every(({ name }) => /^[A-Za-z_]\w*$/.test(name));
  const shown = fields.map(({ id, name, type }) => optional(id, isPlain ? name : `p${id}`, type));
  const header = {
    'avro.schema': JSON.stringify(entrySchema(shown)),
    schema: JSON.stringify({ ...schema, 'schema-id': schemaId }),
    'schema-id': String(schemaId),
    'partition-spec': JSON.stringify(spec),
    'partition-spec-id': '0',
    'format-version': '2',
    content: 'data',
  };
  return {
    read: codec.read,
    write(entries) {
      const hashes = entries.flatMap(({ status, data_file }) =>
        status === DELETED ? [] : pathHash(data_file.file_path),
      );
      return codec.write({ 'silt.path-hashes': hashes.toSorted().join(''), ...header }, entries);
    },
  };
}

export function summaryOf(primitive: Primitive, values: (Value | null)[]): PartitionSummary {
  const sorted = values
    .filter((value): value is Value => value !== null && !Number.isNaN(value))
    .toSorted((a, b) => compareValues(primitive, a, b));
  const bound = (value: Value | undefined): Buffer | null =>
    value === undefined ? null : primitive.toBytes(value);
  return {
    contains_null: values.includes(null),
    contains_nan: values.includes(Number.NaN),
    lower_bound: bound(sorted[0]),
    upper_bound: bound(sorted.at(-1)),
  };
}
