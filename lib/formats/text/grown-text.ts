// Finds where a file's earlier bytes stopped among its rows, once more of it has come.
import { constants } from 'node:fs';
import { copyFile, stat, truncate } from 'node:fs/promises';
import { readRange } from '../../base/files.ts';
import type { Session } from '../../engine/session.ts';
import { faultOfJsonLine } from './bad-records.ts';
import { readCsvLayout } from '../csv/layout.ts';
import { CsvSyntax } from '../csv/syntax.ts';
import { dataRows } from '../csv/csv.ts';
import { transcode } from '../decode.ts';
import { formatOf, statedFormatOf } from '../formats.ts';
import { resumesAtByte, textFormatOf } from '../open.ts';
import { countLineEnds, CR, LF, nthRecord } from './records.ts';
import { lineAt } from './resume.ts';
import { inspect, type ResumePoint, type SourceOptions } from '../source.ts';

/** What was loaded from the file's first `size` bytes. `rows` includes `badRows`. */
export interface LoadedStart {
  size: number;
  rows: number;
  badRows: number;
}

export interface Seam {
  /** The first row that has not been loaded whole. */
  resumeAt: ResumePoint;
  /** Set where that row was loaded in part: the size of the file before it. */
  wholeSize?: number;
}

/** A copy of the file's first bytes. */
export async function startOfFile(session: Session, path: string, size: number): Promise<string> {
  const copy = session.newPath();
  await copyFile(path, copy, constants.COPYFILE_FICLONE);
  await truncate(copy, size);
  return copy;
}

/** The characters of a file's bytes, as far as line ends go: in any other encoding they are those of ASCII. */
export function unitsOf(bytes: Buffer, encoding: string): { text: string; unitBytes: number } {
  const { encoding: name } = new TextDecoder(encoding);
  if (!name.startsWith('utf-16')) return { text: bytes.toString('latin1'), unitBytes: 1 };
  const even = Buffer.from(bytes.subarray(0, bytes.length - (bytes.length % 2)));
  return { text: (name === 'utf-16be' ? even.swap16() : even).toString('utf16le'), unitBytes: 2 };
}

/** Where `row`, the last in the first `size` bytes, starts in the file's own encoding. */
async function startOfLastRow(path: string, size: number, row: Buffer, encoding: string): Promise<number> {
  const from = Math.max(0, size - 4 * (row.length + 1));
  const { text, unitBytes } = unitsOf(await readRange(path, from, size - from), encoding);
  const lines = row.toString('latin1').split(/[\r\n]/).length;
  const length = text
    .split(/[\r\n]/)
    .slice(-lines)
    .join('\n').length;
  return size - length * unitBytes;
}

async function lastLine(session: Session, path: string, size: number): Promise<Buffer> {
  const from = Math.max(0, size - session.limits.lineBytes);
  const tail = await readRange(path, from, size - from);
  return tail.subarray(tail.lastIndexOf(LF) + 1);
}

/** `path` is not compressed, and `name` gives its format. At least one row was loaded from its start. */
export async function findSeam(
  session: Session,
  path: string,
  name: string,
  options: SourceOptions,
  { size, rows, badRows }: LoadedStart,
): Promise<Seam> {
  const { encoding, footerRows } = options;
  const { head } = await inspect(path);
  const stated = statedFormatOf(head, name, options);
  const format = formatOf(head, name, stated);
  if (!resumesAtByte(format) && !format.events) return { resumeAt: { rows, offset: size, line: 1 } };

  // The later bytes may not be valid in the encoding, so only the earlier ones are decoded here.
  const isUtf8 = encoding === 'utf-8';
  const textPath = isUtf8 ? path : await transcode(session, await startOfFile(session, path, size), encoding);
  const textSize = isUtf8 ? size : (await stat(textPath)).size;
  const [last] = await readRange(textPath, textSize - 1, 1);
  const next = unitsOf(await readRange(path, size, 4), encoding).text;
  const lineEnd = (last === LF ? /^/ : last === CR ? /^\n?/ : /^(\r\n?|\n|$)/).exec(next)?.[0];
  const atEnd = async (): Promise<Seam> => {
    const line = (await lineAt(textPath, textSize)) + Number(last !== CR && !!lineEnd);
    return { resumeAt: { rows, offset: textSize + (lineEnd?.length ?? 0), line } };
  };
  const cutAt = async (row: Buffer, line: number): Promise<Seam> => ({
    resumeAt: { rows: rows - 1, offset: textSize - row.length, line },
    wholeSize: await startOfLastRow(path, size, row, encoding),
  });

  const { separator, events } = textFormatOf((await inspect(textPath)).head, name, stated);
  if (events === 'lines' && lineEnd === undefined)
    return cutAt(await lastLine(session, textPath, textSize), await lineAt(textPath, textSize));
  if (events) return atEnd();
  if (separator === undefined) {
    // A cut record is no JSON, so it can only have been quarantined.
    const row = badRows > 0 && lineEnd === undefined && (await lastLine(session, textPath, textSize));
    const text = row ? row.toString().trim() : '';
    return row && text !== '' && faultOfJsonLine(text)
      ? cutAt(row, await lineAt(textPath, textSize))
      : atEnd();
  }
  if ((last === LF || last === CR) && badRows === 0 && !footerRows) return atEnd();

  const start = await inspect(isUtf8 ? await startOfFile(session, path, size) : textPath);
  const layout = await readCsvLayout(session, start, separator, { ...options, footerRows: 0 });
  const row = await nthRecord(dataRows(session, start.path, layout), rows);
  if (!row) return atEnd();
  const { bytes, offset, line } = row;
  const end = offset + bytes.length;
  if (end < textSize) {
    // What followed it was blank, a repeated header or taken for a footer, and is read again.
    const after = await readRange(start.path, end, 2);
    const resumeAt = {
      rows,
      offset: end + (after[0] === CR && after[1] === LF ? 2 : 1),
      line: line + countLineEnds(bytes, 0, bytes.length) + 1,
    };
    return resumeAt.offset === textSize ? atEnd() : { resumeAt };
  }
  const isQuoteOpen = new CsvSyntax(layout).scan(bytes).fault?.includes('never closed');
  return lineEnd === undefined || (isQuoteOpen && next !== '') ? cutAt(bytes, line) : atEnd();
}
