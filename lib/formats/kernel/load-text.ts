// Reads a chunk of text into the kernel's memory, and cuts it after its last whole record.
import { closeSync, openSync, readSync } from 'node:fs';
import { bytesIn, type Kernel } from './instance.ts';
import type { ByteRange, ChunkTask, TextCursor, TextLayout } from './task.ts';

const [LF, SPACE, QUOTE, COMMA] = [10, 32, 34, 44];
const [OPEN_ARRAY, CLOSE_ARRAY, CLOSE_OBJECT] = Buffer.from('[]}');
const BYTE_ORDER_MARK = Buffer.from('\ufeff');

/** Whole records of one file, in the kernel's memory. The last byte is a line end. */
export interface TextStretch {
  file: number;
  start: number;
  end: number;
  isFileStart: boolean;
}

export interface LoadedText {
  stretches: TextStretch[];
  next: TextCursor | undefined;
}

function withFile<T>(path: string, work: (file: number) => T): T {
  const file = openSync(path, 'r');
  try {
    return work(file);
  } finally {
    closeSync(file);
  }
}

function readInto(buffer: Buffer, file: number, offset: number): number {
  let length = 0;
  for (let read = 1; read > 0 && length < buffer.length; length += read)
    read = readSync(file, buffer, length, buffer.length - length, offset + length);
  return length;
}

export function loadRanges(kernel: Kernel, path: string, ranges: readonly ByteRange[]): LoadedText {
  const start = kernel.reserve(ranges.reduce((bytes, { length }) => bytes + length, 0));
  let end = start;
  withFile(path, (file) => {
    for (const { offset, length } of ranges) {
      if (readInto(bytesIn(kernel, end, end + length), file, offset) < length)
        throw new Error(`The scratch file ${path} has lost rows.`);
      end += length;
    }
  });
  return { stretches: [{ file: 0, start, end, isFileStart: false }], next: undefined };
}

function isJsonText(byte: number): boolean {
  return ![SPACE, LF, 13, 9].includes(byte);
}

/** A line end closes a row if an even number of quotes come before it. */
function lengthOfRows(kernel: Kernel, text: Buffer): number {
  const start = text.byteOffset;
  let quotes = kernel.countByte(start, start + text.length, QUOTE);
  for (let end = text.length; end > 0;) {
    const lineEnd = text.lastIndexOf(LF, end - 1);
    quotes -= kernel.countByte(start + lineEnd + 1, start + end, QUOTE);
    if (quotes % 2 === 0) return lineEnd + 1;
    end = lineEnd;
  }
  return 0;
}

/** Guesses that a record starts where the first one's opening follows `},`. After a wrong guess, the parse fails. */
function lengthOfElements(text: Buffer): number {
  const opening = text.subarray(text.indexOf('{'), text.indexOf(':') + 1);
  if (opening.length === 0) return 0;
  for (let at = text.lastIndexOf(opening); at > 0; at = text.lastIndexOf(opening, at - 1)) {
    const comma = text.subarray(0, at).findLastIndex(isJsonText);
    if (text[comma] === COMMA && text.subarray(0, comma).findLast(isJsonText) === CLOSE_OBJECT)
      return comma + 1;
  }
  return 0;
}

function lengthOfRecords(kernel: Kernel, text: Buffer, { framing }: TextLayout): number {
  if (framing === 'csv') return lengthOfRows(kernel, text);
  return framing === 'lines' ? text.lastIndexOf(LF) + 1 : lengthOfElements(text);
}

/** Overwrites an array's brackets, so that a comma follows every record. False where one is missing. */
function removeBrackets(text: Buffer, isStart: boolean, isEnd: boolean): boolean {
  const [first, last] = [text.findIndex(isJsonText), text.findLastIndex(isJsonText)];
  if ((isStart && text[first] !== OPEN_ARRAY) || (isEnd && text[last] !== CLOSE_ARRAY)) return false;
  if (isStart) text[first] = SPACE;
  if (isEnd) text[last] = COMMA;
  return true;
}

/** Undefined where the text cannot be cut into records. */
export function loadText(kernel: Kernel, task: ChunkTask): LoadedText | undefined {
  const { layout, paths, from, bytes, lineBytes } = task;
  const stretches: TextStretch[] = [];
  let start = kernel.reserve(bytes + paths.length);
  let room = bytes;
  for (const [index, path] of paths.slice(from.file).entries()) {
    const [file, offset] = [from.file + index, index === 0 ? from.offset : 0];
    const space = bytesIn(kernel, start, start + room + 1);
    const text = space.subarray(
      0,
      withFile(path, (opened) => readInto(space.subarray(0, room), opened, offset)),
    );
    const isEnd = text.length < room;
    if (isEnd && task.isGrowing) return undefined;
    const length = isEnd ? text.length : lengthOfRecords(kernel, text, layout);
    if (length === 0 && !isEnd) {
      if (index > 0) return { stretches, next: { file, offset } };
      return bytes > lineBytes ? undefined : loadText(kernel, { ...task, bytes: bytes * 2 });
    }
    const isFileStart = offset === 0;
    if (layout.framing === 'array' && !removeBrackets(text, isFileStart, isEnd)) return undefined;
    const hasMark = isFileStart && layout.framing === 'csv' && BYTE_ORDER_MARK.equals(text.subarray(0, 3));
    const end = start + length + Number(text[length - 1] !== LF);
    space[end - start - 1] = LF;
    stretches.push({ file, start: start + (hasMark ? BYTE_ORDER_MARK.length : 0), end, isFileStart });
    if (!isEnd) return { stretches, next: { file, offset: offset + length } };
    [start, room] = [end, room - length];
  }
  return { stretches, next: undefined };
}
