// Reads the first rows of delimited text under each likely separator, and keeps the reading that fits best.
import { isUtf8 } from 'node:buffer';
import { present } from '../../base/collections.ts';
import { ignoring } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import { notUtf8 } from '../decode.ts';
import { badFile, type LocalFile, type SourceOptions } from '../source.ts';
import { readRecords } from '../text/records.ts';
import { findHeader, isEvidentHeader, type SampleRow, separatorScore } from './header.ts';
import { areQuotesLiteral } from './quoting.ts';
import { CsvSyntax, CTRL_A, type Marks } from './syntax.ts';

export const SAMPLE_ROWS = 60;
/** On a tie the earlier wins, since the later are likelier to stand inside a cell. */
const SEPARATORS = [CTRL_A, '\t', ';', '|', ',', '~', '^'];
/** Text of one column holds these often enough that they need more evidence than the others. */
const RARE_SEPARATORS = ['~', '^'];

/** The first rows, as one set of marks splits them. */
export interface Sample {
  marks: Marks;
  rows: SampleRow[];
  headerIndex: number;
  /** Each data row ends in a separator that the header lacks. `rows` are without the empty cell that this makes. */
  hasTrailingSeparator?: boolean;
  score: number;
}

async function firstRows(session: Session, path: string, syntax: CsvSyntax): Promise<SampleRow[]> {
  const rows: SampleRow[] = [];
  for await (const records of readRecords(session, path, syntax.split)) {
    for (const { bytes, line } of records) {
      if (syntax.isComment(bytes)) continue;
      const last = rows.at(-1);
      if (syntax.isBlank(bytes)) {
        if (last) last.isBeforeBlank = true;
        continue;
      }
      if (!isUtf8(bytes)) throw notUtf8('The text at', { bytes, line }, path);
      if (line === 1 && /^"?sep=.?"?$/i.test(bytes.toString())) continue;
      rows.push({ cells: syntax.cells(bytes), line, isBeforeBlank: false, isSpaced: syntax.isSpaced(bytes) });
      if (rows.length >= SAMPLE_ROWS) return rows;
    }
  }
  return rows;
}

/** The rows less their last cell, if that is empty in all the data rows, and one more than the header has. */
function withoutTrailingCells(rows: SampleRow[], options: SourceOptions): SampleRow[] | undefined {
  const { header: stated, knownHeaders, footerRows = 0 } = options;
  const body = rows.length < SAMPLE_ROWS ? rows.slice(0, rows.length - footerRows) : rows;
  const width = Array.isArray(stated)
    ? stated.length
    : (body.findLast(({ cells }) => cells.at(-1) === '')?.cells.length ?? 0) - 1;
  const isTrailing = ({ cells }: SampleRow): boolean => cells.length === width + 1 && cells.at(-1) === '';
  if (width < 2 || !body.some(isTrailing)) return undefined;
  // Where the header ends in a separator too, it simply has a last column with no name.
  if (!Array.isArray(stated) && isTrailing(present(rows[findHeader(rows, knownHeaders)]))) return undefined;
  const trimmed = rows.map((row) => (isTrailing(row) ? { ...row, cells: row.cells.slice(0, -1) } : row));
  const headerIndex = findHeader(trimmed, knownHeaders);
  const header = present(trimmed[headerIndex]).cells;
  const data = body.slice(headerIndex).filter(({ cells }) => cells.join('\n') !== header.join('\n'));
  // One row that fits the header as it is shows that the others may hold a stray separator.
  const isUniform =
    !data.some(({ cells }) => cells.length === width) && data.filter(isTrailing).length * 2 > data.length;
  return header.length === width && isUniform ? trimmed : undefined;
}

