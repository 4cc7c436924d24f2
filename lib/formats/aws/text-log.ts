// Reads AWS's text logs: a line for each event, with `-` for no value.
import { limitExceeded, MIB } from '../../base/limits.ts';
import { fileListLiteral, literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { splitLines } from '../text/bad-records.ts';
import type { Source, SourceOptions } from '../source.ts';
import { CR, readRecords } from '../text/records.ts';
import { copyEvents, eventsIn, type LogEvent, MalformedEvent } from './events.ts';
import { snakeCase, type TextLog } from './log-fields.ts';

const SHORT_ROW_BYTES = MIB;
const MONTHS = 'Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec'.split(' ');
const BRACKETED_TIME = /\[(\d\d)\/(\w{3})\/(\d{4}):(\d\d:\d\d:\d\d) ([-+]\d\d)(\d\d)\]/y;

/** Where the quoted field at `start` has its closing quote. */
function closingQuote(line: string, start: number, follower: RegExp | undefined): number {
  let first: number | undefined;
  for (let at = line.indexOf('"', start + 1); at >= 0; at = line.indexOf('"', at + 1)) {
    if (at + 1 < line.length && line[at + 1] !== ' ') continue;
    if (!follower) return at;
    follower.lastIndex = at + 1;
    if (follower.test(line)) return at;
    first ??= at;
  }
  if (first === undefined) throw new MalformedEvent('has a quote that is never closed');
  return first;
}

function quotedCells(line: string, { fields, followers }: TextLog): string[] {
  const cells: string[] = [];
  for (let start = 0; start < line.length;) {
    BRACKETED_TIME.lastIndex = start;
    const time = line[start] === '[' && fields[cells.length] === 'time' && BRACKETED_TIME.exec(line);
    if (time) {
      const [whole, day, month = '', year, clock, hours, minutes] = time;
      cells.push(
        `${year}-${String(MONTHS.indexOf(month) + 1).padStart(2, '0')}-${day}T${clock}${hours}:${minutes}`,
      );
      start += whole.length + 1;
    } else if (line[start] === '"') {
      const end = closingQuote(line, start, followers?.get(fields[cells.length] ?? ''));
      cells.push(line.slice(start + 1, end).replaceAll('\\"', '"'));
      start = end + 2;
    } else {
      const end = line.indexOf(' ', start);
      cells.push(line.slice(start, end < 0 ? undefined : end));
      start = end < 0 ? line.length : end + 1;
    }
  }
  return cells;
}

function csvCell(cell: string, isNumber: boolean): string {
  if (cell === '-' || (cell === '' && isNumber)) return '';
  // CloudFront logs the status 000 where the viewer left, which elsewhere would be read as a code.
  if (isNumber && cell === '000') return '0';
  return cell === '' || /[",\r]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
}

/** One walk through a file. Files that were joined end to end may each have their own header. */
class LogParser {
  /** The columns of all the rows so far. */
  readonly columns: string[] = [];
  longestLine = 0;
  readonly #log: TextLog;
  /** For each field of a line, its column. */
  #places: number[] = [];
  #isNumber: boolean[] = [];
  #names: readonly string[];

  constructor(log: TextLog, names: readonly string[]) {
    this.#log = log;
    this.#names = names;
  }

  /** A line of CSV that starts with the line's number, and so is never blank. None for a header or a comment. */
  rowOf(text: string, line: number): string | [] {
    const log = this.#log;
    this.longestLine = Math.max(this.longestLine, text.length);
    const header = log.headerIn?.(text);
    if (header) {
      [this.#names, this.#places] = [header.map(snakeCase), []];
      if (new Set(this.#names).size < header.length) throw new MalformedEvent('names a field twice');
      this.#place(header.length);
    }
    if (header || text.startsWith('#') || text.trim() === '') return [];
    const cells = log.followers ? quotedCells(text, log) : text.split(log.separator);
    const { length } = this.#names;
    if (log.leastFields ? cells.length < log.leastFields : cells.length !== length)
      throw new MalformedEvent(
        `has ${cells.length} fields, but ${log.leastFields ? `${log.title} has ${log.leastFields} or more` : `should have ${length}`}`,
      );
    if (cells.length > this.#places.length) this.#place(cells.length);
    const row = [String(line)];
    for (const [index, cell] of cells.entries())
      row[(this.#places[index] ?? 0) + 1] = csvCell(cell, this.#isNumber[index] ?? false);
    return row.join(',');
  }

  #place(count: number): void {
    const names = Array.from({ length: count }, (_, index) => this.#names[index] ?? `column_${index + 1}`);
    const known = new Set(this.columns);
    for (const name of names) if (!known.has(name)) this.columns.push(name);
    const places = new Map(this.columns.map((name, index) => [name, index]));
    this.#places = names.map((name) => places.get(name) ?? 0);
    this.#isNumber = names.map((name) => this.#log.types.has(name));
  }
}

export async function openTextLog(
  session: Session,
  path: string,
  log: TextLog,
  options: SourceOptions,
): Promise<Source> {
  const { header, knownHeaders, newColumns } = options;
  let parser = new LogParser(log, []);
  async function* read(): AsyncGenerator<LogEvent[]> {
    parser = new LogParser(log, Array.isArray(header) ? header.map(snakeCase) : log.fields);
    const own = parser;
    for await (const records of readRecords(session, path, splitLines)) {
      yield records.flatMap((record) => {
        const bytes = record.bytes.at(-1) === CR ? record.bytes.subarray(0, -1) : record.bytes;
        return eventsIn({ ...record, bytes }, (text) => own.rowOf(text, record.line));
      });
    }
  }
  const copy = await copyEvents(session, read, options);
  const all = parser.columns.length > 0 ? parser.columns : log.fields.slice(0, log.leastFields);
  if (all.length > session.limits.columns)
    throw limitExceeded('The number of fields', session.limits.columns, `Is the file ${log.title}?`);
  // AWS tells readers to pass over the fields at the end that they do not expect.
  const expected = newColumns === 'reject' ? all.findLastIndex((name) => knownHeaders.has(name)) + 1 : 0;
  const names = all.slice(0, expected || undefined);
  const cells = all.map((_, index) => `c${index}`);
  // DuckDB frees a buffer only where threads share it, so its memory is flat only if it knows that rows are short.
  const rowBytes = parser.longestLine < SHORT_ROW_BYTES / 8 ? SHORT_ROW_BYTES : 2 * session.limits.lineBytes;
  const leftOut = all.slice(names.length).join(', ');
  return {
    ...copy,
    format: 'typed',
    layout: JSON.stringify([log.title, all, rowBytes]),
    columns: names.map((name) => ({ header: name, statedType: log.types.get(name) ?? 'string' })),
    hasOptionalColumns: true,
    notes: leftOut
      ? [`The table takes no new columns, so the log's last fields were left out: ${leftOut}.`]
      : [],
    read: (paths) => `SELECT file_index AS file, ${cells.slice(0, names.length).join(', ')}
      FROM read_csv(${fileListLiteral(paths)}, auto_detect = false, hive_partitioning = false, compression = 'none',
        columns = {${['line', ...cells].map((name) => `${name}: ${literal('VARCHAR')}`).join(', ')}}, header = false,
        delim = ',', quote = '"', escape = '"', new_line = '\\n', null_padding = true, allow_quoted_nulls = false,
        max_line_size = ${rowBytes}, buffer_size = ${4 * rowBytes})`,
  };
}
