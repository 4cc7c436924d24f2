import type { AsyncBuffer, FileMetaData } from 'hyparquet';
import { readRange } from '../base/files.ts';
import type { ObjectStore } from './object-store.ts';

const TAIL_BYTES = 64 * 1024;

export interface ParquetObject {
  metadata: FileMetaData;
  /** The end of the file, with all of its footer. */
  tail: Buffer;
  /** The values that are not null in the given top-level columns of one row group. */
  readValues(
    columns: string[],
    rowStart: number,
    rowEnd: number,
  ): Promise<[column: string, value: unknown][]>;
}

/** Opens a stored Parquet file by ranged reads. A small file takes one request. */
export async function openParquet(
  store: Pick<ObjectStore, 'getRange'>,
  { key, size }: { key: string; size: number },
): Promise<ParquetObject> {
  const [last, { parquetMetadataAsync }] = await Promise.all([
    store.getRange(key, Math.max(0, size - TAIL_BYTES), size),
    import('hyparquet/src/metadata.js'),
  ]);
  if (last.toString('latin1', last.length - 4) !== 'PAR1')
    throw new Error('it does not end as a Parquet file does');
  const tailStart = Math.max(0, size - Math.max(last.length, last.readUInt32LE(last.length - 8) + 8));
  const tail =
    tailStart < size - last.length
      ? Buffer.concat([await store.getRange(key, tailStart, size - last.length), last])
      : last;
  const file: AsyncBuffer = {
    byteLength: size,
    async slice(start, end = size) {
      const bytes =
        start >= tailStart
          ? tail.subarray(start - tailStart, end - tailStart)
          : await store.getRange(key, start, end);
      return new Uint8Array(bytes).buffer;
    },
  };
  const metadata = await parquetMetadataAsync(file, { initialFetchSize: tail.length });
  const isSnappy = metadata.row_groups.every((group) =>
    group.columns.every((chunk) => chunk.meta_data?.codec === 'SNAPPY'),
  );
  return {
    metadata,
    tail,
    async readValues(columns, rowStart, rowEnd) {
      const values: [string, unknown][] = [];
      if (columns.length === 0) return values;
      // The other codecs take long to load, and few checkpoints use them.
      const compressors = isSnappy ? undefined : (await import('hyparquet-compressors')).compressors;
      const onChunk = ({
        columnName,
        columnData,
      }: {
        columnName: string;
        columnData: ArrayLike<unknown>;
      }): void => {
        for (const value of Array.from(columnData)) if (value) values.push([columnName, value]);
      };
      const { parquetRead } = await import('hyparquet');
      await parquetRead({ file, metadata, columns, rowStart, rowEnd, compressors, onChunk });
      return values;
    },
  };
}

export function openLocalParquet(path: string, size: number): Promise<ParquetObject> {
  return openParquet(
    { getRange: (key, start, end) => readRange(key, start, end - start) },
    { key: path, size },
  );
}
