// A local copy of a Parquet object that holds its footer and only the columns asked for.
// A hole reads as zeros with no error, so a range counts only once it is fully written.
import { groupBy } from '../base/collections.ts';
import { open } from 'node:fs/promises';
import type { ColumnChunk, FileMetaData } from 'hyparquet';
import { inParallel } from '../base/concurrency.ts';
import { MIB } from '../base/limits.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { openParquet } from '../storage/parquet-object.ts';

/** Fetching a gap this small costs less than a second request. */
const MAX_GAP_BYTES = 32 * 1024;
const MAX_REQUEST_BYTES = 4 * MIB;

type Range = [start: number, end: number];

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
function columnRanges({ row_groups: groups }: FileMetaData, end: number): Map<string, Range[]> {
  const parts = groups
    .flatMap(({ columns }) =>
      columns.flatMap((chunk) =>
        startsOf(chunk).map((start) => ({ start, name: chunk.meta_data?.path_in_schema[0] ?? '' })),
      ),
    )
    .toSorted((a, b) => a.start - b.start);
  const starts = [...new Set(parts.map(({ start }) => start))];
  const nextStart = new Map(starts.map((start, index) => [start, Math.min(end, starts[index + 1] ?? end)]));
  const ranges = new Map<string, Range[]>();
  for (const [name, own] of groupBy(parts, (part) => part.name.toLowerCase())) {
    ranges.set(
      name,
      own.filter(({ start }) => start < end).map(({ start }) => [start, nextStart.get(start) ?? end]),
    );
  }
  return ranges;
}

/** Joins neighbours, and cuts what is too long for one request. */
function requestsFor(ranges: readonly Range[]): Range[] {
  const joined: Range[] = [];
  for (const [start, end] of ranges.toSorted((a, b) => a[0] - b[0])) {
    const last = joined.at(-1);
    if (last && start - last[1] <= MAX_GAP_BYTES) last[1] = Math.max(last[1], end);
    else joined.push([start, end]);
  }
  return joined.flatMap(([start, end]) =>
    Array.from({ length: Math.ceil((end - start) / MAX_REQUEST_BYTES) }, (_, part): Range => {
      const from = start + part * MAX_REQUEST_BYTES;
      return [from, Math.min(end, from + MAX_REQUEST_BYTES)];
    }),
  );
}

async function writeAt(
  path: string,
  flags: string,
  parts: [position: number, bytes: Buffer][],
): Promise<void> {
  const file = await open(path, flags);
  try {
    for (const [position, bytes] of parts) {
      for (let done = 0; done < bytes.length;)
        done += (await file.write(bytes, done, bytes.length - done, position + done)).bytesWritten;
    }
  } finally {
    await file.close();
  }
}

export interface Fetcher {
  /** Called before the bytes are asked for, so that room can be made. */
  reserve(bytes: number): Promise<void>;
  /** Bounds the requests in flight. */
  limit<T>(request: () => Promise<T>): Promise<T>;
}

export class SparseParquet {
  readonly path: string;
  readonly #store: ObjectStore;
  readonly #key: string;
  readonly #missing: Map<string, Range[]>;
  #filling: Promise<unknown> = Promise.resolve();

  private constructor(path: string, store: ObjectStore, key: string, missing: Map<string, Range[]>) {
    this.path = path;
    this.#store = store;
    this.#key = key;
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
    await writeAt(path, 'wx', [
      [0, Buffer.from('PAR1')],
      [tailStart, tail],
    ]);
    return new SparseParquet(path, store, file.key, columnRanges(metadata, tailStart));
  }

  /** Fetches run one at a time, so that a query never reads a range that another is still fetching. */
  fill(columns: readonly string[], fetcher: Fetcher): Promise<void> {
    const fill = async (): Promise<void> => {
      const names = columns.map((name) => name.toLowerCase());
      const requests = requestsFor(names.flatMap((name) => this.#missing.get(name) ?? []));
      await fetcher.reserve(requests.reduce((total, [start, end]) => total + end - start, 0));
      await inParallel(requests, ([start, end]) =>
        fetcher.limit(async () => {
          const bytes = await this.#store.getRange(this.#key, start, end);
          if (bytes.length !== end - start)
            throw new Error(`${this.#store.url(this.#key)} is shorter than its footer says`);
          await writeAt(this.path, 'r+', [[start, bytes]]);
        }),
      );
      for (const name of names) this.#missing.delete(name);
    };
    const filled = this.#filling.then(fill, fill);
    this.#filling = filled;
    return filled;
  }
}
