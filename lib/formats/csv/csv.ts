// Has DuckDB read delimited text whose layout is known, from a tidied copy where it would misread the original.
import { isUtf8 } from 'node:buffer';
import { hasCode, shown } from '../../base/errors.ts';
import { chunksOf, readRange } from '../../base/files.ts';
import { type Limits, MIB } from '../../base/limits.ts';
import { fileListLiteral, literal } from '../../base/quote.ts';
import { type Wording, worded } from '../../base/wording.ts';
import type { Session } from '../../engine/session.ts';
import { scalar } from '../../engine/types.ts';
import type { CsvLayout } from './layout.ts';
import { CsvSyntax } from './syntax.ts';
import { FEW_COLUMNS } from '../convert/alike-columns.ts';
import { notUtf8 } from '../decode.ts';
import { FaultInFile } from '../fault.ts';
import type { TextLayout } from '../kernel/task.ts';
import { CR, LF, nthRecord, QUOTE, readRecords, recordTooLong, type TextRecord } from '../text/records.ts';
import { type LocalFile, setting, type Source } from '../source.ts';

const BOM = '\ufeff';
const LINE_END = Buffer.from('\n');
const SHORT_ROW_BYTES = MIB;
/** How text that DuckDB cannot read is written again. */
const REWRITTEN = { separator: ',', isSpaced: false, hasQuotePairs: true };

/** With `firstDataOffset`, what lies before the first data line need not be walked. */
export type RowsLayout = CsvLayout & { firstDataOffset?: number };

interface Dialect extends CsvLayout {
  hasHeaderRow: boolean;
  /** Its rows end in LF. DuckDB would go by the first line end, even one inside a quoted cell. */
  isTidy?: boolean;
  /** Forbids a parallel read: a thread that starts within a cell of several lines may take those for rows. */
  hasLineEndsInCells?: boolean;
  /** Whether `""` may stand anywhere, so that a quoted empty cell must be told from a bare one. */
  hasQuotePairs: boolean;
  keepsBlankRows?: boolean;
  /** None is longer than SHORT_ROW_BYTES, so threads can share small buffers. With large ones, memory grows with the file. */
  hasShortRows?: boolean;
}

async function hasQuotePairs(path: string): Promise<boolean> {
  let endsInQuote = false;
  for await (const chunk of chunksOf(path)) {
    if (chunk.includes('""') || (endsInQuote && chunk[0] === QUOTE)) return true;
    endsInQuote = chunk.at(-1) === QUOTE;
  }
  return false;
}

/** Whether the last line is longer than the limit. DuckDB would drop it with no error. */
async function endsInLongLine({ path, size }: LocalFile, lineBytes: number): Promise<boolean> {
  if (size <= lineBytes) return false;
  for (const length of [Math.min(lineBytes, 64 * 1024), lineBytes]) {
    const tail = await readRange(path, size - length, length);
    const end = tail.findLastIndex((byte) => byte !== LF && byte !== CR) + 1;
    if ([LF, CR].some((lineEnd) => tail.subarray(0, end).includes(lineEnd))) return false;
  }
  return true;
}

/** Whether the first line end is inside a quoted cell, as in a header that wraps. DuckDB takes it for how rows end, and can lose them all. */
async function startsWithLineEndInCell(
  session: Session,
  { path, head }: LocalFile,
  layout: CsvLayout,
): Promise<boolean> {
  const isLineEnd = (byte: number): boolean => byte === LF || byte === CR;
  const end = head.findIndex(isLineEnd);
  if (end >= 0 && !head.subarray(0, end).includes(QUOTE)) return false;
  const first = await nthRecord(readRecords(session, path, new CsvSyntax(layout).split), 1);
  return first?.bytes.some(isLineEnd) ?? false;
}

/**
 * Where an empty cell means null, DuckDB lets a row have one empty cell too many, which hides a
 * stray separator. A line end cannot be a bare cell, so naming that as null makes it count strictly.
 * Each thread takes `max_line_size` bytes of a buffer, and a rest that is shorter than a row would lose rows.
 */
