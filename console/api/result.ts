// Rows stay the lines of JSON that they came as, and are parsed only when they are shown.
import type { ResultColumn } from '../../lib/formats/result.ts';

const ROWS_START = '],"rows":[';
const MAX_CHARACTERS = 200_000_000;

export interface Result {
  columns: ResultColumn[];
  lines: string[];
  /** More rows exist than were taken. */
  isCut: boolean;
}

/** A value as text, with every digit. */
export type Cell = string | null;

const exact = JSON as JSON & { rawJSON(text: string): object };

function keepDigits(_key: string, value: unknown, context?: { source: string }): unknown {
  return typeof value === 'number' && context ? exact.rawJSON(context.source) : value;
}

export function cellsOf({ columns, lines }: Result, index: number): Cell[] {
  const row = JSON.parse(lines[index] ?? '{}', keepDigits) as Record<string, unknown>;
  return columns.map(({ name }) => {
    const value = row[name] ?? null;
    return value === null || typeof value === 'string' ? value : JSON.stringify(value);
  });
}

export function isNumeric({ type }: ResultColumn): boolean {
  return /^(byte|short|integer|long|float|double|decimal\(.*)$/.test(type);
}

export function isTime({ type }: ResultColumn): boolean {
  return /^(date|timestamp(_ntz)?)$/.test(type);
}

/** A time with no zone is shown as it is written, whatever the browser's own zone. */
export function timeOf(cell: string): Date {
  return new Date(/T[\d:.]+$/.test(cell) ? `${cell}Z` : cell);
}

/** Takes up to `maxRows` of an answer as it arrives, and hangs up on the rest. */
export async function readResult(response: Response, maxRows: number): Promise<Result> {
  const reader = (response.body ?? new ReadableStream()).pipeThrough(new TextDecoderStream()).getReader();
  const result: Result = { columns: [], lines: [], isCut: false };
  let [rest, characters] = ['', 0];
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = chunk.value.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? '';
    for (let line of lines) {
      if (result.columns.length === 0) {
        const end = line.indexOf(ROWS_START);
        result.columns = (JSON.parse(`${line.slice(0, end)}]}`) as Result).columns;
        line = line.slice(end + ROWS_START.length);
      }
      if (line === ']}') return result;
      if (result.lines.length === maxRows || characters > MAX_CHARACTERS) {
        await reader.cancel();
        return { ...result, isCut: true };
      }
      characters += line.length;
      result.lines.push(line.startsWith(',') ? line.slice(1) : line);
    }
  }
  throw new Error('The answer broke off before its last row. Try again.');
}
