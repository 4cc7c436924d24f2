// Works out the separator, the header and the first data line of delimited text.
import { isUtf8 } from 'node:buffer';
import { shown, ignoring } from '../../base/errors.ts';
import { readRange } from '../../base/files.ts';
import { limitExceeded } from '../../base/limits.ts';
import type { Session } from '../../engine/session.ts';
import {
  findHeader,
  firstDataCell,
  firstRecordCell,
  isKnownHeader,
  type SampleRow,
  separatorScore,
  tableAbove,
} from './header.ts';
import { cellsOf, csvSplitter, isBlankRow, isSpacedRow } from './syntax.ts';
import { notUtf8 } from '../decode.ts';
import { readRecords } from '../text/records.ts';
import { badFile, type LocalFile, setting, type SourceOptions } from '../source.ts';

export const SAMPLE_ROWS = 60;
const TAIL_BYTES = 16 * 1024;
/** On a tie the earlier wins: a comma is the likeliest to stand inside a cell. */
const SEPARATORS = ['\t', ';', '|', ','];
const TOTAL_LABEL = /^((grand |sub-?)?totals?|totaux|totale|totaal|sum|summe|gesamt(summe)?)\s*(:|\(.*\))?$/i;

export interface Heading {
  headers: string[];
  /** Rows on earlier lines are the header and what stands above it. */
  firstDataLine: number;
  /** The header is line 1, with nothing above it. */
  isHeaderFirst: boolean;
  /** A space follows every separator of the header, and so is part of the separator. */
  isSpaced?: boolean;
  notes: string[];
}

export interface CsvLayout extends Heading {
  separator: string;
}

/** The first rows, as one separator splits them. */
interface Sample {
  separator: string;
  rows: SampleRow[];
  headerIndex: number;
  score: number;
}

async function sampleRows(session: Session, path: string, separator: string): Promise<SampleRow[]> {
  const code = separator.charCodeAt(0);
  const rows: SampleRow[] = [];
  for await (const records of readRecords(session, path, csvSplitter(code))) {
    for (const { bytes, line } of records) {
      const last = rows.at(-1);
      if (isBlankRow(bytes, code)) {
        if (last) last.isBeforeBlank = true;
        continue;
      }
      if (!isUtf8(bytes)) throw notUtf8('The text at', line);
      if (line === 1 && /^"?sep=.?"?$/i.test(bytes.toString())) continue;
      rows.push({
        cells: cellsOf(bytes, code),
        line,
        isBeforeBlank: false,
        isSpaced: isSpacedRow(bytes, code),
      });
      if (rows.length >= SAMPLE_ROWS) return rows;
    }
  }
  return rows;
}

async function chooseSeparator(
  session: Session,
  { path, head }: LocalFile,
  usual: string,
  { knownHeaders }: SourceOptions,
): Promise<Sample> {
  // Excel's own hint, on a line above the header.
  const hinted = /^\ufeff?"?sep=([\t -~])"?[\r\n]/i.exec(head.toString('utf8', 0, 16))?.[1];
  const read = async (separator: string): Promise<Sample> => {
    const rows = await sampleRows(session, path, separator);
    const headerIndex = findHeader(rows, knownHeaders);
    return { separator, rows, headerIndex, score: separatorScore(rows, headerIndex) };
  };
  let best: Sample | undefined;
  for (const separator of hinted ? [] : SEPARATORS.filter((candidate) => head.includes(candidate))) {
    // Under the wrong separator a quote may never close.
    const reading = await read(separator).catch(ignoring('limit_exceeded'));
    if (reading && reading.score > (best?.score ?? 0)) best = reading;
  }
  return best ?? read(hinted ?? usual);
}

/** `cells` are those of the last row, which the message calls `place`. */
export function assertNoTotal(cells: string[], place: string): void {
  if (cells.length > 1 && TOTAL_LABEL.test(cells.find((cell) => cell !== '') ?? '')) {
    throw badFile(
      `${place} looks like a total. Skip it with ${setting('footerRows', '1')}, or load it as a row with '0'.`,
    );
  }
}

export async function assertNoTotalLine(path: string, size: number, separator: string): Promise<void> {
  const tail = (await readRange(path, Math.max(0, size - TAIL_BYTES), TAIL_BYTES))
    .toString()
    .split(/[\r\n]+/)
    .slice(1);
  const code = separator.charCodeAt(0);
  const last = tail.findLast((line) => !isBlankRow(Buffer.from(line), code)) ?? '';
  assertNoTotal(cellsOf(Buffer.from(last), code), `The last line, ${shown(last)},`);
}

/** The columns' names, and where the data begins. `rows` are a file's first, and `unit` is what they are counted in. */
export function headingOf(
  session: Session,
  rows: SampleRow[],
  headerIndex: number,
  options: SourceOptions,
  unit: 'line' | 'row',
): Heading {
  const { header: stated, knownHeaders } = options;
  const header = rows[headerIndex];
  if (!header) throw badFile('The file holds only blank lines. Send it again with a header.');
  if (header.cells.length > session.limits.columns)
    throw limitExceeded('The number of columns', session.limits.columns, 'Split the file.');

  const isStatedRow =
    Array.isArray(stated) && header.cells.join().toLowerCase() === stated.join().toLowerCase();
  if (Array.isArray(stated) && !isStatedRow) {
    return { headers: stated, firstDataLine: rows[0]?.line ?? 1, isHeaderFirst: false, notes: [] };
  }
  const above = tableAbove(rows, headerIndex, knownHeaders);
  if (above && (above.isCertain || !isStatedRow)) {
    const remedy = above.isCertain
      ? ''
      : ` If the first is only a summary, skip it by naming the header of the second with ${setting('header', header.cells.join())}.`;
    throw badFile(
      `The file holds two tables, with headers at ${unit} ${above.header.line} and ${unit} ${header.line}. Send each as a file of its own.${remedy}`,
    );
  }
  const below = rows.slice(headerIndex + 1);
  const data =
    stated || isKnownHeader(header, knownHeaders)
      ? undefined
      : (firstDataCell(header, below) ?? firstRecordCell(header, below));
  if (data !== undefined) {
    const names =
      knownHeaders.size > 0 ? [...knownHeaders] : header.cells.map((_, index) => `name${index + 1}`);
    throw badFile(
      `The first row (${unit} ${header.line}) looks like data, not a header: it holds ${shown(data)}. ` +
        `Name the columns with ${setting('header', names.slice(0, header.cells.length).join(','))}, or set that to 'true' if the row is the header.`,
    );
  }
  const notes =
    headerIndex > 0 ? [`The header is ${unit} ${header.line}; the rows above it were taken as titles.`] : [];
  return {
    headers: header.cells,
    firstDataLine: header.line + 1,
    isHeaderFirst: header.line === 1,
    isSpaced: header.isSpaced,
    notes,
  };
}

/** Works out how a delimited file is laid out. `usual` is the separator that its extension suggests. */
export async function readCsvLayout(
  session: Session,
  file: LocalFile,
  usual: string,
  options: SourceOptions,
): Promise<CsvLayout> {
  const { separator, rows, headerIndex } = await chooseSeparator(session, file, usual, options);
  if (options.footerRows === undefined) await assertNoTotalLine(file.path, file.size, separator);
  return { separator, ...headingOf(session, rows, headerIndex, options, 'line') };
}
