// Walks a text file record by record. Loads do not pass through here: it serves the first rows,
// the line numbers in errors, and files that DuckDB refused.
import { readRange } from '../../base/files.ts';
import { formatBytes, MIB } from '../../base/limits.ts';
import type { Session } from '../../engine/session.ts';
import { FaultInFile } from '../fault.ts';

export const LF = 10;
export const CR = 13;
export const QUOTE = 34;
const BOM = Buffer.from('\ufeff');

export interface TextRecord {
  /** Without its line end. */
  bytes: Buffer;
  line: number;
  /** Where it starts in the file. */
  offset: number;
}

/** Finds the record at `start`: where it ends and the next begins. Undefined asks for more bytes. */
export type Splitter = (
  bytes: Buffer,
  start: number,
  isLast: boolean,
) => { end: number; next: number } | undefined;

export function countLineEnds(bytes: Buffer, start: number, end: number): number {
  let count = 0;
  for (let at = start; at < end; at++)
    if (bytes[at] === LF || (bytes[at] === CR && bytes[at + 1] !== LF)) count++;
  return count;
}

export function recordTooLong(line: number, lineBytes: number, hint = ''): FaultInFile {
  const problem = `is past the limit of ${formatBytes(lineBytes)}`;
  const remedy = `Look for a quote or bracket that is never closed.${hint}`;
  return new FaultInFile({ code: 'limit_exceeded', lead: 'The record at', at: { line }, problem, remedy });
}

/** Counts from 1. */
export async function nthRecord(
  batches: AsyncIterable<TextRecord[]>,
  nth: number,
): Promise<TextRecord | undefined> {
  let left = nth;
  for await (const batch of batches) {
    if (left <= batch.length) return batch[left - 1];
    left -= batch.length;
  }
  return undefined;
}

/** Yields the records in batches, the first of them from a small read. `from` is the start of a record. */
export async function* readRecords(
  session: Session,
  path: string,
  split: Splitter,
  from: Omit<TextRecord, 'bytes'> = { offset: 0, line: 1 },
): AsyncGenerator<TextRecord[]> {
  const { lineBytes } = session.limits;
  const tooLong = (line: number): Error =>
    recordTooLong(
      line,
      lineBytes,
      ' If one JSON object wraps all the rows, name the path to their array in silt.ingest.records.',
    );
  let [position, line, length] = [from.offset, from.line, 64 * 1024];
  for (let isLast = false; !isLast;) {
    session.throwIfStopped();
    const bytes = await readRange(path, position, length);
    isLast = bytes.length < length;
    const records: TextRecord[] = [];
    let start = position === 0 && bytes.subarray(0, 3).equals(BOM) ? 3 : 0;
    while (start < bytes.length) {
      const found = split(bytes, start, isLast);
      if (!found) break;
      if (found.end - start > lineBytes) throw tooLong(line);
      records.push({ bytes: bytes.subarray(start, found.end), line, offset: position + start });
      line += countLineEnds(bytes, start, found.next);
      start = found.next;
    }
    if (bytes.length - start > lineBytes) throw tooLong(line);
    position += start;
    length = Math.max(MIB, 2 * (bytes.length - start));
    if (records.length > 0) yield records;
  }
}
