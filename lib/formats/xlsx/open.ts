// Copies one sheet's data rows to a file that DuckDB reads, by the rules that delimited text follows.
import { writeFile } from 'node:fs/promises';
import { shown } from '../../base/errors.ts';
import { MIB } from '../../base/limits.ts';
import { fileListLiteral } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { findHeader, type SampleRow } from '../csv/header.ts';
import { assertNoTotal, type Heading, headingOf } from '../csv/layout.ts';
import { SAMPLE_ROWS } from '../csv/sample.ts';
import { assertFileSize } from '../decode.ts';
import { badFile, type LocalFile, setting, type Source, type SourceOptions } from '../source.ts';
import { Archive, assertGrowth } from './archive.ts';
import { cellName, type SheetRow, sheetRows } from './sheet.ts';
import { readWorkbook, type Sheet, type Workbook } from './workbook.ts';

type RowsOf = (sheet: Sheet) => AsyncGenerator<SheetRow[]>;

async function firstRows(batches: AsyncIterable<SheetRow[]>, count: number): Promise<SheetRow[]> {
  let rows: SheetRow[] = [];
  for await (const batch of batches) if ((rows = rows.concat(batch)).length >= count) break;
  return rows.slice(0, count);
}

async function chooseSheet({ sheets }: Workbook, rowsOf: RowsOf, wanted: string | undefined): Promise<Sheet> {
  const isWanted = async (sheet: Sheet): Promise<boolean> =>
    wanted === undefined
      ? (await firstRows(rowsOf(sheet), 1)).length > 0
      : sheet.name.trim().toLowerCase() === wanted.trim().toLowerCase();
  const found: Sheet[] = [];
  for (const sheet of sheets) if (await isWanted(sheet)) found.push(sheet);
  if (found[0] && found.length === 1) return found[0];
  const choices = found.length > 0 ? found : sheets;
  if (wanted === undefined && found.length === 0)
    throw badFile('The workbook is empty. Send it again with its rows.');
  const names = choices.slice(0, 20).map(({ name }) => shown(name));
  throw badFile(
    `The workbook has ${wanted === undefined ? 'data in several sheets:' : `no sheet ${shown(wanted)}, only`} ${names.join(', ')}. ` +
      `Name the one to load with ${setting('sheet', choices[0]?.name ?? 'Sheet1')}.`,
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
  width: number;
  size = 0;
  readonly #heading: Heading;
  readonly #options: SourceOptions;

  constructor(heading: Heading, options: SourceOptions) {
    this.#heading = heading;
    this.#options = options;
    this.width = heading.headers.length;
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
    for (const { column, text, isText, fault } of row.cells) {
      const isValue =
        (isText ?? fault) && text.trim() !== '' && !this.#options.nullValues.includes(text.trim());
      if (fault && isValue) throw badFile(`Cell ${cellName(column, row.number)} ${fault}`);
      if (isText && isValue) this.textColumns.add(column);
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
    const sheet = await chooseSheet(book, rowsOf, options.sheet);
    const sample = await firstRows(rowsOf(sheet), SAMPLE_ROWS);
    if (sample.length === 0)
      throw badFile(`The sheet ${shown(sheet.name)} is empty. Send it again with its rows.`);
    const heading = readHeading(session, sample, options);
    const copier = new Copier(heading, options);
    const path = session.newPath();
    // One shared string can stand in any number of cells.
    const assertSize = (bytes: number): void => {
      assertFileSize(bytes, session.limits);
      assertGrowth(bytes, file.size, 128 * MIB);
    };
    await writeFile(path, copier.chunks(rowsOf(sheet), assertSize));
    const { width, textColumns, size } = copier;
    const columns = Array.from({ length: width }, (_, index) => ({
      header: heading.headers[index] ?? '',
      holdsText: textColumns.has(index),
    }));
    return {
      format: 'sheet',
      layout: JSON.stringify(['sheet', columns]),
      path,
      size,
      columns,
      notes: heading.notes,
      read: (paths) => `SELECT * EXCLUDE (line) FROM (${readCopies(session, paths, width)})`,
      lines: `SELECT line FROM (${readCopies(session, [path], width)})`,
      async locate(row) {
        const sql = `SELECT line FROM (${readCopies(session, [path], width)}) LIMIT 1 OFFSET ${row - 1}`;
        return { row: Number((await session.row<{ line: bigint }>(sql)).line), sheet: sheet.name };
      },
    };
  });
}
