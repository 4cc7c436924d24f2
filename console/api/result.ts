// Rows stay the lines of JSON that they came as, and are parsed only when they are shown.
import { type Page, readPages } from '../../client/pages.ts';
import type { ResultColumn } from '../../lib/formats/output/result.ts';
import type { ReadVersion } from '../../lib/catalog/read-versions.ts';

const MAX_CHARACTERS = 200_000_000;

export type Versions = Record<string, ReadVersion>;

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
