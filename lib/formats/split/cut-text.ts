// Cuts a text file of any size between records, as it streams past.
import { CsvSyntax, type Marks } from '../csv/syntax.ts';
import { splitObjects } from '../json/json.ts';
import { countLineEnds, LF, recordTooLong, type Splitter } from '../text/records.ts';

const OPEN_OBJECT = 123;

/** Where the last record that may be unfinished starts. `bytes` start with a record. */
export type Boundary = (bytes: Buffer) => number;

function lastStart(bytes: Buffer, split: Splitter, mayCut: (at: number) => boolean): number {
  let last = 0;
  for (
    let start: number | undefined = 0;
    start !== undefined && start < bytes.length;
    start = split(bytes, start, false)?.next
  )
    if (mayCut(start)) last = start;
  return last;
}

/** A line end inside quotes ends no row, and only a walk from the first row can tell. */
export function csvBoundary(marks: Marks): Boundary {
  const syntax = new CsvSyntax(marks);
  return (bytes) =>
    (!syntax.mayHideLineEnds(bytes) && bytes.lastIndexOf(LF) + 1) ||
    lastStart(bytes, syntax.split, () => true);
}

export const jsonBoundary: Boundary = (bytes) =>
  lastStart(bytes, splitObjects, (at) => bytes[at] === OPEN_OBJECT);

export interface Stretch {
  bytes: Buffer;
  /** How many lines of the file lie before it. */
  lines: number;
}

/** The text again, in stretches of whole records. */
export async function* wholeRecords(
  chunks: AsyncIterable<Uint8Array>,
  boundary: Boundary,
  lineBytes: number,
): AsyncGenerator<Stretch> {
  let [rest, lines] = [Buffer.alloc(0), 0];
  for await (const chunk of chunks) {
    const bytes = Buffer.concat([rest, chunk]);
    // A quote right after the byte order mark opens a cell.
    const mark = lines === 0 && bytes.toString('hex', 0, 3) === 'efbbbf' ? 3 : 0;
    const found = boundary(bytes.subarray(mark));
    const end = found && found + mark;
    if (end > 0) yield { bytes: bytes.subarray(0, end), lines };
    lines += countLineEnds(bytes, 0, end);
    rest = bytes.subarray(end);
    if (rest.length > lineBytes + chunk.length) throw recordTooLong(lines + 1, lineBytes);
  }
  yield { bytes: rest, lines };
}
