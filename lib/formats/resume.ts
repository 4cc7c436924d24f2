// Reads a file from the middle, where the rows before that place are loaded already.
import { createReadStream } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { chunksOf, readRange } from '../base/files.ts';
import type { Session } from '../engine/session.ts';
import { withoutBadLines, withoutBadRows } from './bad-records.ts';
import { readCsvLayout } from './csv-layout.ts';
import { openCsvAs, type RowsLayout } from './csv.ts';
import { transcode } from './decode.ts';
import { openJson } from './json.ts';
import { binaryFormat, formatByName, inspect, isJsonText, openSource, unpack } from './open.ts';
import { CR, LF } from './records.ts';
import { readAs, type Source, type SourceOptions } from './source.ts';

/** The start of a row, in the three measures that the formats go by. */
export interface ResumePoint {
  /** How many rows lie before it, bad ones included. */
  rows: number;
  /** In the file's text as UTF-8. */
  offset: number;
  line: number;
}

function occurrences(bytes: Buffer, sought: number | string): number {
  let count = 0;
  for (let at = bytes.indexOf(sought); at >= 0; at = bytes.indexOf(sought, at + 1)) count++;
  return count;
}

/** The number of the line that holds the byte at `offset`. */
export async function lineAt(path: string, offset: number): Promise<number> {
  let [line, left, endsInCr] = [1, offset, false];
  for await (const chunk of chunksOf(path)) {
    const bytes = chunk.subarray(0, left);
    const pairs = occurrences(bytes, '\r\n') + Number(endsInCr && bytes[0] === LF);
    line += occurrences(bytes, LF) + occurrences(bytes, CR) - pairs;
    endsInCr = bytes.at(-1) === CR;
    if ((left -= bytes.length) === 0) break;
  }
  return line;
}

/** Copies the JSON from the point on. Blank lines stand for the rest, so that each record keeps its line number. */
async function jsonFrom(session: Session, path: string, { offset, line }: ResumePoint): Promise<string> {
  const start = Math.max(0, offset - 1024);
  const before = (await readRange(path, start, offset - start)).toString().trimEnd();
  const head = (await readRange(path, 0, 1024)).toString().trimStart();
  const isInArray = head.startsWith('[') && !before.endsWith(']');
  async function* chunks(): AsyncGenerator<Buffer | string> {
    if (isInArray) yield '[';
    yield Buffer.alloc(line - 1, LF);
    yield* createReadStream(path, { start: offset });
  }
  const copy = session.newPath();
  await writeFile(copy, chunks());
  return copy;
}

/** The source without its first rows, which are read all the same. */
export function rowsAfter(source: Source, rows: number): Source {
  const { repair } = source;
  return {
    ...readAs(source, (paths) => `FROM (${source.read(paths)}) OFFSET ${rows}`),
    layout: `${source.path} after ${rows}`,
    locate: (row) => source.locate(row + rows),
    lines: source.lines && `FROM (${source.lines}) OFFSET ${rows}`,
    records: undefined,
    repair: repair && (async () => rowsAfter(await repair(), rows)),
  };
}

/** The kind of text that a file holds, if its name or first bytes say which. `binary` where it is no text. */
export function textFormat(name: string, head: Buffer): 'csv' | 'tsv' | 'json' | 'binary' | undefined {
  const named = formatByName(name);
  const format = named === 'byContent' ? binaryFormat(head) : named;
  return format === 'parquet' || format === 'arrow' || format === 'xlsx' ? 'binary' : format;
}

/** As `openSource`, with only the rows from `point` on. How the file is laid out is still read from its start. */
export async function openRest(
  session: Session,
  path: string,
  name: string,
  options: SourceOptions,
  point: ResumePoint,
): ReturnType<typeof openSource> {
  const { encoding, onBadRecord, footerRows = 0 } = options;
  const unpacked = options.unpacked ?? (await unpack(session, path));
  let file = await inspect(unpacked?.path ?? path);
  const format = textFormat(name, file.head);
  if (format === 'binary') {
    const { source } = await openSource(session, file.path, name, options);
    return { source: rowsAfter(source, point.rows), unpacked };
  }
  if (encoding !== 'utf-8') file = await inspect(await transcode(session, file.path, encoding));
  if (isJsonText(format, file.head)) {
    let rest = await jsonFrom(session, file.path, point);
    if (onBadRecord) rest = await withoutBadLines(session, { path: rest, head: file.head }, onBadRecord);
    // Walking the records is what shows that an array has been closed.
    const source = openJson(session, await inspect(rest));
    return { source: (await source.repair?.()) ?? source, unpacked };
  }
  const whole = await readCsvLayout(session, file, format === 'tsv' ? '\t' : ',', options);
  const layout = { ...whole, firstDataLine: point.line, isHeaderFirst: false };
  const placed: RowsLayout = { ...layout, firstDataOffset: point.offset };
  const source = onBadRecord
    ? await openCsvAs(
        session,
        await inspect(await withoutBadRows(session, file.path, placed, footerRows, onBadRecord)),
        layout,
        footerRows,
      )
    : await openCsvAs(session, file, placed, footerRows);
  return { source, unpacked };
}
