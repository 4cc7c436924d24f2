// Writes a program's values as JSON, with every digit of a bigint.
import { SiltError } from '../../base/errors.ts';

export function exactJson(value: unknown): string {
  if (typeof value === 'bigint' || typeof value === 'number') return String(value);
  if (
    typeof value === 'function' ||
    typeof value === 'symbol' ||
    (value instanceof Date && Number.isNaN(value.getTime()))
  ) {
    throw new SiltError('invalid_argument', 'A row holds a function, a symbol or an invalid Date.');
  }
  if (typeof value !== 'object' || value === null || 'toJSON' in value) {
    return JSON.stringify(
      value instanceof Uint8Array ? Buffer.from(value).toString('base64') : (value ?? null),
    );
  }
  if (value instanceof Uint8Array) return exactJson(Buffer.from(value));
  if (value instanceof Map || !(Symbol.iterator in value)) {
    const entries: [unknown, unknown][] = value instanceof Map ? [...value] : Object.entries(value);
    return `{${entries.map(([key, inner]) => `${JSON.stringify(String(key))}:${exactJson(inner)}`).join(',')}}`;
  }
  return `[${Array.from(value as Iterable<unknown>, exactJson).join(',')}]`;
}

export async function* jsonLines(rows: Iterable<object> | AsyncIterable<object>): AsyncGenerator<Uint8Array> {
  let [lines, isEmpty] = ['', true];
  for await (const row of rows) {
    isEmpty = false;
    lines += `${exactJson(row)}\n`;
    if (lines.length < 65_536) continue;
    yield Buffer.from(lines);
    lines = '';
  }
  yield Buffer.from(isEmpty ? '[]' : lines);
}
