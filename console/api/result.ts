// Rows stay the lines of JSON that they came as, and are parsed only when they are shown.
import type { ResultColumn } from '../../lib/formats/output/result.ts';
import type { ReadVersion } from '../../lib/catalog/read-versions.ts';

const ROWS_START = '],"rows":[';
const MAX_CHARACTERS = 200_000_000;

export type Versions = Record<string, ReadVersion>;

/** Some of an answer's rows. */
export interface Page {
  columns: ResultColumn[];
  lines: string[];
  /** What a query read. Other statements have none, and cannot be made to give the same rows again. */
  versions?: Versions;
}

export interface Result extends Page {
  /** More rows exist than were taken. */
  isCut: boolean;
}

/** A value as text, with every digit. */
export type Cell = string | null;

const exact = JSON as JSON & { rawJSON(text: string): object };

function keepDigits(_key: string, value: unknown, context?: { source: string }): unknown {
  return typeof value === 'number' && context ? exact.rawJSON(context.source) : value;
}

export function cellsOf({ columns, lines }: Page, index: number): Cell[] {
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

/** An answer's rows as they arrive, in at least one page. To leave early is to hang up on the rest. */
export async function* readPages(response: Response): AsyncGenerator<Page> {
  const reader = (response.body ?? new ReadableStream()).pipeThrough(new TextDecoderStream()).getReader();
  let head: Omit<Page, 'lines'> | undefined;
  let rest = '';
  try {
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const lines = chunk.value.split('\n');
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? '';
      const [first] = lines;
      if (first === undefined) continue;
      if (!head) {
        const end = first.indexOf(ROWS_START);
        head = JSON.parse(`${first.slice(0, end)}]}`) as Omit<Page, 'lines'>;
        lines[0] = first.slice(end + ROWS_START.length);
      }
      const isLast = lines.at(-1) === ']}';
      if (isLast) lines.pop();
      yield { ...head, lines: lines.map((line) => (line.startsWith(',') ? line.slice(1) : line)) };
      if (isLast) return;
    }
  } finally {
    await reader.cancel();
  }
  throw new Error('The answer broke off before its last row. Try again.');
}

/** Takes up to `maxRows` of an answer. */
export async function readResult(response: Response, maxRows: number): Promise<Result> {
  const result: Result = { columns: [], lines: [], isCut: false };
  let characters = 0;
  for await (const { lines, ...head } of readPages(response)) {
    Object.assign(result, head);
    for (const line of lines) {
      if (result.lines.length === maxRows || characters > MAX_CHARACTERS) return { ...result, isCut: true };
      characters += line.length;
      result.lines.push(line);
    }
  }
  return result;
}
