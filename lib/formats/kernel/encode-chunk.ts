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
const ENCODINGS: Record<number, EncodedColumn['encoding']> = {
  5: 'DELTA_BINARY_PACKED',
  8: 'RLE_DICTIONARY',
};

/** Reads an `Encoded` of kernel/pages.ts. `start` is still an address. */
function encodeColumn(kernel: Kernel, index: number, rows: number): EncodedColumn {
  const address = kernel.encodeColumn(index, rows);
  const encoded = bytesIn(kernel, address, address + 40);
  const kind = KERNEL_KINDS[kernel.kindOf(index)];
  const boundAt = (at: number): StoredBound => {
    if (kind === 'double') return encoded.readDoubleLE(at);
    if (kind !== 'raw' && kind !== 'string') return encoded.readBigInt64LE(at);
    const text = encoded.readUInt32LE(at);
    return new Uint8Array(bytesIn(kernel, text, text + Math.min(BOUND_BYTES, encoded.readUInt32LE(at + 4))));
  };
  const [start, values] = [encoded.readUInt32LE(16), encoded.readUInt32LE(36)];
  return {
    isRaw: kind === 'raw',
    start,
    dataOffset: encoded.readUInt32LE(20) - start,
    length: encoded.readUInt32LE(24) - start,
    uncompressedBytes: encoded.readUInt32LE(28),
    encoding: ENCODINGS[encoded.readUInt32LE(32)] ?? 'PLAIN',
    nulls: rows - values,
    bounds: values > 0 ? [boundAt(0), boundAt(8)] : undefined,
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