function readCsv(limits: Limits, paths: string[], dialect: Dialect, isEmptyNull: boolean): string {
  const isShort = dialect.hasShortRows && limits.lineBytes >= 2 * SHORT_ROW_BYTES;
  const [lineBytes, bufferBytes] = isShort
    ? [2 * SHORT_ROW_BYTES, 8 * SHORT_ROW_BYTES]
    : [limits.lineBytes, limits.lineBytes];
  const columns = dialect.headers.map((_, index) => `c${index}: 'VARCHAR'`).join(', ');
  return `read_csv(${fileListLiteral(paths)}, auto_detect = false, hive_partitioning = false, compression = 'none',
    columns = {${columns}}, header = ${dialect.hasHeaderRow}, delim = ${literal(dialect.separator)}, quote = '"', escape = '"',${dialect.isTidy ? " new_line = '\\n'," : ''}
    parallel = ${!dialect.hasLineEndsInCells}, nullstr = ${isEmptyNull ? "''" : 'chr(10)'}, allow_quoted_nulls = false, max_line_size = ${lineBytes}, buffer_size = ${bufferBytes})`;
}

/** The first header that is not blank, by which a repeat of the header is first known. */
function firstName(headers: readonly string[]): string | undefined {
  return headers.length > 1 ? headers.find((header) => header !== '') : undefined;
}

/** A WHEN clause. Files that were joined end to end repeat their header, and any byte order mark before it. */
function unlessRepeatedHeader(headers: string[]): string {
  const name = firstName(headers);
  if (name === undefined) return '';
  // After a mark, DuckDB takes quotes for plain text.
  const unmarked = `regexp_replace(c0, ${literal(`^${BOM}(?:"(.*)"|(.*))$`)}, '\\1\\2')`;
  const cells = headers.map((_, index) => (index === 0 ? unmarked : `c${index}`));
  return `WHEN c${headers.indexOf(name)} = ${literal(name)} OR starts_with(c0, ${literal(BOM)})
    THEN list_transform([${cells.join(', ')}], lambda cell: trim(coalesce(cell, ''))) <> ${literal(headers)}`;
}

function query(session: Session, paths: string[], dialect: Dialect): string {
  const { headers } = dialect;
  const names = headers.map((_, index) => `c${index}`);
  const isListed = names.length > FEW_COLUMNS && !dialect.hasQuotePairs;
  const list = `list_transform([${names.join(', ')}], lambda cell: nullif(cell, '')) AS cells`;
  const cells = names.map((name, index) => {
    const bare = dialect.hasQuotePairs ? name : isListed ? `cells[${index + 1}]` : `nullif(${name}, '')`;
    const isAfterSpace = dialect.isSpaced && index > 0;
    return `${isAfterSpace ? `CASE WHEN starts_with(${name}, ' ') THEN nullif(${name}[2:], '') ELSE ${bare} END` : bare} AS ${name}`;
  });
  const read = readCsv(session.limits, paths, dialect, dialect.hasQuotePairs);
  const rows = `SELECT file_index AS file, ${cells.join(', ')} FROM ${isListed ? `(SELECT file_index, *, ${list} FROM ${read})` : read}`;
  if (dialect.keepsBlankRows) return rows;
  return `${rows}
    WHERE CASE ${unlessRepeatedHeader(headers)} WHEN c0 >= '!' THEN true ELSE regexp_matches(concat(${names.join(', ')}), '\\S') END`;
}

function textLayout({
  separator,
  headers,
  hasHeaderRow,
  isSpaced,
  keepsBlankRows,
}: Dialect): TextLayout | undefined {
  // The kernel knows a repeated header by the bytes of its first name, which a quote would change.
  const isPlain =
    /^[,;|\t\cA~^]$/.test(separator) && !isSpaced && !keepsBlankRows && !firstName(headers)?.includes('"');
  return isPlain ? { framing: 'csv', separator, hasHeaderRow } : undefined;
}

