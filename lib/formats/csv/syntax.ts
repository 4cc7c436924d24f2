// Splits delimited text into rows and cells. By default that is RFC 4180 as DuckDB reads it, where one space may
// stand before an opening quote, and spaces after a closing one.
import { CR, LF, type Splitter } from '../text/records.ts';

const SPACE = 32;
/** Hive's separator. */
export const CTRL_A = '\x01';
/** What MySQL, PostgreSQL and Hive mean by a backslash and a letter. */
const CONTROLS: Record<string, string> = { 0: '\0', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };

/** The characters that give text its structure. An empty one is not used. */
export interface Marks {
  /** With none, each line is one cell. */
  separator: string;
  /** Unset, it is `"`. */
  quote?: string;
  escape?: string;
  /** A line that starts with it is no row. */
  comment?: string;
}

export interface CsvRow {
  /** The offset at which each cell ends. */
  ends: number[];
  fault?: string;
}

function standsAt(mark: Buffer, bytes: Buffer, at: number): boolean {
  return (
    mark.length > 0 &&
    bytes[at] === mark[0] &&
    (mark.length === 1 || mark.equals(bytes.subarray(at, at + mark.length)))
  );
}

/** The first offset from `start` on that holds a line end, or the first byte of the separator or the escape. */
function skipPlain(bytes: Buffer, start: number, separator: number, escape: number): number {
  let at = start;
  for (; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === separator || byte === LF || byte === CR || byte === escape) break;
  }
  return at;
}

export class CsvSyntax {
  /** DuckDB reads such text as it is. Any other must be rewritten for it. */
  readonly isStandard: boolean;
  readonly #marks: Required<Marks>;
  readonly #separator: Buffer;
  readonly #quote: Buffer;
  readonly #escape: Buffer;
  readonly #comment: Buffer;
  readonly #hasNullMark: boolean;
  readonly #escapedInQuotes: RegExp;
  readonly #escaped: RegExp;

  constructor({ separator, quote = '"', escape: stated = '', comment = '' }: Marks) {
    // A quote that escapes itself is RFC 4180's doubling, which is always understood.
    const escape = stated === quote ? '' : stated;
    this.#marks = { separator, quote, escape, comment };
    this.#separator = Buffer.from(separator);
    this.#quote = Buffer.from(quote);
    this.#escape = Buffer.from(escape);
    this.#comment = Buffer.from(comment);
    this.#hasNullMark = escape === '\\' || separator === CTRL_A;
    this.isStandard = /^[\t!-~]$/.test(separator) && quote === '"' && !escape && !comment;
    const pattern = (mark: string): string => (mark ? `\\u{${mark.codePointAt(0)?.toString(16)}}` : '[]');
    this.#escaped = new RegExp(`${pattern(escape)}(.)`, 'gsu');
    this.#escapedInQuotes = new RegExp(`${this.#escaped.source}|${pattern(quote)}{2}`, 'gsu');
  }

