// A result that is read once, a batch at a time. It is held as lines in the text format of PostgreSQL's COPY.
import { readFileSync, statSync } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { cellsOf, HEADER_BYTES, int16, isBinaryAt, message, messagesIn, sized } from '../messages.ts';
import { binaryWriter } from './binary.ts';
import type { PgColumn } from './types.ts';

const BATCH_BYTES = 256 * 1024;
const TAB = 9;
const LINE_FEED = 10;
const RETURN = 13;
const BACKSLASH = 92;
const [DATA_ROW, NULL_MARK] = ['D'.charCodeAt(0), 'N'.charCodeAt(0)];
const UNESCAPED = Uint8Array.from({ length: 256 }, (_, byte) => {
  return { t: TAB, n: LINE_FEED, r: RETURN }[String.fromCharCode(byte)] ?? byte;
});
const ESCAPES: Record<string, string> = { '\\': '\\\\', '\t': '\\t', '\n': '\\n', '\r': '\\r' };

export interface Batch {
  /** One DataRow message for each row. */
  messages: Buffer;
  count: number;
}

export function escapedForCopy(text: string): string {
  return text.replace(/[\\\t\n\r]/g, (character) => ESCAPES[character] ?? character);
}

/** Tells whether none of four bytes is a backslash or is below 11, as a tab and a line feed are. */
function isPlain(word: number): boolean {
  const slashes = word ^ 0x5c5c5c5c;
  return ((((word - 0x0b0b0b0b) & ~word) | ((slashes - 0x01010101) & ~slashes)) & 0x80808080) === 0;
}

/** Turns whole lines into DataRows in one pass over their bytes, with no object for a row or a value. */
function dataRows(lines: Buffer, count: number, width: number): Buffer {
  const out = Buffer.allocUnsafe(lines.length + count * (HEADER_BYTES + 2 + 3 * width + 4));
  const view = new DataView(out.buffer, out.byteOffset, out.length);
  const source = new DataView(lines.buffer, lines.byteOffset, lines.length);
  const lastWord = lines.length - 4;
  let from = 0;
  let to = 0;
  for (let row = 0; row < count; row++) {
    const rowStart = to;
    to += HEADER_BYTES + 2;
    for (let column = 0; column < width; column++) {
      const cellStart = to;
      to += 4;
      if (lines[from] === BACKSLASH && lines[from + 1] === NULL_MARK) {
        from += 3;
        view.setInt32(cellStart, -1);
        continue;
      }
      for (let word; from <= lastWord && isPlain((word = source.getInt32(from, true))); from += 4, to += 4)
        view.setInt32(to, word, true);
      for (let byte = lines[from++] ?? TAB; byte !== TAB && byte !== LINE_FEED; byte = lines[from++] ?? TAB)
        out[to++] = byte === BACKSLASH ? (UNESCAPED[lines[from++] ?? 0] ?? 0) : byte;
      view.setInt32(cellStart, to - cellStart - 4);
    }
    out[rowStart] = DATA_ROW;
    view.setInt32(rowStart + 1, to - rowStart - 1);
    view.setUint16(rowStart + HEADER_BYTES, width);
  }
  return out.subarray(0, to);
}

function inFormats(rows: Buffer, columns: readonly PgColumn[], formats: readonly number[]): Buffer {
  const writers = columns.map(({ oid }, index) =>
    isBinaryAt(formats, index) ? binaryWriter(oid) : undefined,
  );
  if (!writers.some(Boolean)) return rows;
  const converted = Array.from(messagesIn(rows), ({ body }) => {
    const cells = cellsOf(body).map((cell, index) => sized(cell && (writers[index]?.(cell) ?? cell)));
    return message('D', int16(cells.length), ...cells);
  });
  return Buffer.concat(converted);
}

export class Rows {
  /** These decide how values are written in binary. */
  columns: readonly PgColumn[];
  /** What has been read, and not yet taken. */
  #lines: Buffer;
  #file: FileHandle | undefined;

  private constructor(columns: readonly PgColumn[], lines: Buffer, file?: FileHandle) {
    this.columns = columns;
    this.#lines = lines;
    this.#file = file;
  }

  static of(columns: readonly PgColumn[], rows: readonly (string | null)[][]): Rows {
    const lines = rows.map(
      (row) => `${row.map((cell) => (cell === null ? '\\N' : escapedForCopy(cell))).join('\t')}\n`,
    );
    return new Rows(columns, Buffer.from(lines.join('')));
  }

  static async inFile(columns: readonly PgColumn[], path: string): Promise<Rows> {
    // The file was just written, so reading a small one takes less time than a turn through the thread pool.
    if (statSync(path).size <= BATCH_BYTES) return new Rows(columns, readFileSync(path));
    return new Rows(columns, Buffer.alloc(0), await open(path));
  }

  /** Takes up to `limit` rows, and none only at the end. */
  async take(limit: number, formats: readonly number[] = []): Promise<Batch> {
    while (this.#file && !this.#lines.includes(LINE_FEED)) await this.#readMore(this.#file);
    const lines = this.#lines;
    let [count, end] = [0, 0];
    for (let next; count < limit && (next = lines.indexOf(LINE_FEED, end)) >= 0; count++) end = next + 1;
    this.#lines = lines.subarray(end);
    const rows = dataRows(lines.subarray(0, end), count, this.columns.length);
    return { messages: inFormats(rows, this.columns, formats), count };
  }

  /** Takes all of a small result, as objects of texts. */
  async records(): Promise<Record<string, string | undefined>[]> {
    const records = [];
    for (let batch; (batch = await this.take(Infinity)).count > 0;)
      for (const { body } of messagesIn(batch.messages)) {
        const cells = cellsOf(body);
        records.push(
          Object.fromEntries(this.columns.map(({ name }, index) => [name, cells[index]?.toString()])),
        );
      }
    return records;
  }

  async close(): Promise<void> {
    const file = this.#file;
    this.#file = undefined;
    await file?.close();
  }

  async #readMore(file: FileHandle): Promise<void> {
    const kept = this.#lines.length;
    // Doubling keeps the copying linear in the length of a huge row.
    const lines = Buffer.allocUnsafe(kept + Math.max(kept, BATCH_BYTES));
    this.#lines.copy(lines);
    const { bytesRead } = await file.read(lines, kept);
    this.#lines = lines.subarray(0, kept + bytesRead);
    if (bytesRead === 0) await this.close();
  }
}
