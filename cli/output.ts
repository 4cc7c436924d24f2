// Writes a command's rows to stdout or to a file, in the format that was asked for.
import { createWriteStream } from 'node:fs';
import { extname } from 'node:path';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { hasErrno, SiltError } from '../lib/base/errors.ts';
import type { ResultFormat } from '../lib/formats/output/result-file.ts';
import type { FormattedResult } from '../lib/lake/results.ts';
import { printable } from './terminal.ts';

export const FORMATS = ['table', 'json', 'jsonl', 'csv', 'arrow', 'parquet'] as const;

/** Columns are sized page by page, so that a long result need not be held. */
const PAGE_ROWS = 1000;

export interface OutputOptions {
  format?: (typeof FORMATS)[number];
  out?: string;
}

export function formatOf({ format, out }: OutputOptions): (typeof FORMATS)[number] {
  return format ?? FORMATS.find((name) => extname(out ?? '').toLowerCase() === `.${name}`) ?? 'table';
}

export async function textTable(
  names: string[],
  rows: (string | null)[][],
  isNumeric: boolean[],
): Promise<string> {
  const { markdownTable } = await import('markdown-table');
  const cells = [names, ...rows].map((row) => row.map((cell) => printable(cell ?? 'NULL')));
  // The library that measures the width of text beyond ASCII is slow to load, so it is loaded only if needed.
  const stringLength = cells.flat().some((cell) => /[^ -~]/.test(cell))
    ? (await import('string-width')).default
    : undefined;
  return `${markdownTable(cells, { align: isNumeric.map((right) => (right ? 'r' : '')), stringLength })}\n`;
}

async function* tablePages(result: FormattedResult): AsyncGenerator<string> {
  const isNumeric = result.columns.map(({ type }) =>
    /^(byte|short|integer|long|float|double|decimal)/.test(type),
  );
  let names: string[] | undefined;
  let page: (string | null)[][] = [];
  for await (const line of createInterface({ input: Readable.from(result.read()) })) {
    if (page.length === PAGE_ROWS) {
      yield `${await textTable(names ?? [], page, isNumeric)}\n`;
      page = [];
    }
    if (names) page.push(JSON.parse(line));
    else names = JSON.parse(line);
  }
  yield await textTable(names ?? [], page, isNumeric);
}

export async function write(
  chunks: AsyncIterable<Uint8Array | string> | string[],
  { out }: OutputOptions,
): Promise<void> {
  try {
    await (out === undefined
      ? pipeline(chunks, process.stdout, { end: false })
      : pipeline(chunks, createWriteStream(out)));
  } catch (error) {
    // The reader, such as `head`, has seen enough.
    if (!hasErrno(error, 'EPIPE')) throw error;
  }
}

export async function printResult(
  produce: (format: ResultFormat) => Promise<FormattedResult>,
  options: OutputOptions,
): Promise<FormattedResult> {
  const format = formatOf(options);
  if ((format === 'arrow' || format === 'parquet') && options.out === undefined && process.stdout.isTTY) {
    throw new SiltError('invalid_argument', `${format} is not text. Add --out FILE, or send it down a pipe.`);
  }
  const result = await produce(format === 'table' ? 'cells' : format);
  await write(format === 'table' ? tablePages(result) : result.read(), options);
  return result;
}
