// A Parquet file whose row groups are the kernel's chunks.
import { type FileHandle, open } from 'node:fs/promises';
import { crc32 } from 'node:zlib';
import type { ColumnChunk, RowGroup, SchemaElement, Statistics } from 'hyparquet';
import { ByteWriter } from 'hyparquet-writer/src/bytewriter.js';
import { writeMetadata } from 'hyparquet-writer/src/metadata.js';
import { present, sum } from '../../base/collections.ts';
import { MIB } from '../../base/limits.ts';
import { VERSION } from '../../base/version.ts';
import type { DataType } from '../../protocol/schema/schema.ts';
import type { ColumnBounds } from '../../protocol/statistics.ts';
import { nullPages, type Pages, type Run, runPages } from '../parquet/run-pages.ts';
import { boundText } from '../parquet/types.ts';
import { parquetElementOf } from './column-types.ts';
import type { EncodedChunk, EncodedColumn, StoredBound } from './task.ts';

const MAGIC = Buffer.from('PAR1');
const SYNC_BYTES = 8 * MIB;
const FOOTER_BOUND_BYTES = 256;

export interface ChunkFileColumn {
  name: string;
  type: DataType;
  fieldId?: number;
  /** The index of one of the kernel's columns, or a value for each of the text files. Without either it is null. */
  from?: number | readonly Run['value'][];
}

type Summary = Pick<EncodedColumn, 'nulls' | 'bounds'>;

function compare(a: StoredBound, b: StoredBound): number {
  if (a instanceof Uint8Array || b instanceof Uint8Array)
    return Buffer.compare(a as Uint8Array, b as Uint8Array);
  return Number(a > b) - Number(a < b);
}

function extremes(values: StoredBound[]): Summary['bounds'] {
  const sorted = values.toSorted(compare);
  return sorted.length > 0 ? [present(sorted[0]), present(sorted.at(-1))] : undefined;
}

function pagesOf({ from }: ChunkFileColumn, chunk: EncodedChunk): Pages & Summary {
  if (from === undefined) return { ...nullPages(chunk.rows), nulls: chunk.rows };
  if (typeof from !== 'number') {
    const runs = chunk.files.map(({ file, rows }) => ({ value: present(from[file]), rows }));
    const values = runs.map(({ value }) => (typeof value === 'string' ? Buffer.from(value) : value));
    return { ...runPages(runs), nulls: 0, bounds: extremes(values) };
  }
  const { start, length, uncompressedBytes, encoding, dataOffset, nulls, bounds } = present(
    chunk.columns[from],
  );
  return {
    encodings: encoding === 'RLE_DICTIONARY' ? ['PLAIN', 'RLE', encoding] : ['RLE', encoding],
    codec: 'SNAPPY',
    total_uncompressed_size: BigInt(uncompressedBytes),
    total_compressed_size: BigInt(length),
    dataOffset,
    bytes: new Uint8Array(chunk.pages, start, length),
    nulls,
    bounds,
  };
}

function footerStatistics({ nulls, bounds }: Summary, { type, converted_type }: SchemaElement): Statistics {
  if (!bounds) return { null_count: BigInt(nulls) };
  const isNumber = type === 'BOOLEAN' || (type === 'INT32' && converted_type !== 'DECIMAL');
  const [min, max] = isNumber ? bounds.map(Number) : bounds;
  // Parquet wants bounds that cover both zeros.
  const isDouble = type === 'DOUBLE';
  return {
    null_count: BigInt(nulls),
    min_value: isDouble && min === 0 ? -0 : min,
    max_value: isDouble && max === 0 ? 0 : max,
  };
}

export class ChunkFile {
  readonly path: string;
  readonly columns: readonly ChunkFileColumn[];
  size = 0;
  rows = 0;
  /** The CRC-32 of what has been written. */
  checksum = 0;
  readonly #elements: SchemaElement[];
  readonly #groups: RowGroup[] = [];
  readonly #summaries: Summary[];
  #handle: FileHandle | undefined;
  #syncing: Promise<void> | undefined;
  #syncedBytes = 0;

