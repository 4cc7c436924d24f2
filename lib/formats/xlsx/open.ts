// Copies one sheet's data rows to a file that DuckDB reads, by the rules that delimited text follows.
import { writeFile } from 'node:fs/promises';
import { shown } from '../../base/errors.ts';
import { MIB } from '../../base/limits.ts';
import { fileListLiteral } from '../../base/quote.ts';
import { worded } from '../../base/wording.ts';
import type { Session } from '../../engine/session.ts';
import { columnName } from '../../protocol/schema/schema.ts';
import { findHeader, type SampleRow } from '../csv/header.ts';
import { assertNoTotal, type Heading, headingOf } from '../csv/layout.ts';
import { SAMPLE_ROWS } from '../csv/sample.ts';
import { assertFileSize } from '../decode.ts';
import { assertRatio } from '../ratio.ts';
import { badFile, type LocalFile, setting, type Source, type SourceOptions } from '../source.ts';
import { Archive } from './archive.ts';
import { isCover, MAX_COVER_ROWS } from './cover.ts';
import { cellName, type SheetRow, sheetRows } from './sheet.ts';
import { readWorkbook, type Sheet, type Workbook } from './workbook.ts';

const AMBIGUOUS_NUMBER = /^\D*[1-9]\d{0,2}[.,]\d{3}\D*$/;
/** A number whose decimal mark can only be a point. */
const POINTED_NUMBER = /\.(\d\d?|\d{4,})\D*$|,\d{3}[.,]\d|^\D*0\.\d/;

type RowsOf = (sheet: Sheet) => AsyncGenerator<SheetRow[]>;

async function firstRows(batches: AsyncIterable<SheetRow[]>, count: number): Promise<SheetRow[]> {
  let rows: SheetRow[] = [];
  for await (const batch of batches) if ((rows = rows.concat(batch)).length >= count) break;
  return rows.slice(0, count);
}

async function chooseSheet(
  { sheets }: Workbook,
  rowsOf: RowsOf,
  wanted: string | undefined,
): Promise<{ sheet: Sheet; notes: string[] }> {
  const [found, covers]: [Sheet[], Sheet[]] = [[], []];
  for (const sheet of sheets) {
    if (wanted !== undefined) {
      if (sheet.name.trim().toLowerCase() === wanted.trim().toLowerCase()) found.push(sheet);
      continue;
    }
    const rows = await firstRows(rowsOf(sheet), MAX_COVER_ROWS + 1);
    if (rows.length > 0) (isCover(sheet.name, rows) ? covers : found).push(sheet);
  }
  if (found.length === 0) found.push(...covers.splice(0));
  if (found[0] && found.length === 1) {
    const left = covers.map(({ name }) => shown(name)).join(', ');
    const note = `The sheet ${shown(found[0].name)} is the only table. Not loaded: ${left}.`;
    return { sheet: found[0], notes: left ? [note] : [] };
  }
  const choices = found.length > 0 ? [...found, ...covers] : sheets;
  if (wanted === undefined && found.length === 0)
    throw badFile('The workbook is empty. Send it again with its rows.');
  const names = choices.slice(0, 20).map(({ name }) => shown(name));
  throw badFile(
    worded`The workbook has ${wanted === undefined ? 'data in several sheets:' : `no sheet ${shown(wanted)}, only`} ${names.join(', ')}. Name the one to load with ${setting('sheet', choices[0]?.name ?? 'Sheet1')}.`,
  );
}

function textsOf({ cells }: SheetRow, width: number): string[] {
  const texts = Array.from({ length: Math.max(width, widthOf({ cells })) }, () => '');
  for (const { column, text } of cells) texts[column] = text.trim();
  return texts;
}

function widthOf({ cells }: Pick<SheetRow, 'cells'>): number {
  return (cells.at(-1)?.column ?? -1) + 1;
}

/** A table need not start in column A. */
function readHeading(session: Session, rows: SheetRow[], options: SourceOptions): Heading {
  const margin = Math.min(...rows.map(({ cells }) => cells[0]?.column ?? 0));
  const width = Math.max(...rows.map(widthOf));
  const sample = rows.map((row, index): SampleRow => ({
    cells: textsOf(row, width).slice(margin),
    line: row.number,
    isBeforeBlank: (rows[index + 1]?.number ?? 0) > row.number + 1,
    isSpaced: false,
  }));
  const heading = headingOf(session, sample, findHeader(sample, options.knownHeaders), options, 'row');
  return { ...heading, headers: [...Array.from({ length: margin }, () => ''), ...heading.headers] };
}

/** Writes data rows as CSV, each after its number, and notes what the columns hold. */
class Copier {
  readonly textColumns = new Set<number>();
  readonly fractionColumns = new Set<number>();
  readonly ambiguousColumns = new Set<number>();
  readonly pointedColumns = new Set<number>();
  readonly codeColumns = new Set<number>();
  width: number;
  size = 0;
  readonly #heading: Heading;
  readonly #options: SourceOptions;
  /** By column: whether the table holds it as numbers, and so takes a code without its zeros. */
  readonly #isNumeric: boolean[];

