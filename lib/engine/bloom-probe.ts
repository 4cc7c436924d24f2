// Finds the row groups of a stored Parquet file that may hold a value, from their bloom filters. A filter has
// all that it knows of one value in one block of 32 bytes, so only those blocks are fetched.
import type { ColumnMetaData, FileMetaData, SchemaElement } from 'hyparquet';
import { hashParquetValue, sbbfContains } from 'hyparquet/src/bloom.js';
import { deserializeTCompactProtocol } from 'hyparquet/src/thrift.js';
import { inParallel } from '../base/concurrency.ts';
import { type Range, requestsFor } from './ranges.ts';

const BLOCK_BYTES = 32;
/** A header takes under 20 bytes, and at least one block follows it. */
const HEADER_BYTES = 32;

/** Every wanted row has one of these values in this top-level column. A string is given as its bytes. */
export interface Lookup {
  column: string;
  values: readonly (bigint | Uint8Array)[];
}

type Read = (range: Range) => Promise<Buffer>;

interface Header {
  length: number;
  blocks: number;
}

/** Undefined for a kind of filter that Parquet did not have when this was written. */
function headerOf(bytes: Buffer): Header | undefined {
  const reader = { view: new DataView(bytes.buffer, bytes.byteOffset, bytes.length), offset: 0 };
  const header = deserializeTCompactProtocol(reader) as Record<string, { field_1?: object } | undefined>;
  const blocks = Number(header.field_1) / BLOCK_BYTES;
  // The algorithm, the hash and the compression each have one choice.
  const isKnown = [header.field_2, header.field_3, header.field_4].every((choice) => choice?.field_1);
  return isKnown && Number.isInteger(blocks) && blocks > 0 ? { length: reader.offset, blocks } : undefined;
}

/** Undefined where the file stores the column in a type whose hashes are not those of the values. */
function hashesOf(values: Lookup['values'], element: SchemaElement): bigint[] | undefined {
  const hashes = values.flatMap(
    (value) =>
      hashParquetValue(
        element.type === 'INT32' && typeof value === 'bigint' ? Number(value) : value,
        element,
      ) ?? [],
  );
  return hashes.length === values.length ? hashes : undefined;
}

async function mayHold(offset: number, header: Header, hashes: bigint[], read: Read): Promise<boolean> {
  const wanted = hashes.map((hash) => {
    const block = Number(((hash >> 32n) * BigInt(header.blocks)) >> 32n);
    return { hash, at: offset + header.length + block * BLOCK_BYTES };
  });
  for (const [start, end] of requestsFor(wanted.map(({ at }) => [at, at + BLOCK_BYTES]))) {
    const bytes = await read([start, end]);
    const blockAt = (at: number): Uint32Array =>
      Uint32Array.from({ length: 8 }, (_, word) => bytes.readUInt32LE(at - start + 4 * word));
    if (wanted.some(({ hash, at }) => at >= start && at < end && sbbfContains(blockAt(at), hash)))
      return true;
  }
  return false;
}

/** The schema's element for a column that is not inside another. */
function topLevel({ schema }: FileMetaData, name: string): SchemaElement | undefined {
  let nested = 0;
  for (const element of schema.slice(1)) {
    if (nested === 0 && element.name === name) return element;
    nested += (element.num_children ?? 0) - Number(nested > 0);
  }
  return undefined;
}

/** The indexes of the row groups that no filter rules out. */
export async function groupsThatMayHold(
  metadata: FileMetaData,
  lookups: readonly Lookup[],
  read: Read,
): Promise<number[]> {
  const headers = new Map<string, Promise<Header | undefined>>();
  // One writer gives filters of the same length the same header, so one request serves for all of them.
  const headerFor = ({
    bloom_filter_offset: offset,
    bloom_filter_length: length,
  }: ColumnMetaData): Promise<Header | undefined> => {
    const key = length === undefined ? `at ${offset}` : `of ${length}`;
    const header = headers.get(key) ?? read([Number(offset), Number(offset) + HEADER_BYTES]).then(headerOf);
    headers.set(key, header);
    return header;
  };
  let kept = [...metadata.row_groups.keys()];
  for (const { column, values } of lookups) {
    const element = topLevel(metadata, column);
    const hashes = element && hashesOf(values, element);
    if (!hashes) continue;
    const verdicts = await inParallel(kept, async (index) => {
      const chunk = metadata.row_groups[index]?.columns
        .map(({ meta_data }) => meta_data)
        .find((one) => one?.path_in_schema.length === 1 && one.path_in_schema[0] === column);
      const header = chunk?.bloom_filter_offset ? await headerFor(chunk) : undefined;
      return !header || mayHold(Number(chunk?.bloom_filter_offset), header, hashes, read);
    });
    kept = kept.filter((_, at) => verdicts[at]);
  }
  return kept;
}