  constructor(path: string, columns: readonly ChunkFileColumn[]) {
    this.path = path;
    this.columns = columns;
    this.#summaries = columns.map(() => ({ nulls: 0 }));
    this.#elements = columns.map(({ name, type, fieldId }) => ({
      ...present(parquetElementOf(type)),
      name,
      field_id: fieldId,
      repetition_type: 'OPTIONAL',
    }));
  }

  async append(chunk: EncodedChunk): Promise<void> {
    const contents: Uint8Array[] = this.size === 0 ? [MAGIC] : [];
    let offset = this.size || MAGIC.length;
    const columns = this.columns.map((column, index): ColumnChunk => {
      const { bytes, dataOffset, nulls, bounds, ...sizes } = pagesOf(column, chunk);
      const [element, before, start] = [
        present(this.#elements[index]),
        present(this.#summaries[index]),
        offset,
      ];
      this.#summaries[index] = {
        nulls: before.nulls + nulls,
        bounds: extremes([...(before.bounds ?? []), ...(bounds ?? [])]),
      };
      contents.push(bytes);
      offset += bytes.length;
      return {
        file_offset: 0n,
        meta_data: {
          ...sizes,
          type: present(element.type),
          path_in_schema: [column.name],
          num_values: BigInt(chunk.rows),
          data_page_offset: BigInt(start + dataOffset),
          dictionary_page_offset: dataOffset > 0 ? BigInt(start) : undefined,
          statistics: footerStatistics({ nulls, bounds }, element),
        },
      };
    });
    const uncompressed = sum(columns.map(({ meta_data }) => Number(meta_data?.total_uncompressed_size)));
    this.#groups.push({ columns, num_rows: BigInt(chunk.rows), total_byte_size: BigInt(uncompressed) });
    this.rows += chunk.rows;
    await this.#write(contents);
  }

  /** Has the disk catch up in the background, so that little is left to sync at the commit. */
  syncSoon(): void {
    if (this.size - this.#syncedBytes < SYNC_BYTES) return;
    this.#syncedBytes = this.size;
    this.#syncing = (this.#syncing ?? Promise.resolve()).then(() => this.#handle?.datasync());
    // The disk reports a failure only once, so `finish` throws it.
    this.#syncing.catch(() => undefined);
  }

  async finish(): Promise<void> {
    const footer = new ByteWriter();
    const metadata = {
      version: 1,
      created_by: `siltlake version ${VERSION} (build kernel)`,
      schema: [{ name: 'schema', num_children: this.#elements.length }, ...this.#elements],
      num_rows: BigInt(this.rows),
      row_groups: this.#groups,
      metadata_length: 0,
    };
    writeMetadata(footer, metadata as Parameters<typeof writeMetadata>[1], FOOTER_BOUND_BYTES);
    await this.#write([footer.getBytes(), MAGIC]);
    await this.#syncing;
    await this.close();
  }

  async close(): Promise<void> {
    await this.#handle?.close();
  }

  boundsOf(index: number): ColumnBounds {
    const { nulls, bounds = [] } = present(this.#summaries[index]);
    const [min, max] = bounds.map((bound) =>
      bound instanceof Uint8Array
        ? Buffer.from(bound).toString()
        : boundText(bound, present(this.columns[index]).type),
    );
    return { min, max, nullCount: nulls };
  }

  async #write(contents: Uint8Array[]): Promise<void> {
    this.#handle ??= await open(this.path, 'w');
    const bytes = sum(contents.map(({ length }) => length));
    const { bytesWritten } = await this.#handle.writev(contents);
    // A disk that fills up cuts a write short, and says why only at the next.
    if (bytesWritten < bytes) await this.#handle.writeFile(Buffer.concat(contents).subarray(bytesWritten));
    this.size += bytes;
    for (const content of contents) this.checksum = crc32(content, this.checksum);
  }
}
