// What the kernel is asked, and what it answers. All of it passes between threads.

/** How a file's records lie. `lines` and `array` are JSON's. */
export type TextLayout = (
  | { framing: 'csv'; separator: string; hasHeaderRow: boolean }
  | { framing: 'lines' | 'array' }
) & {
  /** How much to read at a time. Without it, a chunk is about one row group. */
  chunkBytes?: number;
};

/** In the order of `Kind` in kernel/columns.ts, which describes them. */
export const KERNEL_KINDS = [
  'raw',
  'string',
  'integer',
  'double',
  'decimal',
  'boolean',
  'date',
  'timestamp',
  'wallClock',
  'empty',
  'struct',
  'list',
] as const;

/** A CSV file's column, or a key of JSON's records. */
export interface KernelColumn {
  header: string;
  kind: (typeof KERNEL_KINDS)[number];
  /** The bytes that Parquet stores for a number. */
  width: 4 | 8 | 16;
  scale?: number;
  /** The largest whole number, or unscaled decimal, that the type holds. */
  limit?: bigint;
  /** A struct's fields, or a list's element. */
  parts?: readonly KernelColumn[];
}

/** The start of a record. */
export interface TextCursor {
  file: number;
  offset: number;
}

/** Asks for the whole records within `bytes` of `from`, which may span files. */
export interface ChunkTask {
  layout: TextLayout;
  columns: readonly KernelColumn[];
  paths: readonly string[];
  from: TextCursor;
  bytes: number;
  lineBytes: number;
  /** A buffer that has served its turn, to hold the pages if it is large enough. */
  spare?: ArrayBuffer;
  /** In place of `from` and `bytes`: whole rows of the first file, which a `GroupTask` wrote. */
  ranges?: readonly ByteRange[];
  /** The file is still being written, so the end of its bytes is not the end of its text. */
  isGrowing?: boolean;
  /** The columns by whose values the rows are sorted, in place of being encoded. */
  by?: readonly number[];
  /** The file that takes the sorted rows. */
  to?: string;
}

export type GroupTask = ChunkTask & Required<Pick<ChunkTask, 'by' | 'to'>>;

export interface ByteRange {
  offset: number;
  length: number;
}

export interface GroupedChunk {
  /** A key has a string, or the whole number that Parquet would store, for each column. */
  groups: (ByteRange & { key: (string | bigint | null)[] })[];
}

export type AnswerTo<T extends ChunkTask> = T extends GroupTask ? GroupedChunk : EncodedChunk;

/** A string's first bytes, a double, or any other value as the whole number that Parquet stores. */
export type StoredBound = Uint8Array | number | bigint;

export interface EncodedColumn {
  /** It is text for SQL to convert: as was asked, or because one of its values is not plain. */
  isRaw: boolean;
  /** Where in `pages` it lies. */
  start: number;
  length: number;
  dataOffset: number;
  uncompressedBytes: number;
  encoding: 'PLAIN' | 'RLE_DICTIONARY' | 'DELTA_BINARY_PACKED';
  nulls: number;
  bounds?: [StoredBound, StoredBound];
}

/** One row group. */
export interface EncodedChunk {
  rows: number;
  /** The files that gave rows, in order. */
  files: { file: number; rows: number }[];
  columns: EncodedColumn[];
  pages: ArrayBuffer;
}

/** Undefined is the end of the last file. It is told before the chunk is parsed, so that the next can begin. */
export type OnCut = (next: TextCursor | undefined) => void;

/** What a worker thread says of a task: first the one, and then the other. No chunk means that the kernel declines. */
export type WorkerMessage =
  | { next: TextCursor | undefined }
  | { chunk: EncodedChunk | GroupedChunk | undefined };