/** The rows that `query` gives, in batches, less the last `footerRows`. */
export async function* dataRows(
  session: Session,
  path: string,
  layout: RowsLayout,
  footerRows = 0,
): AsyncGenerator<TextRecord[]> {
  const { separator, headers, firstDataLine, firstDataOffset } = layout;
  const syntax = new CsvSyntax(layout);
  const [name, mark] = [firstName(headers), Buffer.from(BOM)];
  const start = Buffer.from(name ?? '');
  // The name may follow blank headers, each with quotes, a separator and a space, and then its own quote.
  const reach = 4 * (headers.indexOf(name ?? '') + 1) + start.length;
  const from = firstDataOffset === undefined ? undefined : { offset: firstDataOffset, line: firstDataLine };
  const isHeader = (row: Buffer): boolean => {
    const bytes =
      row[0] === mark[0] && mark.equals(row.subarray(0, mark.length)) ? row.subarray(mark.length) : row;
    return (
      name !== undefined &&
      bytes.subarray(0, reach).includes(start) &&
      syntax.cells(bytes).join('\n').trimEnd() === headers.join('\n').trimEnd()
    );
  };
  const isData = ({ bytes, line }: TextRecord): boolean =>
    line >= firstDataLine &&
    (separator === '' || !(syntax.isComment(bytes) || syntax.isBlank(bytes) || isHeader(bytes)));
  let held: TextRecord[] = [];
  for await (const records of readRecords(session, path, syntax.split, from)) {
    held = held.concat(records.filter(isData));
    yield held.splice(0, held.length - footerRows);
  }
}

/** Returns a test that says what is wrong with a row, in words that follow "has", and how to mend it. */
export function flawFinder(
  layout: CsvLayout,
): (bytes: Buffer) => [problem: string, remedy: Wording] | undefined {
  const { separator, headers, hasTrailingSeparator } = layout;
  const syntax = new CsvSyntax(layout);
  const width = headers.length + Number(hasTrailingSeparator ?? false);
  return (bytes) => {
    const { ends, fault } = syntax.scan(bytes);
    if (!fault && ends.length === width && !(hasTrailingSeparator && syntax.cells(bytes).at(-1)))
      return undefined;
    const mayEscape =
      layout.escape === undefined && ['"', separator].some((mark) => bytes.includes(`\\${mark}`));
    const escaping = mayEscape
      ? worded`If a backslash escapes the next character, say so with ${setting('escape', '\\')}. `
      : '';
    if (fault) return [fault, worded`${escaping}Inside a quoted cell, write a quote twice.`];
    const remedy =
      ends.length >= width
        ? `Put quotes around a cell that holds ${shown(separator)}.`
        : worded`Fill in the row, or if it is a footer skip it with ${setting('footerRows', '1')}.`;
    const others = hasTrailingSeparator ? ', and the other rows end in one more separator' : '';
    return [
      `${ends.length} cells, but the header has ${headers.length}${others}`,
      worded`${escaping}${remedy}`,
    ];
  };
}

function needsRewriting(layout: CsvLayout): boolean {
  return !new CsvSyntax(layout).isStandard || layout.hasTrailingSeparator === true;
}

