// Has the kernel turn one chunk of text into one row group.
import { bytesIn, type Kernel } from './instance.ts';
import { readChunk } from './read-rows.ts';
import {
  type ChunkTask,
  type EncodedChunk,
  type EncodedColumn,
  KERNEL_KINDS,
  type OnCut,
  type StoredBound,
} from './task.ts';

/** More than either the footer or the log keeps of a string that is a bound. */
const BOUND_BYTES = 512;
const TEXT_KINDS = new Set<string | undefined>(['raw', 'string', 'struct', 'list']);
/** The offsets of the fields of `Encoded`, in kernel/pages.ts. */
const AT = {
  least: 0,
  greatest: 8,
  start: 16,
  dataStart: 20,
  end: 24,
  uncompressedBytes: 28,
  encoding: 32,
  values: 36,
};
const ENCODED_BYTES = 40;
const ENCODINGS: Record<number, EncodedColumn['encoding']> = {
  5: 'DELTA_BINARY_PACKED',
  8: 'RLE_DICTIONARY',
};

/** Reads an `Encoded` of kernel/pages.ts. `start` is still an address. */
function encodeColumn(kernel: Kernel, index: number, rows: number): EncodedColumn {
  const address = kernel.encodeColumn(index, rows);
  const encoded = bytesIn(kernel, address, address + ENCODED_BYTES);
  const kind = KERNEL_KINDS[kernel.kindOf(index)];
  const boundAt = (at: number): StoredBound => {
    if (kind === 'double') return encoded.readDoubleLE(at);
    if (!TEXT_KINDS.has(kind)) return encoded.readBigInt64LE(at);
    const text = encoded.readUInt32LE(at);
    return new Uint8Array(bytesIn(kernel, text, text + Math.min(BOUND_BYTES, encoded.readUInt32LE(at + 4))));
  };
  const [start, values] = [encoded.readUInt32LE(AT.start), encoded.readUInt32LE(AT.values)];
  return {
    isRaw: kind === 'raw',
    start,
    dataOffset: encoded.readUInt32LE(AT.dataStart) - start,
    length: encoded.readUInt32LE(AT.end) - start,
    uncompressedBytes: encoded.readUInt32LE(AT.uncompressedBytes),
    encoding: ENCODINGS[encoded.readUInt32LE(AT.encoding)] ?? 'PLAIN',
    nulls: rows - values,
    bounds: values > 0 ? [boundAt(AT.least), boundAt(AT.greatest)] : undefined,
  };
}

/** Copies the columns' pages out of the kernel's memory, and makes each `start` a place in the copy. */
function gatherPages(kernel: Kernel, columns: EncodedColumn[], spare: ArrayBuffer | undefined): ArrayBuffer {
  const bytes = columns.reduce((total, { length }) => total + length, 0);
  const pages = spare && spare.byteLength >= bytes ? spare : new ArrayBuffer(bytes + (bytes >> 3));
  let at = 0;
  for (const column of columns) {
    new Uint8Array(pages).set(bytesIn(kernel, column.start, column.start + column.length), at);
    column.start = at;
    at += column.length;
  }
  return pages;
}

export function encodeChunk(kernel: Kernel, task: ChunkTask, onCut: OnCut): EncodedChunk | undefined {
  const read = readChunk(kernel, task, onCut);
  if (!read) return undefined;
  const { rows, files, textBytes } = read;
  kernel.reservePages(rows, textBytes);
  const columns = rows > 0 ? task.columns.map((_, index) => encodeColumn(kernel, index, rows)) : [];
  return { rows, files, columns, pages: gatherPages(kernel, columns, task.spare) };
}
