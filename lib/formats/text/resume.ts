// Reads a file from the middle, where the rows before that place are loaded already.
import { createReadStream } from 'node:fs';
import { chunksOf, readRange } from '../../base/files.ts';
import type { Session } from '../../engine/session.ts';
import { CR, LF } from './records.ts';
import { readAs, type ResumePoint, type Source } from '../source.ts';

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
export async function jsonFrom(
  session: Session,
  path: string,
  { offset, line }: ResumePoint,
): Promise<string> {
  const start = Math.max(0, offset - 1024);
  const before = (await readRange(path, start, offset - start)).toString().trimEnd();
  const head = (await readRange(path, 0, 1024)).toString().trimStart();
  const isInArray = head.startsWith('[') && !before.endsWith(']');
  async function* chunks(): AsyncGenerator<Buffer | string> {
    if (isInArray) yield '[';
    yield Buffer.alloc(line - 1, LF);
    yield* createReadStream(path, { start: offset });
  }
  return session.newFile(chunks());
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