  constructor(heading: Heading, options: SourceOptions) {
    this.#heading = heading;
    this.#options = options;
    this.width = heading.headers.length;
    this.#isNumeric = heading.headers.map((header, index) =>
      [header, columnName(header, index)].some((name) => options.numberHeaders?.has(name.toLowerCase())),
    );
  }

  async *chunks(
    batches: AsyncIterable<SheetRow[]>,
    assertSize: (bytes: number) => void,
  ): AsyncGenerator<string> {
    const { footerRows } = this.#options;
    let [held, chunk]: [SheetRow[], string] = [[], ''];
    let last: SheetRow | undefined;
    for await (const batch of batches) {
      held = held.concat(batch.filter((row) => this.#isData(row)));
      last = held.at(-1) ?? last;
      // The last row waits, so that a total is called a total whatever its cells hold.
      for (const row of held.splice(0, held.length - Math.max(1, footerRows ?? 0))) {
        if ((chunk += this.#line(row)).length < MIB) continue;
        assertSize((this.size += chunk.length));
        yield chunk;
        chunk = '';
      }
    }
    if (last && footerRows === undefined)
      assertNoTotal(textsOf(last, this.width), `The last row, ${last.number},`);
    if (last && !footerRows) chunk += this.#line(last);
    assertSize((this.size += chunk.length));
    yield chunk;
  }

  #isData(row: SheetRow): boolean {
    const { headers, firstDataLine } = this.#heading;
    const isRepeatedHeader =
      row.cells.length > 1 &&
      row.cells.every(({ column, text }) => text.trim() === headers[column]) &&
      row.cells.length === headers.filter(Boolean).length;
    return row.number >= firstDataLine && !isRepeatedHeader;
  }

  #line(row: SheetRow): string {
    let [line, at] = [String(row.number), -1];
    for (const { column, text: held, code, isText, fault } of row.cells) {
      const isCode =
        code !== undefined && !this.#isNumeric[column] && !this.#options.nullValues.includes(held);
      const text = isCode ? code : held;
      const isValue =
        (isText ?? fault) && text.trim() !== '' && !this.#options.nullValues.includes(text.trim());
      if (fault && isValue) throw badFile(worded`Cell ${cellName(column, row.number)} ${fault}`);
      if (isText && isValue) this.textColumns.add(column);
      if (isText && AMBIGUOUS_NUMBER.test(text)) this.ambiguousColumns.add(column);
      if (isText && POINTED_NUMBER.test(text)) this.pointedColumns.add(column);
      if (isCode) this.codeColumns.add(column);
      else if (!isText && /^-?\d+\./.test(text)) this.fractionColumns.add(column);
      line += ','.repeat(column - at) + ((isText ?? fault) ? `"${text.replaceAll('"', '""')}"` : text);
      at = column;
    }
    this.width = Math.max(this.width, at + 1);
    return `${line}\n`;
  }
}

function readCopies({ limits }: Session, paths: string[], width: number): string {
  const columns = Array.from({ length: width }, (_, index) => `c${index}: 'VARCHAR'`);
  const lineBytes = limits.lineBytes * 2 + 4 * limits.columns;
  return `SELECT file_index AS file, * FROM read_csv(${fileListLiteral(paths)}, auto_detect = false, hive_partitioning = false,
    compression = 'none', columns = {line: 'BIGINT', ${columns.join(', ')}}, header = false, delim = ',', quote = '"', escape = '"',
    new_line = '\\n', null_padding = true, parallel = false, max_line_size = ${lineBytes}, buffer_size = ${lineBytes + 1024})`;
}

export function openXlsx(session: Session, file: LocalFile, options: SourceOptions): Promise<Source> {
  return Archive.with(session, file.path, async (archive) => {
    const book = await readWorkbook(archive, session.limits);
    const rowsOf: RowsOf = (sheet) => sheetRows(archive, book, sheet, session.limits);
    const { sheet, notes } = await chooseSheet(book, rowsOf, options.sheet);
    const sample = await firstRows(rowsOf(sheet), SAMPLE_ROWS);
    if (sample.length === 0)
      throw badFile(`The sheet ${shown(sheet.name)} is empty. Send it again with its rows.`);
    const heading = readHeading(session, sample, options);
    const copier = new Copier(heading, options);
    const path = session.newPath();
    // One shared string can stand in any number of cells.
    const assertSize = (bytes: number): void => {
      assertFileSize(bytes, session.limits);
      assertRatio('The unpacked workbook', bytes, file.size, 128 * MIB);
    };
    await writeFile(path, copier.chunks(rowsOf(sheet), assertSize));
    const { width, textColumns, fractionColumns, ambiguousColumns, pointedColumns, codeColumns, size } =
      copier;
    const columns = Array.from({ length: width }, (_, index) => ({
      header: heading.headers[index] ?? '',
      holdsText: textColumns.has(index),
      holdsFractions: fractionColumns.has(index),
      holdsAmbiguousText: ambiguousColumns.has(index) && !pointedColumns.has(index),
      holdsCodes: codeColumns.has(index),
    }));
    return {
      format: 'sheet',
      layout: JSON.stringify(['sheet', columns]),
      path,
      size,
      columns,
      notes: [...notes, ...heading.notes],
      read: (paths) => `SELECT * EXCLUDE (line) FROM (${readCopies(session, paths, width)})`,
      lines: `SELECT line FROM (${readCopies(session, [path], width)})`,
      async locate(row) {
        const sql = `SELECT line FROM (${readCopies(session, [path], width)}) LIMIT 1 OFFSET ${row - 1}`;
        return { row: Number((await session.row<{ line: bigint }>(sql)).line), sheet: sheet.name };
      },
    };
  });
}
