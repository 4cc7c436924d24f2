// A flat Parquet file's pages, copied as they are under a footer of ours. Nothing else of the file is trusted or kept.
import { appendFile, truncate, writeFile } from 'node:fs/promises';
import type { ColumnMetaData, FileMetaData, RowGroup, SchemaElement, Statistics } from 'hyparquet';
import { ByteWriter } from 'hyparquet-writer/src/bytewriter.js';
import { writeMetadata } from 'hyparquet-writer/src/metadata.js';
import { present, sum } from '../../base/collections.ts';
import { readRange } from '../../base/files.ts';
import { MIB } from '../../base/limits.ts';
import { decimalOf, type PrimitiveType } from '../../protocol/schema/schema.ts';
import { openParquet } from '../../storage/parquet-object.ts';
import { runPages } from './run-pages.ts';
import { PARQUET_TYPES } from './types.ts';

const MAGIC = Buffer.from('PAR1');
const RANGE_BYTES = 4 * MIB;
/** Smaller row groups are slow to read, and worth writing again. */
const LEAST_GROUP_ROWS = 10_000;
const MOST_GROUPS = 256;
/** What every Delta engine reads. */
const CODECS = ['SNAPPY', 'ZSTD'];
const ENCODINGS = ['PLAIN', 'PLAIN_DICTIONARY', 'RLE_DICTIONARY', 'RLE', 'BIT_PACKED'];

/** One of the file's columns, by its place, or a string or timestamp that is the same in every row. */
export type CopiedColumn = { name: string; type: PrimitiveType } & (
  | { index: number }
  | { constant: string | bigint }
);

export interface ParquetCopy {
  groupRows: number[];
  /** Ends the file with these statistics, by row group and column, and returns its size. */
  seal(statistics?: Statistics[][]): Promise<number>;
}

type Chunk = Pick<
  ColumnMetaData,
  'encodings' | 'codec' | 'total_uncompressed_size' | 'total_compressed_size'
> & {
  /** Where its first data page is, from its start. */
  dataOffset: number;
  bytes: Iterable<Uint8Array> | AsyncIterable<Uint8Array>;
};

/** Undefined where the column is not stored as we would store it. The caller knows it to have the type. */
function elementOf(column: CopiedColumn, { schema }: FileMetaData): SchemaElement | undefined {
  const { name, type } = column;
  if ('constant' in column) return { ...PARQUET_TYPES[type], name, repetition_type: 'OPTIONAL' };
  const { repetition_type, converted_type, logical_type, ...stored } = present(schema[column.index + 1]);
  const decimal = decimalOf(type);
  if (decimal && stored.type !== 'BYTE_ARRAY')
    return {
      type: stored.type,
      type_length: stored.type_length,
      converted_type: 'DECIMAL',
      ...decimal,
      name,
      repetition_type,
    };
  const isMicros =
    logical_type?.type === 'TIMESTAMP'
      ? logical_type.unit === 'MICROS'
      : converted_type === 'TIMESTAMP_MICROS';
  const wanted = PARQUET_TYPES[type];
  if (!wanted || wanted.type !== stored.type || (type === 'timestamp' && !isMicros)) return undefined;
  return { ...wanted, name, repetition_type };
}

function constantChunk(value: string | bigint, rows: number): Chunk {
  const { bytes, ...pages } = runPages([{ value, rows }]);
  return { ...pages, bytes: [bytes] };
}

function storedChunk(path: string, stored: ColumnMetaData): Chunk {
  const { encodings, codec, total_uncompressed_size, total_compressed_size } = stored;
  const start = Number(stored.dictionary_page_offset || stored.data_page_offset);
  const end = start + Number(total_compressed_size);
  async function* bytes(): AsyncGenerator<Uint8Array> {
    for (let at = start; at < end; at += RANGE_BYTES)
      yield readRange(path, at, Math.min(RANGE_BYTES, end - at));
  }
  const dataOffset = Number(stored.data_page_offset) - start;
  return { encodings, codec, total_uncompressed_size, total_compressed_size, dataOffset, bytes: bytes() };
}

