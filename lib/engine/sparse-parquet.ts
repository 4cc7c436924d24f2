// A local copy of a Parquet object that holds its footer and only the columns asked for.
// A hole reads as zeros with no error, so a range counts only once it is fully written.
import { groupBy, present } from '../base/collections.ts';
import { type FileHandle, open } from 'node:fs/promises';
import type { ColumnChunk, FileMetaData } from 'hyparquet';
import { inParallel } from '../base/concurrency.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { footerBytes, footerOfGroups } from '../storage/parquet-footer.ts';
import { openLocalParquet, openParquet } from '../storage/parquet-object.ts';
import { groupsThatMayHold, type Lookup } from './bloom-probe.ts';
import { type Range, requestsFor } from './ranges.ts';

/** The rows that a scan wants of a file. */
export interface WantedRows {
  lookups: readonly Lookup[];
  /** The scan uses the rows' numbers, which would change if only some row groups were left out. */
  isNumbered: boolean;
}

function startsOf({ meta_data: meta, column_index_offset, offset_index_offset }: ColumnChunk): number[] {
  const starts = [
    meta?.dictionary_page_offset,
    meta?.data_page_offset,
    meta?.bloom_filter_offset,
    column_index_offset,
    offset_index_offset,
  ];
  return starts.map((start) => Number(start ?? 0)).filter((start) => start > 0);
}

/** By column name in lower case. Each part runs to the next, since old writers understate their lengths. */
function columnRanges(
  { row_groups: groups }: FileMetaData,
  end: number,
  kept?: readonly number[],
): Map<string, Range[]> {
  const parts = groups
    .flatMap(({ columns }, group) =>
      columns.flatMap((chunk) =>
        startsOf(chunk).map((start) => ({ start, group, name: chunk.meta_data?.path_in_schema[0] ?? '' })),
      ),
    )
    .toSorted((a, b) => a.start - b.start);
  const starts = [...new Set(parts.map(({ start }) => start))];
  const nextStart = new Map(starts.map((start, index) => [start, Math.min(end, starts[index + 1] ?? end)]));
  const ranges = new Map<string, Range[]>();
  for (const [name, own] of groupBy(parts, (part) => part.name.toLowerCase())) {
    ranges.set(
      name,
      own
        .filter(({ start, group }) => start < end && (kept?.includes(group) ?? true))
        .map(({ start }) => [start, nextStart.get(start) ?? end]),
    );
  }
  return ranges;
}

async function writeAt(file: FileHandle, position: number, bytes: Buffer): Promise<void> {
  for (let done = 0; done < bytes.length;)
    done += (await file.write(bytes, done, bytes.length - done, position + done)).bytesWritten;
}

async function withFile(
  path: string,
  flags: string,
  write: (file: FileHandle) => Promise<unknown>,
): Promise<void> {
  const file = await open(path, flags);
  await write(file).finally(() => file.close());
}

/** A new file with a hole from Parquet's first four bytes up to `tail`. */
function writeEnds(path: string, tailStart: number, tail: Buffer): Promise<void> {
  return withFile(path, 'wx', async (file) => {
    await writeAt(file, 0, Buffer.from('PAR1'));
    await writeAt(file, tailStart, tail);
  });
}

export interface Fetcher {
  /** Called before the bytes are asked for, so that room can be made. */
  reserve(bytes: number): Promise<void>;
  /** Counts bytes that are fetched and not kept. */
  count(bytes: number): void;
  /** Bounds the requests in flight. */
  limit<T>(request: () => Promise<T>): Promise<T>;
}

export class SparseParquet {
  readonly path: string;
  readonly #store: ObjectStore;
  readonly #file: { key: string; size: number };
  readonly #missing: Map<string, Range[]>;
  /** The columns for which some row group has a bloom filter. */
  #filtered = new Set<string | undefined>();
  #filling: Promise<unknown> = Promise.resolve();

  private constructor(
    path: string,
    store: ObjectStore,
    file: { key: string; size: number },
    missing: Map<string, Range[]>,
  ) {
    this.path = path;
    this.#store = store;
    this.#file = file;
    this.#missing = missing;
  }

  static async create(
    path: string,
    store: ObjectStore,
    file: { key: string; size: number },
    fetcher: Fetcher,
  ): Promise<SparseParquet> {
    const { metadata, tail } = await openParquet(store, file);
    await fetcher.reserve(tail.length);
    const tailStart = file.size - tail.length;
    await writeEnds(path, tailStart, tail);
    const copy = new SparseParquet(path, store, file, columnRanges(metadata, tailStart));
    const chunks = metadata.row_groups.flatMap(({ columns }) =>
      columns.flatMap(({ meta_data }) => meta_data ?? []),
    );
    copy.#filtered = new Set(
      chunks.filter((chunk) => chunk.bloom_filter_offset).map((chunk) => chunk.path_in_schema[0]),
    );
    return copy;
  }

  /** The row groups that may hold the wanted rows. Undefined where it is as good to fill this copy. */
  async groupsFor(
    columns: readonly string[],
    { lookups, isNumbered }: WantedRows,
    fetcher: Fetcher,
  ): Promise<number[] | undefined> {
    const usable = lookups.filter(({ column }) => this.#filtered.has(column));
    if (usable.length === 0 || !columns.some((name) => this.#missing.has(name.toLowerCase())))
      return undefined;
    const { metadata } = await openLocalParquet(this.path, this.#file.size);
    const kept = await groupsThatMayHold(metadata, usable, (range) => {
      fetcher.count(range[1] - range[0]);
      return fetcher.limit(() => this.#read(range));
    });
    return kept.length <= (isNumbered ? 0 : metadata.row_groups.length / 2) ? kept : undefined;
  }

  /** A copy whose footer names only these row groups, so that nothing can read the holes of the others. */
  async withOnly(groups: readonly number[], path: string): Promise<SparseParquet> {
    const { metadata, tail } = await openLocalParquet(this.path, this.#file.size);
    const kept = groups.map((index) => ({
      index,
      rows: Number(present(metadata.row_groups[index]).num_rows),
    }));
    const footerStart = this.#file.size - footerBytes(tail);
    await writeEnds(path, footerStart, footerOfGroups(tail, kept));
    return new SparseParquet(path, this.#store, this.#file, columnRanges(metadata, footerStart, groups));
  }

  async #read([start, end]: Range): Promise<Buffer> {
    const { key } = this.#file;
    const bytes = await this.#store.getRange(key, start, end);
    if (bytes.length !== end - start)
      throw new Error(`${this.#store.url(key)} is shorter than its footer says`);
    return bytes;
  }

  /** Fetches run one at a time, so that a query never reads a range that another is still fetching. */
  fill(columns: readonly string[], fetcher: Fetcher): Promise<void> {
    const fill = async (): Promise<void> => {
      const names = columns.map((name) => name.toLowerCase());
      const requests = requestsFor(names.flatMap((name) => this.#missing.get(name) ?? []));
      await fetcher.reserve(requests.reduce((total, [start, end]) => total + end - start, 0));
      if (requests.length > 0)
        await withFile(this.path, 'r+', (file) =>
          inParallel(requests, (range) =>
            fetcher.limit(async () => writeAt(file, range[0], await this.#read(range))),
          ),
        );
      for (const name of names) this.#missing.delete(name);
    };
    const filled = this.#filling.then(fill, fill);
    this.#filling = filled;
    return filled;
  }
}
