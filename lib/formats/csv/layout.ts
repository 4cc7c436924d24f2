// Works out the separator, the header and the first data line of delimited text.
import { shown } from '../../base/errors.ts';
import { readRange } from '../../base/files.ts';
import { limitExceeded } from '../../base/limits.ts';
import { worded } from '../../base/wording.ts';
import type { Session } from '../../engine/session.ts';
import {
  firstDataCell,
  firstRecordCell,
  isEvidentHeader,
  isKnownHeader,
  type SampleRow,
  tableAbove,
} from './header.ts';
import { chooseSample, isHeaderless, type Sample } from './sample.ts';
import { CsvSyntax, CTRL_A, type Marks } from './syntax.ts';
import { badFile, type LocalFile, noTable, setting, type SourceOptions } from '../source.ts';

const TAIL_BYTES = 16 * 1024;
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

export interface CsvLayout extends Heading, Marks {
  /** Each data row ends in a separator that the header lacks. */
  hasTrailingSeparator?: boolean;
}

/** Any text, as one column. */
const LINES: CsvLayout = {
  separator: '',
  quote: '',
  headers: ['line'],
  firstDataLine: 1,
  isHeaderFirst: false,
  notes: [],
};

/** `cells` are those of the last row, which the message calls `place`. */
export function assertNoTotal(cells: string[], place: string): void {
  if (cells.length > 1 && TOTAL_LABEL.test(cells.find((cell) => cell !== '') ?? '')) {
    throw badFile(
      worded`${place} looks like a total. Skip it with ${setting('footerRows', '1')}, or load it as a row with '0'.`,
    );
  }
}

export async function assertNoTotalLine(path: string, size: number, marks: Marks): Promise<void> {
  const tail = (await readRange(path, Math.max(0, size - TAIL_BYTES), TAIL_BYTES))
    .toString()
    .split(/[\r\n]+/)
    .slice(1);
  const syntax = new CsvSyntax(marks);
  const last =
    tail.findLast((line) => !syntax.isBlank(Buffer.from(line)) && !syntax.isComment(Buffer.from(line))) ?? '';
  assertNoTotal(syntax.cells(Buffer.from(last)), `The last line, ${shown(last)},`);
}

/** The columns' names, and where the data begins. `rows` are a file's first, and `unit` is what they are counted in. */
export function headingOf(
  session: Session,
  rows: SampleRow[],
  headerIndex: number,
  options: SourceOptions,
  unit: 'line' | 'row',
  isSeldomHeaded = false,
): Heading {
  const { header: stated, knownHeaders } = options;
  const header = rows[headerIndex];
  if (!header) throw badFile('The file holds only blank lines. Send it again with a header.');
  if (header.cells.length > session.limits.columns)
    throw limitExceeded('The number of columns', session.limits.columns, 'Split the file.');

  if (Array.isArray(stated) && isHeaderless(header, options)) {
    return { headers: stated, firstDataLine: rows[0]?.line ?? 1, isHeaderFirst: false, notes: [] };
  }
  const above = tableAbove(rows, headerIndex, knownHeaders);
  if (above && (above.isCertain || !Array.isArray(stated))) {
    const remedy = above.isCertain
      ? ''
      : worded` If the first is only a summary, skip it by naming the header of the second with ${setting('header', header.cells.join())}.`;
    throw badFile(
      worded`The file holds two tables, with headers at ${unit} ${above.header.line} and ${unit} ${header.line}. Send each as a file of its own.${remedy}`,
    );
  }
  const below = rows.slice(headerIndex + 1);
  const unproven =
    isSeldomHeaded && !isEvidentHeader(header, below, knownHeaders) ? header.cells[0] : undefined;
  const data =
    stated || isKnownHeader(header, knownHeaders)
      ? undefined
      : (firstDataCell(header, below) ?? firstRecordCell(header, below) ?? unproven);
  if (data !== undefined) {
    const names =
      knownHeaders.size > 0 ? [...knownHeaders] : header.cells.map((_, index) => `name${index + 1}`);
    throw badFile(
      worded`The first row (${unit} ${header.line}) looks like data, not a header: it holds ${shown(data)}. Name the columns with ${setting('header', names.slice(0, header.cells.length).join(','))}, or set that to 'true' if the row is the header.`,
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

/** With no name to vouch for it, text needs two columns, and rows unless the table knows its header. */
function assertTable({ rows, headerIndex }: Sample, { header: stated, knownHeaders }: SourceOptions): void {
  const [header, ...below] = rows.slice(headerIndex);
  if (!header) return;
  const hasRows =
    below.some(({ cells }) => cells.length > 1) || stated || isKnownHeader(header, knownHeaders);
  if (header.cells.length < 2 || !hasRows)
    throw noTable(
      worded`To load each line as a row, use ${setting('format', 'lines')}; for a header above one column, set that to 'csv'. If another character separates its columns, name that in silt.ingest.delimiter.`,
    );
}

/** Works out how a delimited file is laid out. `usual` is the separator that its format suggests, and empty for lines. */
export async function readCsvLayout(
  session: Session,
  file: LocalFile,
  usual: string,
  options: SourceOptions,
): Promise<CsvLayout> {
  if (usual === '') return LINES;
  const { nameSays = 'format', footerRows } = options;
  const sample = await chooseSample(session, file, usual, options);
  const { marks, rows, headerIndex, hasTrailingSeparator } = sample;
  if (nameSays === 'nothing') assertTable(sample, options);
  if (footerRows === undefined) await assertNoTotalLine(file.path, file.size, marks);
  const mayBeHive = marks.separator === CTRL_A && nameSays !== 'format';
  const heading = headingOf(session, rows, headerIndex, options, 'line', mayBeHive);
  if (hasTrailingSeparator)
    heading.notes.push('Each row ends in a separator that the header lacks, which was left out.');
  return { ...marks, ...heading, hasTrailingSeparator };
}