async function sampleOf(
  session: Session,
  path: string,
  marks: Marks,
  options: SourceOptions,
): Promise<Sample> {
  const read = await firstRows(session, path, new CsvSyntax(marks));
  const trimmed = withoutTrailingCells(read, options);
  const rows = trimmed ?? read;
  const headerIndex = findHeader(rows, options.knownHeaders);
  const score = separatorScore(rows, headerIndex);
  return { marks, rows, headerIndex, hasTrailingSeparator: trimmed && true, score };
}

function isCredible(
  { marks, rows, headerIndex }: Sample,
  { header: stated, knownHeaders }: SourceOptions,
): boolean {
  const [header, ...below] = rows.slice(headerIndex);
  if (!header || !RARE_SEPARATORS.includes(marks.separator)) return true;
  if (Array.isArray(stated) && stated.length !== header.cells.length) return false;
  const hasRows = below.length === 0 || below.some(({ cells }) => cells.length === header.cells.length);
  return hasRows && (headerIndex === 0 || isEvidentHeader(header, below, knownHeaders));
}

/** Whether the file's content, and no setting or convention, says what its quotes are. */
export function mayHaveLiteralQuotes(separator: string, { quote }: SourceOptions): boolean {
  return quote === undefined && (separator === '\t' || separator === CTRL_A);
}

/** Whether the file's first row is data, whose columns a setting names. */
export function isHeaderless(first: SampleRow | undefined, { header }: SourceOptions): boolean {
  return Array.isArray(header) && first?.cells.join().toLowerCase() !== header.join().toLowerCase();
}

/** `usual` is the separator to assume where the rows show none. */
export async function chooseSample(
  session: Session,
  { path, head }: LocalFile,
  usual: string,
  options: SourceOptions,
): Promise<Sample> {
  const { delimiter, quote, escape, comment, header } = options;
  const isFree = (separator: string): boolean => ![quote ?? '"', escape, comment].includes(separator);
  if (delimiter !== undefined && !isFree(delimiter))
    throw badFile(
      "The table's silt.ingest.delimiter is also its quote, escape or comment. Change one of them.",
    );
  // Excel's own hint stands on a line above the header.
  const stated = delimiter ?? /^\ufeff?"?sep=([\t -~])"?[\r\n]/i.exec(head.toString('utf8', 0, 16))?.[1];
  const read = (separator: string, quoteMark = quote): Promise<Sample> =>
    sampleOf(session, path, { separator, quote: quoteMark, escape, comment }, options);

  let best: Sample | undefined;
  for (const separator of stated ? [stated] : SEPARATORS.filter((one) => isFree(one) && head.includes(one))) {
    for (const quoteMark of mayHaveLiteralQuotes(separator, options) && head.includes('"')
      ? [quote, '']
      : [quote]) {
      // Under the wrong marks a quote may never close.
      const sample = await read(separator, quoteMark).catch(ignoring('limit_exceeded'));
      if (sample && sample.score > (best?.score ?? 0) && (stated || isCredible(sample, options)))
        best = sample;
    }
  }
  const fallback = stated ?? usual;
  best ??= await read(fallback, mayHaveLiteralQuotes(fallback, options) ? '' : quote);
  const { separator } = best.marks;
  if (!mayHaveLiteralQuotes(separator, options)) return best;

  const top = best.rows[best.headerIndex];
  const width =
    (Array.isArray(header) ? header : (top?.cells ?? [])).length + Number(best.hasTrailingSeparator ?? false);
  // Hive writes no header, and never quotes.
  const isLiteral =
    (separator === CTRL_A && isHeaderless(top, options)) ||
    (await areQuotesLiteral(session, path, best.marks, width, top?.line ?? 1));
  const chosen =
    isLiteral === (best.marks.quote === '') ? best : await read(separator, isLiteral ? '' : quote);
  // A writer that quotes every name does quote, so a row that does not fit is broken.
  const names = isLiteral && !isHeaderless(top, options) ? chosen.rows[chosen.headerIndex]?.cells : undefined;
  return names?.every((name) => /^".*"$/.test(name)) ? read(separator, quote) : chosen;
}
