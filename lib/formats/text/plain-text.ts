// Most text files are written by programs, which spell each value in one way. A regular expression proves that of a
// whole file, and DuckDB's typed readers, which would round or guess at anything else, are then exact.
import { chunksOf } from '../../base/files.ts';
import { MIB } from '../../base/limits.ts';
import { allFields, type DataType, isInteger, isStruct, isTemporal } from '../../protocol/schema.ts';
import { OFFSET } from '../convert/text-dates.ts';

/** Past this the expression takes longer to compile than it saves. */
const MAX_VALUES = 300;
export const LONGEST_RECORD = MIB;
/** V8 makes strings of this size far more cheaply than larger ones. */
const SLICE_BYTES = 64 * 1024;

// Each pattern matches a text in one way only, or a row that fails would take exponential time.
const DATE = '[1-9]\\d{3}-\\d\\d-\\d\\d';
const TIMESTAMP = `${DATE}(?:[T ]\\d\\d:\\d\\d(?::\\d\\d(?:\\.\\d{1,6}(?:(?<=\\d{6})0+)?)?)?${OFFSET}?)?`;
const NUMBER = '(?:0|[1-9]\\d*)(?:\\.\\d+)?(?:[eE][-+]?\\d\\d?)?';
/** A double holds any 15 digits. Fractions with more are tried one by one. */
const DOUBLES = { short: `(?!-0[^.])-?(?![\\d.]{16})${NUMBER}`, long: `(?!-0[^.])-?(?!\\d{16})${NUMBER}` };
const LONG_NUMBERS = /[\d.]{16,}(?:[eE][-+]?\d+)?/g;

/** A file is `start`, records, and `end`. Patterns match bytes, as Latin-1. */
export interface RecordGrammar {
  start: string;
  record(double: string): string;
  end: string;
}

function spelled(text: string): string {
  return Buffer.from(text).toString('hex').replace(/../g, '\\x$&');
}

function scalar(type: DataType, double: string): string | undefined {
  // DuckDB refuses one that is too large, but in JSON would round one that is just too small.
  if (isInteger(type)) return '(?:[1-9]\\d*|0|-[1-9]\\d{0,17})';
  const patterns = { double, boolean: '(?:true|false)', date: DATE, timestamp: TIMESTAMP };
  return Object.entries(patterns).find(([name]) => name === type)?.[1];
}

export function hasPlainSpelling(type: DataType): boolean {
  return scalar(type, '') !== undefined;
}

/** `types` is undefined where a cell is read as text. Blank rows and repeated headers are not plain. */
export function csvGrammar(
  { separator, headers, hasHeaderRow }: { separator: string; headers: string[]; hasHeaderRow: boolean },
  types: readonly (DataType | undefined)[],
): RecordGrammar | undefined {
  if (!',;|\t'.includes(separator) || headers.length > MAX_VALUES) return undefined;
  const between = spelled(separator);
  const text = `(?:"[^"]*(?:""[^"]*)*"|[^"\\r\\n${between}]*)`;
  const row = (cells: string[]): string => `${cells.join(between)}\\r?\\n`;
  const first = spelled(headers[0] ?? '');
  const isData = `(?![ \\t\\f\\r"${between}]*\\n)${first && `(?!"?${first}"?${between})`}`;
  return {
    start: `(?:\\xef\\xbb\\xbf|(?!\\xef\\xbb\\xbf))${hasHeaderRow ? row(headers.map(() => text)) : ''}`,
    record: (double) =>
      isData +
      row(
        types.map((type) => {
          const value = type && scalar(type, double);
          return value ? `(?:${value}|"${value}"|)` : text;
        }),
      ),
    // With one column, DuckDB would take an empty line for a row.
    end: headers.length > 1 ? '[\\r\\n]*' : '\\n?',
  };
}

type Member = { name: string; type: DataType };

function isPlainInJson(type: DataType): boolean {
  if (typeof type === 'string') return type === 'string' || type === 'void' || hasPlainSpelling(type);
  if (type.type === 'array') return isPlainInJson(type.elementType);
  return isStruct(type) && type.fields.every((field) => isPlainInJson(field.type));
}

function jsonObject(members: readonly Member[], double: string): string {
  const entries = members.map(
    ({ name, type }) => `${spelled(JSON.stringify(name))}\\s*:\\s*${jsonValue(type, double)}`,
  );
  return `\\{\\s*(?:(?:${entries.join('|')})(?:[\\s,]+|(?=\\})))*\\}`;
}

function jsonValue(type: DataType, double: string): string {
  if (type === 'void') return 'null';
  let value: string;
  if (type === 'string') value = '"[^"\\\\]*(?:\\\\.[^"\\\\]*)*"';
  else if (isStruct(type)) value = jsonObject(type.fields, double);
  else if (typeof type !== 'string' && type.type === 'array')
    value = `\\[\\s*(?:${jsonValue(type.elementType, double)}(?:[\\s,]+|(?=\\])))*\\]`;
  else value = isTemporal(type) ? `"${scalar(type, double)}"` : `${scalar(type, double)}`;
  return `(?:${value}|null)`;
}

/** Keys come in any order. Commas, brackets and repeated keys are for DuckDB to judge. */
export function jsonGrammar(members: readonly Member[]): RecordGrammar | undefined {
  const values = members.length + members.flatMap(({ type }) => allFields(type)).length;
  if (values === 0 || values > MAX_VALUES || !members.every(({ type }) => isPlainInJson(type)))
    return undefined;
  return { start: '', record: (double) => `[\\s,[]*${jsonObject(members, double)}`, end: '[\\s\\]]*' };
}

function keepsDigits(number: string): boolean {
  const digits = (text: string): string => text.replace(/[eE].*|\./g, '').replace(/^0+|0+$/g, '');
  const printed = String(Number(number));
  return printed === number || !number.includes('.') || digits(printed) === digits(number);
}

/** Returns a test of a file, or of its first chunk alone. */
export function checkerOf(
  grammar: RecordGrammar,
): (path: string, extent: 'start' | 'all') => Promise<boolean> {
  const [start, end] = [new RegExp(grammar.start, 'y'), new RegExp(`^${grammar.end}$`)];
  const records = (double: string): RegExp => new RegExp(`(?:${grammar.record(double)})+`, 'y');
  const [short, long] = [records(DOUBLES.short), records(DOUBLES.long)];
  const skip = (pattern: RegExp, text: string, from: number): number => {
    let at = from;
    for (pattern.lastIndex = at; pattern.test(text);) at = pattern.lastIndex;
    return at;
  };
  /** What follows the plain records at the start of `text`. */
  const restOf = (text: string, isFirst: boolean): string | undefined => {
    start.lastIndex = 0;
    if (isFirst && !start.test(text)) return undefined;
    const from = skip(short, text, start.lastIndex);
    const to = from < text.length - 1 ? skip(long, text, from) : from;
    return (text.slice(from, to).match(LONG_NUMBERS) ?? []).every(keepsDigits) ? text.slice(to) : undefined;
  };
  return async (path, extent) => {
    let rest: string | undefined;
    for await (const chunk of chunksOf(path)) {
      if (rest !== undefined && extent === 'start') return rest.length < SLICE_BYTES;
      for (let at = 0; at < chunk.length; at += SLICE_BYTES) {
        rest = restOf((rest ?? '') + chunk.toString('latin1', at, at + SLICE_BYTES), rest === undefined);
        if (rest === undefined || rest.length >= LONGEST_RECORD) return false;
      }
    }
    return end.test(restOf(`${rest}\n`, false) ?? '!');
  };
}
