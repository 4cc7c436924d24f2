// Turns rows from a program into a file that the one load path can read.
import { fewArrow, fewObjects, type FewRows } from '../../formats/few-rows.ts';
import { createHash } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import type { Table as ArrowTable } from 'apache-arrow';
import { SiltError } from '../../base/errors.ts';
import type { Limits } from '../../base/limits.ts';
import { assertFileSize } from '../../formats/decode.ts';
import { jsonLines } from '../../formats/output/json-lines.ts';

/** These are a file's bytes in any landing format. With no `extension`, the content decides. */
export interface FileContent {
  content: Uint8Array | AsyncIterable<Uint8Array>;
  extension?: string;
}

export type Rows = Iterable<object> | AsyncIterable<object> | ArrowTable | FileContent;

/** Knows an Arrow table by its shape, since the caller's copy of apache-arrow may not be ours. */
function isArrow(rows: Rows): rows is ArrowTable {
  return typeof rows === 'object' && rows !== null && 'batches' in rows && 'schema' in rows;
}

export function fewRowsOf(rows: Rows): FewRows | undefined {
  if (Array.isArray(rows)) return fewObjects(rows);
  return isArrow(rows) ? fewArrow(rows) : undefined;
}

async function contentOf(rows: Rows): Promise<FileContent> {
  if (typeof rows !== 'object' || rows === null)
    throw new SiltError('invalid_argument', 'Give an array of objects, an Arrow table, or { content }.');
  if (isArrow(rows))
    return { content: (await import('apache-arrow')).tableToIPC(rows, 'stream'), extension: '.arrow' };
  if (Symbol.iterator in rows || Symbol.asyncIterator in rows)
    return { content: jsonLines(rows), extension: '.jsonl' };
  if ('content' in rows) return rows;
  throw new SiltError('invalid_argument', 'Put a single row in an array.');
}

/** Writes the rows to `path`, and returns their extension and hash. */
export async function spool(
  rows: Rows,
  path: string,
  limits: Limits,
): Promise<{ extension: string; sha256: string }> {
  const { content, extension = '' } = await contentOf(rows);
  const hash = createHash('sha256');
  async function* chunks(): AsyncGenerator<Uint8Array> {
    let size = 0;
    for await (const chunk of content instanceof Uint8Array ? [content] : content) {
      assertFileSize((size += chunk.length), limits);
      hash.update(chunk);
      yield chunk;
    }
  }
  await writeFile(path, chunks());
  return { extension, sha256: hash.digest('hex') };
}