  /** Scans one row, and stops at its line end or at the end of `bytes`. */
  scan(bytes: Buffer, start = 0): CsvRow {
    const [separator, quote, escape] = [this.#separator, this.#quote, this.#escape];
    const row: CsvRow = { ends: [] };
    const skipsSpaces = separator[0] !== SPACE;
    const endsCell = (at: number): boolean =>
      at >= bytes.length || bytes[at] === LF || bytes[at] === CR || standsAt(separator, bytes, at);
    for (let at = start; ; at += separator.length) {
      if (skipsSpaces && bytes[at] === SPACE && standsAt(quote, bytes, at + 1)) at++;
      if (standsAt(quote, bytes, at)) {
        at = this.#afterQuoted(bytes, at);
        if (at < 0) return { ends: [...row.ends, bytes.length], fault: 'a quote that is never closed' };
        if (skipsSpaces) while (bytes[at] === SPACE) at++;
        if (!endsCell(at)) row.fault = 'text after a closing quote';
      }
      at = skipPlain(bytes, at, separator[0] ?? LF, escape[0] ?? LF);
      while (!endsCell(at)) at = standsAt(escape, bytes, at) ? this.#afterEscaped(bytes, at) : at + 1;
      row.ends.push(at);
      if (!standsAt(separator, bytes, at)) return row;
    }
  }

  readonly split: Splitter = (bytes, start, isLast) => {
    let end = start;
    if (!this.isComment(bytes, start)) end = this.scan(bytes, start).ends.at(-1) ?? start;
    else while (end < bytes.length && bytes[end] !== LF && bytes[end] !== CR) end++;
    if (!isLast && end + 1 >= bytes.length) return undefined;
    return { end, next: end + (bytes[end] === CR && bytes[end + 1] === LF ? 2 : 1) };
  };

  /** Whether any line end in `bytes` could be part of a cell. */
  mayHideLineEnds(bytes: Buffer): boolean {
    return [this.#quote, this.#escape].some((mark) => mark.length > 0 && bytes.includes(mark));
  }

  isComment(bytes: Buffer, start = 0): boolean {
    return standsAt(this.#comment, bytes, start);
  }

  /** What a row's cells hold. A bare empty cell is null. With `isSpaced`, a space after a separator is part of it. */
  values(bytes: Buffer, isSpaced = false): (string | null)[] {
    const { quote } = this.#marks;
    let start = 0;
    return this.scan(bytes).ends.map((end, index) => {
      if (isSpaced && index > 0 && bytes[start] === SPACE) start++;
      const isQuoted = standsAt(this.#quote, bytes, start + Number(bytes[start] === SPACE && start < end));
      const text = bytes.toString('utf8', start, end);
      start = end + this.#separator.length;
      if (text === '' || (text === '\\N' && this.#hasNullMark)) return null;
      if (!isQuoted) return this.#marks.escape ? this.#unescaped(text, this.#escaped) : text;
      const [open, close] = [text.indexOf(quote), text.lastIndexOf(quote)];
      if (close === open || text.slice(close + quote.length).trim() !== '') return text;
      return this.#unescaped(text.slice(open + quote.length, close), this.#escapedInQuotes);
    });
  }

  /** A row's cells as trimmed text. */
  cells(bytes: Buffer): string[] {
    const text = this.isStandard ? bytes.toString() : undefined;
    // One split takes a fraction of the time of decoding each cell.
    const isPlain = text !== undefined && !/["\r\n]/.test(text);
    const values = isPlain ? text.split(this.#marks.separator) : this.values(bytes);
    return values.map((value) => value?.trim() ?? '');
  }

  isBlank(bytes: Buffer): boolean {
    const mayBeBlank = (byte: number): boolean =>
      byte <= SPACE ||
      this.#separator.includes(byte) ||
      this.#quote.includes(byte) ||
      (this.#hasNullMark && '\\N'.includes(String.fromCharCode(byte)));
    return bytes.every(mayBeBlank) && this.cells(bytes).every((cell) => cell === '');
  }

  /** Whether a space follows each separator. */
  isSpaced(bytes: Buffer): boolean {
    if (this.#separator[0] === SPACE || !bytes.includes(SPACE)) return false;
    const separators = this.scan(bytes).ends.slice(0, -1);
    return separators.length > 0 && separators.every((at) => bytes[at + this.#separator.length] === SPACE);
  }

  #afterEscaped(bytes: Buffer, at: number): number {
    const next = at + this.#escape.length;
    return Math.min(bytes.length, next + (bytes[next] === CR && bytes[next + 1] === LF ? 2 : 1));
  }

  /** The offset after the quote that closes the one at `start`, or -1. */
  #afterQuoted(bytes: Buffer, start: number): number {
    const quote = this.#quote;
    for (let at = start + quote.length; at < bytes.length;) {
      if (standsAt(this.#escape, bytes, at)) at = this.#afterEscaped(bytes, at);
      else if (!standsAt(quote, bytes, at)) at++;
      else if (standsAt(quote, bytes, at + quote.length)) at += 2 * quote.length;
      else return at + quote.length;
    }
    return -1;
  }

  /** An escape before any other character stays, since some writers leave that of `C:\data` alone. */
  #unescaped(text: string, pattern: RegExp): string {
    const { separator, quote, escape, comment } = this.#marks;
    const hasControls = escape === '\\' && (separator === '\t' || separator === CTRL_A);
    return text.replace(pattern, (whole, next?: string) => {
      if (next === undefined) return quote;
      if ([separator, quote, escape, comment, '"', "'", '\n', '\r'].includes(next)) return next;
      return (hasControls ? CONTROLS[next] : undefined) ?? whole;
    });
  }
}
