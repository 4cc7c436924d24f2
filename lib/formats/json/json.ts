// Reads JSON records, whether they are lines, an array or objects end to end.
import { isUtf8 } from 'node:buffer';
import { present } from '../../base/collections.ts';
import { messageOf, shown } from '../../base/errors.ts';
import { readRange } from '../../base/files.ts';
import { fileListLiteral } from '../../base/quote.ts';
import { worded } from '../../base/wording.ts';
import type { Session } from '../../engine/session.ts';
import { notUtf8 } from '../decode.ts';
import { FaultInFile } from '../fault.ts';
import { nthRecord, QUOTE, readRecords, type Splitter, type TextRecord } from '../text/records.ts';
import { badFile, type LocalFile, setting, type Source } from '../source.ts';
import { halfPairFault } from './surrogates.ts';

type Framing = 'array' | 'newline_delimited' | 'unstructured';

const TAIL_BYTES = 4096;
const BACKSLASH = 92;
const [OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY] = Buffer.from('{}[]');

/** Splits into whole objects, and the stretches between them. */
export const splitObjects: Splitter = (bytes, start, isLast) => {
  if (bytes[start] !== OPEN_OBJECT) {
    const next = bytes.indexOf('{', start);
    const end = next < 0 ? bytes.length : next;
    return { end, next: end };
  }
  let [depth, isInString] = [0, false];
  for (let at = start; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === QUOTE) isInString = !isInString;
    else if (isInString) at += Number(byte === BACKSLASH);
    else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) depth++;
    else if ((byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) && --depth === 0)
      return { end: at + 1, next: at + 1 };
  }
  return isLast ? { end: bytes.length, next: bytes.length } : undefined;
};

/** The file's objects in batches. Between them may stand only space, commas and the brackets of arrays. */
export async function* objects(
  session: Session,
  path: string,
  skipsNulls = false,
): AsyncGenerator<TextRecord[]> {
  let openArrays = 0;
  for await (const records of readRecords(session, path, splitObjects)) {
    for (const { bytes, line } of records.filter((record) => record.bytes[0] !== OPEN_OBJECT)) {
      const between = skipsNulls ? bytes.toString().replace(/\bnull\b/g, '') : bytes.toString();
      for (const { 0: mark, index } of between.matchAll(/[^\s,]/g)) {
        openArrays += mark === '[' ? 1 : -1;
        if ((mark === '[' && openArrays === 1) || (mark === ']' && openArrays === 0)) continue;
        const at = { line: line + between.slice(0, index).split('\n').length - 1 };
        const problem = `has ${shown(between.slice(index).split('\n')[0] ?? '')}`;
        throw new FaultInFile({ lead: 'Each JSON record must be an object, but', at, problem });
      }
    }
    yield records.filter(({ bytes }) => bytes[0] === OPEN_OBJECT);
  }
  if (openArrays > 0)
    throw badFile('The JSON array is never closed, so the file may be cut off. Send it again.');
}

/** Why the text is not JSON, if it is not. */
export function jsonSyntaxError(text: string): string | undefined {
  try {
    // Python writes these words for numbers that JSON lacks, and DuckDB reads them.
    return void JSON.parse(text.replace(/\b(NaN|Infinity)\b/g, '1'));
  } catch (error) {
    return `is not valid JSON (${messageOf(error)})`;
  }
}

function assertSound({ bytes, line }: TextRecord, path: string): void {
  if (!isUtf8(bytes)) throw notUtf8('The record at', { bytes, line }, path);
  const syntaxError = jsonSyntaxError(bytes.toString());
  const error = syntaxError ?? halfPairFault(bytes);
  if (!error) return;
  const problem = `${error}: ${shown(bytes.toString('utf8', 0, 500))}`;
  const remedy = syntaxError
    ? undefined
    : worded`No column can hold half a character. Mend it, or have files' bad rows kept in a table of their own with ${setting('badRows', 'quarantine')}.`;
  throw new FaultInFile({ lead: 'The record at', at: { line }, problem, remedy });
}

/** Copies the objects alone, or names the first that is wrong. */
async function tidyCopy(session: Session, path: string): Promise<string> {
  async function* chunks(): AsyncGenerator<Buffer> {
    for await (const batch of objects(session, path)) {
      for (const record of batch) assertSound(record, path);
      yield Buffer.concat(batch.map(({ bytes }) => bytes));
    }
  }
  return session.newFile(chunks());
}

/** Lines can be read in parallel, so they are tried where the first one is a whole object. */
function framingOf(head: Buffer): Framing {
  const text = head.toString().trimStart();
  if (text.startsWith('[')) return 'array';
  return /^\{.*\}\r?\n/.test(text) && !/\}\s*\{"/.test(text.slice(0, text.indexOf('\n')))
    ? 'newline_delimited'
    : 'unstructured';
}

function fileOptions({ limits }: Session, paths: string[], framing: Framing): string {
  return `${fileListLiteral(paths)}, format = '${framing}', compression = 'uncompressed', hive_partitioning = false,
    maximum_object_size = ${limits.lineBytes}`;
}

export function openJson(session: Session, file: LocalFile): Source {
  const sourceOf = (path: string, framing: Framing): Source => ({
    format: 'json',
    layout: framing,
    path,
    size: file.size,
    columns: [],
    notes: [],
    read: (paths) => `
      SELECT file_index AS file, CASE WHEN starts_with(json::VARCHAR, '{') THEN json::VARCHAR ELSE error('not an object') END AS json
      FROM read_json_objects(${fileOptions(session, paths, framing)})`,
    text: { framing: framing === 'array' ? 'array' : 'lines' },
    records: () => objects(session, file.path),
    async locate(row) {
      const record = await nthRecord(objects(session, file.path), row);
      return record ? { line: record.line, record: row } : { row };
    },
  });
  return {
    ...sourceOf(file.path, framingOf(file.head)),
    repair: async () => sourceOf(await tidyCopy(session, file.path), 'unstructured'),
  };
}

/** As `openJson`, for a file that we did not write. DuckDB takes an array that is cut off after a comma for a whole one. */
export async function openJsonFile(session: Session, file: LocalFile): Promise<Source> {
  const source = openJson(session, file);
  if (framingOf(file.head) !== 'array') return source;
  const tail = await readRange(file.path, Math.max(0, file.size - TAIL_BYTES), TAIL_BYTES);
  return tail.toString().trimEnd().endsWith(']') ? source : present(source.repair)();
}
