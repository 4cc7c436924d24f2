// Finds the header among a file's first rows.
import { columnName } from '../../protocol/schema/schema.ts';

export interface SampleRow {
  cells: string[];
  line: number;
  isBeforeBlank: boolean;
  isSpaced: boolean;
}

const MAX_TITLE_ROWS = 30;

/** What a cell looks like, where it does not look like a name. */
function dataKind(cell: string): string | undefined {
  if (/^\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([T ,].*)?$/.test(cell)) return 'date';
  if (/^[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?$/.test(cell)) return 'number';
  if (/^(true|false)$/i.test(cell)) return 'boolean';
  return /^[^@\s]+@[^@\s]+\.\w+$/.test(cell) ? 'email' : undefined;
}

function filledCount({ cells }: SampleRow): number {
  return cells.filter((cell) => cell !== '').length;
}

function valuesUnder(column: number, below: readonly SampleRow[]): string[] {
  return below.map(({ cells }) => cells[column] ?? '').filter((value) => value !== '');
}

function knownCount({ cells }: SampleRow, known: ReadonlySet<string>): number {
  return cells.filter((cell, index) => cell !== '' && known.has(columnName(cell, index).toLowerCase()))
    .length;
}

/** The first cell that is of the same kind as the data under it. A run of years is a set of names. */
export function firstDataCell({ cells }: SampleRow, below: readonly SampleRow[]): string | undefined {
  const suspects = cells.filter((cell, index) => {
    const kind = dataKind(cell);
    const under = valuesUnder(index, below);
    return kind !== undefined && (under.length === 0 || under.some((value) => dataKind(value) === kind));
  });
  const isYear = (cell = ''): boolean => /^(19|20)\d\d$/.test(cell);
  const areYears =
    suspects.length > 1 &&
    suspects.every((cell, index) => isYear(cell) && cell > (suspects[index - 1] ?? ''));
  const hasYearsBelow =
    below[0] && cells.every((cell, index) => !isYear(cell) || isYear(below[0]?.cells[index]));
  return areYears && !hasYearsBelow ? undefined : suspects[0];
}

export function isKnownHeader(row: SampleRow, known: ReadonlySet<string>): boolean {
  return knownCount(row, known) * 2 >= Math.max(1, filledCount(row));
}

/** Whether names stand above numbers or dates, which is strong evidence of a header. */
function headsTypedData({ cells }: SampleRow, below: readonly SampleRow[]): boolean {
  return cells.some((cell, index) => {
    const under = valuesUnder(index, below);
    return cell !== '' && !dataKind(cell) && under.length > 0 && under.every(dataKind);
  });
}

export function isEvidentHeader(
  row: SampleRow,
  below: readonly SampleRow[],
  known: ReadonlySet<string>,
): boolean {
  return isKnownHeader(row, known) || headsTypedData(row, below);
}

/** What lines of logs and lists hold, and names do not: a time, an IP address, a UUID, a URL, a path, `key=value`. */
const VALUE_PATTERNS = [
  /\d\d:\d\d:\d\d/,
  /\b\d{1,3}(\.\d{1,3}){3}\b/,
  /\b[\da-f]{8}(-[\da-f]{4}){3}-/i,
  /^[a-z][a-z\d]*:\/\//,
  /^\/\w[^/]*\//,
  /\w=\S+ \w+=/,
];
/** With no separator to go by, less is enough: a long number, a date, or the padding of fixed-width fields. */
const LINE_PATTERNS = [...VALUE_PATTERNS, /\d{5}/, /\d[-/.]\d\d?[-/.]\d/, /\S {2,}\S/, /^[\da-f]{16,}$/i];
const LONGEST_NAME = 200;

/** `SKU-001` and `REF-17` both give `a-9`. */
function shapeOf(cell: string): string {
  return cell.replace(/\p{L}+/gu, 'a').replace(/\d+/g, '9');
}

/** A line of prose or of a log. A name such as `Full name` or `Ann Marie Lee` is shorter, or is capitalized throughout. */
function isSentence(cell: string): boolean {
  if (/^\[?(TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|FATAL)\b\W+\S/.test(cell)) return true;
  const words = cell.trim().split(/\s+/);
  return words.length >= 5 || (words.length >= 3 && words.some((word) => /^\p{Ll}/u.test(word)));
}

/** The first cell that reads as a line of a log, a sentence, a fixed-width record or a code, like most of those under it. */
export function firstRecordCell(row: SampleRow, below: readonly SampleRow[]): string | undefined {
  // Hive and its kin separate fields with control characters.
  const packed = row.cells.find((cell) => /[^\P{Cc}\t\n\r\x7f-\x9f]/u.test(cell));
  if (packed !== undefined || headsTypedData(row, below)) return packed;
  const isAlone = row.cells.length === 1;
  return row.cells.find((cell, index) => {
    const under = valuesUnder(index, below);
    const isUsual = (test: (value: string) => boolean): boolean =>
      under.filter(test).length * 2 >= under.length;
    const patterns = isAlone ? LINE_PATTERNS : VALUE_PATTERNS;
    if (patterns.some((pattern) => pattern.test(cell) && isUsual((value) => pattern.test(value))))
      return true;
    if (!isAlone) return false;
    if (cell.length > LONGEST_NAME || (isSentence(cell) && isUsual(isSentence))) return true;
    // A name may end in a small number, as `address1` does.
    const hasNumber = /\d{3}|\d\D+\d|^\d/.test(cell);
    const isFixedWidth = under.every(({ length }) => length === cell.length);
    return (
      hasNumber && under.length > 0 && (isFixedWidth || isUsual((value) => shapeOf(value) === shapeOf(cell)))
    );
  });
}

/** A row above the header that has rows of its own under it. `isCertain` is false where they could be a summary. */
export function tableAbove(
  rows: readonly SampleRow[],
  headerIndex: number,
  known: ReadonlySet<string>,
): { header: SampleRow; isCertain: boolean } | undefined {
  const later = rows[headerIndex]?.cells.map((cell, index) => columnName(cell, index).toLowerCase()) ?? [];
  const names = new Set([...known, ...later]);
  for (const [index, header] of rows.slice(0, Math.max(0, headerIndex - 1)).entries()) {
    const [first = '', width] = [header.cells[0], filledCount(header)];
    if (/^#|:$/.test(first) || header.cells.some(dataKind)) continue;
    const isShared = knownCount(header, names) > Math.max(1, width / 2);
    const isFirstColumn =
      header.cells.length === 1 && !header.isBeforeBlank && first.toLowerCase() === later[0];
    if (isShared || isFirstColumn) return { header, isCertain: true };

    const end = rows.findIndex((row, at) => at >= index && (row.isBeforeBlank || at === headerIndex - 1));
    const body = rows.slice(index + 1, end + 1);
    const isTyped = (column: number): boolean => {
      const kinds = new Set(body.map(({ cells }) => dataKind(cells[column] ?? '')));
      return header.cells[column] !== '' && kinds.size === 1 && !kinds.has(undefined);
    };
    // One label and its value, such as `Year,2026`, is a title.
    const isLabelled = width === 2 && body.length === 1 && !isTyped(0);
    if (width > 1 && !isLabelled && header.cells.some((_, column) => isTyped(column)))
      return { header, isCertain: false };
  }
  return undefined;
}

/** Whether `row` can be a title above `header`. It must not be a header that lacks a cell. */
function isTitle(row: SampleRow, header: SampleRow, below: readonly SampleRow[]): boolean {
  const [filled, width] = [filledCount(row), filledCount(header)];
  const isProse = /^#|[ :]/.test(row.cells[0] ?? '');
  const isPadded = row.cells.length >= header.cells.length;
  const isLabel = /^#|:$/.test(row.cells[0] ?? '');
  if (filled >= width) return (isLabel || (isProse && row.isBeforeBlank)) && headsTypedData(header, below);
  // `,a` and `,,a` are headers with blank names, as pandas writes them.
  if (row.cells[0] === '' && row.cells[width - 1]) return false;
  if (filled === 1 && (isProse || isPadded)) return true;
  return row.isBeforeBlank || headsTypedData(header, below) || (isProse && filled * 2 <= width);
}

/** The index of the header among the rows that are not blank. */
export function findHeader(rows: readonly SampleRow[], known: ReadonlySet<string>): number {
  const candidates = rows.slice(0, MAX_TITLE_ROWS + 1);
  const isAboveAll = (header: SampleRow, index: number, test: (row: SampleRow) => boolean): boolean =>
    candidates.slice(0, index).every(test) &&
    (rows[index + 1]?.cells.length ?? header.cells.length) === header.cells.length;
  const familiar = candidates.findIndex(
    (header, index) =>
      isKnownHeader(header, known) &&
      !candidates.slice(index + 1).some((later) => knownCount(later, known) > knownCount(header, known)) &&
      (index === 0 ||
        isAboveAll(
          header,
          index,
          (row) => filledCount(row) < filledCount(header) || isTitle(row, header, rows.slice(index + 1)),
        )),
  );
  if (familiar >= 0) return familiar;
  const titled = candidates.findLastIndex((header, index) => {
    const below = rows.slice(index + 1, index + 21);
    return (
      index > 0 &&
      (below.length > 0 || rows[0]?.cells.length === header.cells.length) &&
      isAboveAll(header, index, (row) => isTitle(row, header, below)) &&
      !firstDataCell(header, below)
    );
  });
  return Math.max(0, titled);
}

/** How well a separator explains the rows: first by how many share the header's width, then by that width. */
export function separatorScore(rows: readonly SampleRow[], headerIndex: number): number {
  const width = rows[headerIndex]?.cells.length ?? 0;
  if (width < 2) return 0;
  const body = rows.slice(headerIndex);
  const agreement = body.filter(({ cells }) => cells.length === width).length / body.length;
  return Math.round(agreement * 4) * 1000 + (MAX_TITLE_ROWS - headerIndex) * 10 + Math.min(width, 99) / 10;
}