/** Returns a function that spells a sound row as `REWRITTEN` says. */
function rewriter(session: Session, layout: CsvLayout): (record: TextRecord) => Buffer {
  const syntax = new CsvSyntax(layout);
  const { lineBytes } = session.limits;
  const cell = (value: string | null): string =>
    value !== null && /^$|[",\r\n\ufeff]/.test(value) ? `"${value.replaceAll('"', '""')}"` : (value ?? '');
  return ({ bytes, line }) => {
    const values = layout.separator === '' ? [bytes.toString()] : syntax.values(bytes, layout.isSpaced);
    const row = Buffer.from(values.slice(0, layout.headers.length).map(cell).join());
    if (row.length > lineBytes) throw recordTooLong(line, lineBytes);
    return row;
  };
}

/** Copies the data rows alone, in RFC 4180 with one kind of line end, or names the first row that is wrong. */
async function tidyCopy(
  session: Session,
  path: string,
  layout: CsvLayout,
  footerRows: number,
): Promise<{ path: string; hasLineEndsInCells: boolean }> {
  const flawOf = flawFinder(layout);
  const rewrite = needsRewriting(layout) ? rewriter(session, layout) : undefined;
  let hasLineEndsInCells = false;
  const tidied = (record: TextRecord): Buffer => {
    const { bytes, line } = record;
    if (!isUtf8(bytes)) throw notUtf8('The text at', record, path);
    const [flaw, remedy] = flawOf(bytes) ?? [];
    if (flaw) {
      const problem = `has ${flaw}: ${shown(bytes.toString('utf8', 0, 500))}`;
      throw new FaultInFile({ lead: 'The row at', at: { line }, problem, remedy });
    }
    const row = rewrite?.(record) ?? bytes;
    hasLineEndsInCells ||= row.includes(LF);
    return row;
  };
  async function* lines(): AsyncGenerator<Buffer> {
    for await (const rows of dataRows(session, path, layout, footerRows))
      yield Buffer.concat(rows.flatMap((row) => [tidied(row), LINE_END]));
  }
  return { path: await session.newFile(lines()), hasLineEndsInCells };
}

/** Gives the source the check that opening it left out. That also finds whether its rows are all short. */
function checkedLater(session: Session, file: LocalFile, dialect: Dialect, source: Source): Source {
  let [checking, hasShortRows]: [Promise<void> | undefined, boolean] = [undefined, false];
  const check = async (): Promise<void> => {
    const cells = dialect.headers.map((_, index) => `c${index}`);
    const { longest } = await session.row<{ longest: number | null }>(
      `SELECT max(strlen(concat(${cells.join(', ')})))::DOUBLE AS longest FROM ${readCsv(session.limits, [file.path], dialect, false)}`,
    );
    // At worst, each cell is quoted and holds only quotes.
    const mostBytes = 2 * (longest ?? 0) + 4 * cells.length;
    hasShortRows = mostBytes < SHORT_ROW_BYTES && !(await endsInLongLine(file, SHORT_ROW_BYTES));
  };
  return {
    ...source,
    check: () => (checking ??= check()),
    read: (paths) =>
      query(session, paths, {
        ...dialect,
        hasShortRows: hasShortRows && paths.every((path) => path === file.path),
      }),
  };
}

export async function openCsvAs(
  session: Session,
  file: LocalFile,
  layout: CsvLayout,
  footerRows = 0,
  defersCheck = false,
): Promise<Source> {
  const isDeferred = defersCheck && file.size > MIB;
  const [isLines, isRewritten] = [layout.separator === '', needsRewriting(layout)];
  const original: Dialect = {
    ...layout,
    keepsBlankRows: isLines,
    hasHeaderRow: layout.isHeaderFirst,
    hasQuotePairs: isRewritten || isDeferred || (await hasQuotePairs(file.path)),
  };
  const sourceOf = (path: string, dialect: Dialect): Source => ({
    format: isLines ? 'typed' : 'csv',
    // Files that are read by the same SQL can share a query.
    layout: JSON.stringify([dialect.headers, query(session, [], dialect)]),
    path,
    size: file.size,
    columns: layout.headers.map((header) => ({ header, type: isLines ? scalar('VARCHAR') : undefined })),
    isCommaSeparated: layout.separator === ',',
    notes: layout.notes,
    read: (paths) => query(session, paths, dialect),
    text: textLayout(dialect),
    records: () => dataRows(session, file.path, layout),
    async locate(row) {
      const record = await nthRecord(dataRows(session, file.path, layout), row);
      return record ? { line: record.line } : { row };
    },
  });
  const repair = async (): Promise<Source> => {
    const { path, hasLineEndsInCells } = await tidyCopy(session, file.path, layout, footerRows);
    return sourceOf(path, {
      ...original,
      ...(isRewritten && REWRITTEN),
      hasHeaderRow: false,
      isTidy: true,
      hasLineEndsInCells,
    });
  };

  if (isRewritten || footerRows || (!layout.isHeaderFirst && layout.firstDataLine > 1)) return repair();
  if (await endsInLongLine(file, session.limits.lineBytes)) return repair();
  if (await startsWithLineEndInCell(session, file, layout)) return repair();
  if (isDeferred) return checkedLater(session, file, original, { ...sourceOf(file.path, original), repair });
  try {
    if (original.hasQuotePairs)
      await session.run(`SELECT count(*) FROM ${readCsv(session.limits, [file.path], original, false)}`);
    return { ...sourceOf(file.path, original), repair };
  } catch (error) {
    if (hasCode(error, 'query_failed')) return repair();
    throw error;
  }
}