function isWorthCopying({ schema, row_groups: groups }: FileMetaData, size: number): boolean {
  const chunks = groups.flatMap(({ columns, num_rows }) =>
    columns.map(({ meta_data, file_path }) =>
      file_path || meta_data?.num_values !== num_rows ? undefined : meta_data,
    ),
  );
  return (
    schema.slice(1).every(({ type, repetition_type }) => type && repetition_type !== 'REPEATED') &&
    groups.length <= MOST_GROUPS &&
    groups.every(({ num_rows }) => num_rows > 0 && num_rows < 2 ** 30) &&
    sum(groups.map(({ num_rows }) => Number(num_rows))) > (groups.length - 1) * LEAST_GROUP_ROWS &&
    sum(chunks.map((chunk) => Number(chunk?.total_compressed_size))) < size &&
    chunks.every(
      (chunk) =>
        chunk && CODECS.includes(chunk.codec) && chunk.encodings.every((one) => ENCODINGS.includes(one)),
    )
  );
}

/** Undefined where the file is better encoded again. The copy is not yet known to be readable. */
export async function copyParquet(
  from: { path: string; size: number },
  columns: readonly CopiedColumn[],
  to: string,
): Promise<ParquetCopy | undefined> {
  const getRange = (path: string, start: number, end: number): Promise<Buffer> =>
    readRange(path, start, end - start);
  const metadata = (
    await openParquet({ getRange }, { key: from.path, size: from.size }).catch(() => undefined)
  )?.metadata;
  if (!metadata || !isWorthCopying(metadata, from.size)) return undefined;
  const elements = columns.flatMap((column) => elementOf(column, metadata) ?? []);
  if (elements.length < columns.length) return undefined;

  let offset = MAGIC.length;
  const contents: Chunk['bytes'][] = [[MAGIC]];
  const groups = metadata.row_groups.map(({ num_rows, columns: stored }) => ({
    num_rows,
    chunks: columns.map((column, at): ColumnMetaData => {
      const { bytes, dataOffset, ...chunk } =
        'constant' in column
          ? constantChunk(column.constant, Number(num_rows))
          : storedChunk(from.path, present(stored[column.index]?.meta_data));
      const start = offset;
      offset += Number(chunk.total_compressed_size);
      contents.push(bytes);
      return {
        ...chunk,
        type: present(elements[at]?.type),
        path_in_schema: [column.name],
        num_values: num_rows,
        data_page_offset: BigInt(start + dataOffset),
        dictionary_page_offset: dataOffset > 0 ? BigInt(start) : undefined,
      };
    }),
  }));
  async function* pages(): AsyncGenerator<Uint8Array> {
    for (const bytes of contents) yield* bytes;
  }
  await writeFile(to, pages());
  const groupRows = groups.map(({ num_rows }) => Number(num_rows));
  return {
    groupRows,
    async seal(statistics) {
      const rowGroups = groups.map(({ num_rows, chunks }, group): RowGroup => ({
        num_rows,
        total_byte_size: BigInt(sum(chunks.map((chunk) => Number(chunk.total_uncompressed_size)))),
        columns: chunks.map((chunk, at) => ({
          file_offset: 0n,
          meta_data: { ...chunk, statistics: statistics?.[group]?.[at] },
        })),
      }));
      const footer = new ByteWriter();
      writeMetadata(footer, {
        version: metadata.version,
        created_by: metadata.created_by,
        schema: [{ name: 'schema', num_children: elements.length }, ...elements],
        num_rows: BigInt(sum(groupRows)),
        row_groups: rowGroups,
        metadata_length: 0,
      } satisfies FileMetaData as Parameters<typeof writeMetadata>[1]);
      footer.appendBytes(MAGIC);
      await truncate(to, offset);
      await appendFile(to, footer.getBytes());
      return offset + footer.offset;
    },
  };
}
