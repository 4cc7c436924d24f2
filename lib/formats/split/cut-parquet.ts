// Some row groups of a stored Parquet file, as a file of their own. Each byte stays at its offset, with holes for
// the other groups, and the footer is spliced and not written anew: nothing in it can be lost in translation.
import { open } from 'node:fs/promises';
import type { RowGroup } from 'hyparquet';
import { deserializeTCompactProtocol, readVarInt, readZigZagBigInt } from 'hyparquet/src/thrift.js';
import { sum } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { MIB } from '../../base/limits.ts';
import type { ObjectInfo, ObjectStore } from '../../storage/object-store.ts';
import { openParquet, type ParquetObject } from '../../storage/parquet-object.ts';
import { badFile, blameFile } from '../source.ts';

const RANGE_BYTES = 8 * MIB;
/** Thrift's compact headers for the next field, an i64 or a list, and for a long list of structs. */
const [NEXT_I64, NEXT_LIST, MANY_STRUCTS] = [0x16, 0x19, 0xfc];

export interface Group {
  index: number;
  rows: number;
  /** Once decompressed. */
  bytes: number;
}

function openFooter(store: ObjectStore, object: ObjectInfo): Promise<ParquetObject> {
  const getRange: ObjectStore['getRange'] = (key, start, end) =>
    store.getRange(key, start, end, object.versionId);
  return openParquet({ getRange }, object).catch((error: unknown) =>
    blameFile(error, (why) => `The Parquet file is cut off or damaged (${why}). Send it again.`),
  );
}

export async function rowGroupsOf(store: ObjectStore, object: ObjectInfo): Promise<Group[]> {
  return (await openFooter(store, object)).metadata.row_groups.map(({ num_rows, columns }, index) => ({
    index,
    rows: Number(num_rows),
    bytes: sum(columns.map(({ meta_data }) => Number(meta_data?.total_uncompressed_size ?? 0))),
  }));
}

function varInt(value: number): number[] {
  return value < 128 ? [value] : [(value % 128) + 128, ...varInt(Math.floor(value / 128))];
}

/** FileMetaData starts with four required fields: version, schema, num_rows and row_groups. */
function footerWith(footer: Buffer, kept: readonly Group[]): Buffer {
  const reader = { view: new DataView(footer.buffer, footer.byteOffset, footer.length), offset: 1 };
  const expect = (header: number): void => {
    if (footer[reader.offset++] !== header)
      throw badFile('The Parquet footer is laid out in a way that cannot be split. Send smaller files.');
  };
  const structs = (): Buffer[] => {
    expect(NEXT_LIST);
    const count = reader.view.getUint8(reader.offset++) >> 4;
    return Array.from({ length: count === 15 ? readVarInt(reader) : count }, () => {
      const start = reader.offset;
      deserializeTCompactProtocol(reader);
      return footer.subarray(start, reader.offset);
    });
  };
  readVarInt(reader);
  structs();
  expect(NEXT_I64);
  const head = footer.subarray(0, reader.offset);
  readZigZagBigInt(reader);
  const groups = structs();
  const listHeader = kept.length < 15 ? [(kept.length << 4) + 0x0c] : [MANY_STRUCTS, ...varInt(kept.length)];
  return Buffer.concat([
    head,
    Buffer.from([...varInt(2 * sum(kept.map(({ rows }) => rows))), NEXT_LIST, ...listHeader]),
    ...kept.map(({ index }) => groups[index] as Buffer),
    footer.subarray(reader.offset),
  ]);
}

function rangesOf({ columns }: RowGroup): [start: number, end: number][] {
  const chunks = columns.flatMap(({ meta_data: chunk }): [number, number][] => {
    if (!chunk) return [];
    const offsets = [chunk.dictionary_page_offset, chunk.data_page_offset]
      .map(Number)
      .filter((offset) => offset > 0);
    return offsets.length > 0
      ? [[Math.min(...offsets), Math.min(...offsets) + Number(chunk.total_compressed_size)]]
      : [];
  });
  const [start, end] = [Math.min(...chunks.map(([from]) => from)), Math.max(...chunks.map(([, to]) => to))];
  const starts = Array.from(
    { length: Math.max(0, Math.ceil((end - start) / RANGE_BYTES)) },
    (_, at) => start + at * RANGE_BYTES,
  );
  return starts.map((from) => [from, Math.min(from + RANGE_BYTES, end)]);
}

export async function writeRowGroups(
  store: ObjectStore,
  object: ObjectInfo,
  kept: readonly Group[],
  path: string,
): Promise<void> {
  const { metadata, tail } = await openFooter(store, object);
  const length = tail.readUInt32LE(tail.length - 8);
  const footer = footerWith(tail.subarray(-8 - length, -8), kept);
  const end = Buffer.from('....PAR1');
  end.writeUInt32LE(footer.length);
  const file = await open(path, 'w');
  const put = async (bytes: Buffer, position: number): Promise<void> => {
    for (let at = 0; at < bytes.length;)
      at += (await file.write(bytes, at, bytes.length - at, position + at)).bytesWritten;
  };
  try {
    await put(Buffer.from('PAR1'), 0);
    const ranges = kept.flatMap(({ index }) => rangesOf(metadata.row_groups[index] as RowGroup));
    await inParallel(
      ranges,
      async ([from, to]) => put(await store.getRange(object.key, from, to, object.versionId), from),
      8,
    );
    await put(Buffer.concat([footer, end]), object.size - 8 - length);
  } finally {
    await file.close();
  }
}
