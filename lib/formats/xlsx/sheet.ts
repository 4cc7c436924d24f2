// A sheet's rows, each cell as the text of what it holds.
import { shown } from '../../base/errors.ts';
import { formatBytes, limitExceeded, type Limits } from '../../base/limits.ts';
import { type Wording, worded } from '../../base/wording.ts';
import { setting } from '../source.ts';
import { type Archive, type Attributes, damagedWorkbook, type XmlHandlers } from './archive.ts';
import { timeText } from './dates.ts';
import { RichText, type Sheet, unescaped, type Workbook } from './workbook.ts';

export interface Cell {
  /** From 0. */
  column: number;
  text: string;
  isText?: boolean;
  /** A whole number with the leading zeros that its format gives it. */
  code?: string;
  /** Why it cannot be loaded, which matters only if it turns out to be data. */
  fault?: Wording;
}

/** A row that is not blank, less its empty cells. */
export interface SheetRow {
  number: number;
  cells: Cell[];
}

const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const NO_RESULT =
  'holds a formula that was never worked out. Open the workbook in Excel or LibreOffice, recalculate it and save it, or write values in place of formulas.';

export function cellName(column: number, row: number | ''): string {
  const before = Math.floor(column / 26);
  return `${before > 0 ? cellName(before - 1, '') : ''}${String.fromCharCode(65 + (column % 26))}${row}`;
}

function columnOf(reference: string): number {
  let column = 0;
  for (let at = 0; reference.charCodeAt(at) >= 65; at++)
    column = column * 26 + (reference.charCodeAt(at) & 31);
  return column - 1;
}

class RowReader implements XmlHandlers {
  readonly rows: SheetRow[] = [];
  readonly #book: Workbook;
  readonly #limits: Limits;
  readonly #inline = new RichText();
  #row: SheetRow = { number: 0, cells: [] };
  #rowLength = 0;
  #column = -1;
  #cell: Attributes = {};
  #value: string | undefined;
  #isInValue = false;
  #hasFormula = false;

  constructor(book: Workbook, limits: Limits) {
    this.#book = book;
    this.#limits = limits;
  }

  open(name: string, attributes: Attributes): void {
    if (name === 'c') {
      const column = attributes.r ? columnOf(attributes.r) : this.#column + 1;
      if (column <= this.#column)
        throw damagedWorkbook(`the cells of row ${this.#row.number} are out of order`);
      [this.#column, this.#cell, this.#value, this.#hasFormula] = [column, attributes, undefined, false];
    } else if (name === 'v') {
      [this.#isInValue, this.#value] = [true, ''];
    } else if (name === 'f') {
      this.#hasFormula = true;
    } else if (name === 'row') {
      this.#row = { number: Number(attributes.r) || this.#row.number + 1, cells: [] };
      [this.#column, this.#rowLength] = [-1, 0];
    } else {
      this.#inline.open(name);
    }
  }

  text(text: string): void {
    if (this.#isInValue) this.#value += text;
    else this.#inline.text(text);
  }

  close(name: string): void {
    this.#isInValue = false;
    this.#inline.close(name);
    if (name === 'c') this.#add(this.#read());
    if (name === 'row' && this.#row.cells.some(({ text }) => text.trim() !== '')) this.rows.push(this.#row);
  }

  #add(cell: Cell): void {
    const { columns, lineBytes } = this.#limits;
    const { number, cells } = this.#row;
    if (cell.text === '') return;
    if (cell.column >= columns)
      throw limitExceeded(`The column of cell ${cellName(cell.column, number)}`, columns, 'Split the sheet.');
    if ((this.#rowLength += Buffer.byteLength(cell.text)) > lineBytes)
      throw limitExceeded(`Row ${number}`, formatBytes(lineBytes), 'Shorten its texts.');
    cells.push(cell);
  }

  #read(): Cell {
    const { t: type = 'n' } = this.#cell;
    const [column, value] = [this.#column, this.#value];
    const inline = type === 'inlineStr' ? this.#inline.take() : '';
    // XlsxWriter stores 0 as the result of every formula.
    const lacksResult =
      type === 'str'
        ? value === undefined
        : !(value ?? inline) || (value === '0' && this.#book.isUncalculated);
    if (this.#hasFormula && lacksResult) return { column, text: '=', fault: NO_RESULT };
    if (type === 'inlineStr' || type === 'str')
      return { column, text: inline || unescaped(value ?? ''), isText: true };
    const text = value?.trim() ?? '';
    if (text === '' || type === 'd') return { column, text };
    if (type === 'b') return { column, text: String(text === '1' || text === 'true') };
    if (type === 'n') return this.#number(text);
    if (type === 'e') {
      const fault = worded`holds the error ${text}. Mend its formula, or if it means "no value" say so with ${setting('nullValues', text)}.`;
      return { column, text, fault };
    }
    const shared = type === 's' ? this.#book.strings[Number(text)] : undefined;
    if (shared === undefined)
      throw damagedWorkbook(`cell ${cellName(column, this.#row.number)} cannot be read`);
    return { column, text: shared, isText: true };
  }

  #number(text: string): Cell {
    const { formats, dateSystem } = this.#book;
    const [column, number, kind] = [this.#column, Number(text), formats[Number(this.#cell.s ?? 0)]];
    if (!NUMBER.test(text) || !Number.isFinite(number))
      return { column, text, fault: `holds ${shown(text)} as a number. Mend it.` };
    // Excel stores 1.1 as 1.1000000000000001, which is the same double.
    const plain = /^-?[1-9]\d*$/.test(text) ? text : String(number);
    if (typeof kind !== 'string')
      return { column, text: plain, code: kind && /^\d+$/.test(plain) ? kind(plain) : undefined };
    const time = timeText(number, kind, dateSystem);
    if (time !== undefined) return { column, text: time };
    const fault = worded`is formatted as a date, but its number ${text} is none. Mend it, or if it means "no value" say so with ${setting('nullValues', text)}.`;
    return { column, text, fault };
  }
}

/** The rows that are not blank, in batches. */
export async function* sheetRows(
  archive: Archive,
  book: Workbook,
  sheet: Sheet,
  limits: Limits,
): AsyncGenerator<SheetRow[]> {
  const reader = new RowReader(book, limits);
  for await (const _ of archive.stream(sheet.part, reader))
    if (reader.rows.length > 0) yield reader.rows.splice(0);
}
