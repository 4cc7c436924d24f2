// Some row groups of a stored Parquet file, as a file of their own. Each byte stays at its offset, with holes for
// the other groups.
import { open } from 'node:fs/promises';
import type { RowGroup } from 'hyparquet';
import { sum } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { MIB } from '../../base/limits.ts';
import type { ObjectInfo, ObjectStore } from '../../storage/object-store.ts';
import { footerBytes, footerOfGroups, OddFooter } from '../../storage/parquet-footer.ts';
import { openParquet, type ParquetObject } from '../../storage/parquet-object.ts';
import { badFile, blameFile } from '../source.ts';

const RANGE_BYTES = 8 * MIB;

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

function footerOf(tail: Buffer, kept: readonly Group[]): Buffer {
  try {
    return footerOfGroups(tail, kept);
  } catch (error) {
    if (!(error instanceof OddFooter)) throw error;
    throw badFile('The Parquet footer is laid out in a way that cannot be split. Send smaller files.');
  }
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
  const footer = footerOf(tail, kept);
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
    await put(footer, object.size - footerBytes(tail));
  } finally {
    await file.close();
  }
}
