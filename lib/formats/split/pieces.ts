// A file too large for the scratch disk, as pieces that can each be read alone.
import { appendFile, rm, writeFile } from 'node:fs/promises';
import { pMapIterable } from 'p-map';
import { groupBy, present, sum } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import { formatBytes, limitExceeded, type Limits, MIB } from '../../base/limits.ts';
import type { Session } from '../../engine/session.ts';
import type { ObjectInfo, ObjectStore } from '../../storage/object-store.ts';
import { assertNoTotalLine, type CsvLayout, readCsvLayout } from '../csv/layout.ts';
import { openCsvAs } from '../csv/csv.ts';
import { areQuotesLiteral, quotesInDoubt } from '../csv/quoting.ts';
import { mayHaveLiteralQuotes } from '../csv/sample.ts';
import { type Group, rowGroupsOf, writeRowGroups } from './cut-parquet.ts';
import { csvBoundary, jsonBoundary, type Stretch, wholeRecords } from './cut-text.ts';
import { assertFileSize, compressionOf, decoded, gunzipped, unnested, unzstd } from '../decode.ts';
import { openJsonFile } from '../json/json.ts';
import { checkName, formatOf, statedFormatOf } from '../formats.ts';
import { resumesAtByte, textFormatOf } from '../open.ts';
import { openParquetFiles } from '../parquet/parquet.ts';
import { inspect, type Source, type SourceOptions } from '../source.ts';

const RANGE_BYTES = 8 * MIB;
const MAGIC_BYTES = 8;
const HELD_STRETCHES = 3;

/** `before` counts the file's lines, or Parquet's rows, in earlier pieces. */
export type FileChunk = { before: number } & (
  | { format: 'parquet'; groups: Group[] }
  | { format: 'json'; key: string }
  | { format: 'csv'; key: string; layout: CsvLayout; isLast: boolean }
);

export interface LargeFile {
  name: string;
  store: ObjectStore;
  object: ObjectInfo;
  /** Where the pieces of a text file are kept. */
  shelf: ObjectStore;
}

function pieceBytes({ taskBytes, wholeFileBytes }: Limits): number {
  return Math.ceil(Math.min(taskBytes, wholeFileBytes / 4));
}

/** The stored bytes in order, a few ranges ahead. */
export function bytesOf(
  { store, object }: Pick<LargeFile, 'store' | 'object'>,
  rangeBytes = RANGE_BYTES,
): AsyncIterable<Buffer> {
  const starts = Array.from(
    { length: Math.ceil(object.size / rangeBytes) },
    (_, index) => index * rangeBytes,
  );
  return pMapIterable(
    starts,
    (start) => store.getRange(object.key, start, Math.min(start + rangeBytes, object.size), object.versionId),
    { concurrency: 6 },
  );
}

function assertWithinLimit(bytes: number, limits: Limits): void {
  assertFileSize(bytes, { ...limits, wholeFileBytes: limits.fileBytes });
}

function cannotSplit({ wholeFileBytes }: Limits): SiltError {
  return limitExceeded(
    'The size of a file in this format, after decompression,',
    formatBytes(wholeFileBytes),
    'Send it as Parquet, or as CSV or JSON that is plain or gzipped; or load it from your own machine with silt retry.',
  );
}

/** The file after any decompression. `magic` is its first bytes. */
export async function plainBytesOf(
  session: Session,
  file: LargeFile,
  magic: Buffer,
  rangeBytes?: number,
): Promise<AsyncIterable<Uint8Array>> {
  const compression = compressionOf(magic);
  if (compression !== 'zstd')
    return compression ? unnested(gunzipped(bytesOf(file, rangeBytes))) : bytesOf(file, rangeBytes);
  // The zstd decoder is synchronous, so its input must be a local file.
  if (file.object.size > session.limits.wholeFileBytes) throw cannotSplit(session.limits);
  return unnested(unzstd(await session.localPath(file.store, file.object)));
}

/** The file as UTF-8, in chunks of about `chunkBytes`. */
async function* textOf(
  session: Session,
  file: LargeFile,
  magic: Buffer,
  encoding: string,
  chunkBytes: number,
): AsyncGenerator<Buffer> {
  const plain = await plainBytesOf(session, file, magic, chunkBytes);
  let [held, size, total] = [[] as Uint8Array[], 0, 0];
  for await (const part of encoding === 'utf-8' ? plain : decoded(plain, encoding)) {
    session.throwIfStopped();
    assertWithinLimit((total += part.length), session.limits);
    for (let at = 0; at < part.length; at += chunkBytes) {
      size += present(held[held.push(part.subarray(at, at + chunkBytes)) - 1]).length;
      if (size < chunkBytes) continue;
      yield Buffer.concat(held);
      [held, size] = [[], 0];
    }
  }
  yield Buffer.concat(held);
}

/** The layout is found once, from the start of the file, as it would be for the whole. */
async function layoutOf(
  session: Session,
  file: LargeFile,
  text: AsyncIterable<Buffer>,
  options: SourceOptions,
): Promise<CsvLayout | 'objects' | 'array'> {
  const path = session.newPath();
  let size = 0;
  for await (const chunk of text) {
    const isEnough = (size += chunk.length) > 2 * session.limits.lineBytes;
    // Half a row would fit no reading of the file.
    await appendFile(path, isEnough ? chunk.subarray(0, chunk.lastIndexOf('\n') + 1 || undefined) : chunk);
    if (isEnough) break;
  }
  const start = await inspect(path);
  const stated = statedFormatOf(start.head, file.name, options);
  if (!resumesAtByte(formatOf(start.head, file.name, stated))) throw cannotSplit(session.limits);
  const { separator } = textFormatOf(start.head, file.name, options.format);
  if (separator === undefined && options.records !== undefined) throw cannotSplit(session.limits);
  if (separator === undefined) return start.head.toString().trimStart().startsWith('[') ? 'array' : 'objects';
  return readCsvLayout(session, start, separator, { ...options, footerRows: 0 });
}

async function cutText(
  session: Session,
  file: LargeFile,
  magic: Buffer,
  options: SourceOptions,
  keyOf: () => string,
): Promise<FileChunk[]> {
  const wanted = pieceBytes(session.limits);
  const chunkBytes = Math.min(RANGE_BYTES, wanted);
  const text = (): AsyncIterable<Buffer> => textOf(session, file, magic, options.encoding, chunkBytes);
  const layout = await layoutOf(session, file, text(), options);
  const pieces: FileChunk[] = [];
  let [path, size, before] = [session.newPath(), 0, 0];
  const shelve = async (isLast: boolean): Promise<void> => {
    const key = keyOf();
    await file.shelf.createFrom(key, path);
    await rm(path);
    const body = pieces.length === 0 ? {} : { firstDataLine: 1, isHeaderFirst: false };
    pieces.push(
      typeof layout === 'string'
        ? { format: 'json', key, before }
        : { format: 'csv', key, before, isLast, layout: { ...layout, ...body } },
    );
  };
  const boundary = typeof layout === 'string' ? jsonBoundary : csvBoundary(layout);
  // The last stretches are held back, so that any footer lies in the last piece.
  const held: Stretch[] = [];
  for await (const stretch of wholeRecords(text(), boundary, session.limits.lineBytes)) {
    held.push(stretch);
    const next = held.length > HELD_STRETCHES ? held.shift() : undefined;
    if (!next) continue;
    await appendFile(path, next.bytes);
    const lines = present(held[0]).lines;
    if ((size += next.bytes.length) < wanted || (typeof layout === 'object' && lines < layout.firstDataLine))
      continue;
    if (layout === 'array') await appendFile(path, ']');
    await shelve(false);
    // DuckDB takes the first line end that it meets for the file's own, even one inside quotes.
    const lineEnd =
      typeof layout === 'object' && layout.separator
        ? /\r?\n?$/.exec(next.bytes.subarray(-2).toString('latin1'))?.[0]
        : '';
    [path, size, before] = [session.newPath(), 0, lineEnd ? lines - 1 : lines];
    await writeFile(path, layout === 'array' ? '[' : (lineEnd ?? ''));
  }
  for (const { bytes } of held) await appendFile(path, bytes);
  await shelve(true);
  return pieces;
}

export async function cutFile(
  session: Session,
  file: LargeFile,
  options: SourceOptions,
  keyOf: () => string,
): Promise<FileChunk[]> {
  const { store, object, name } = file;
  const magic = await store.getRange(object.key, 0, Math.min(MAGIC_BYTES, object.size), object.versionId);
  const nameSays = checkName(name, options.format);
  if (compressionOf(magic) || formatOf(magic, name, options.format).splitsInto !== 'rowGroups')
    return cutText(session, file, magic, { ...options, nameSays }, keyOf);
  const groups = await rowGroupsOf(store, object);
  assertWithinLimit(sum(groups.map(({ bytes }) => bytes)), session.limits);
  let [rows, offset] = [0, 0];
  const shares = groupBy(groups, ({ bytes }) =>
    String(Math.floor(((offset += bytes) - bytes) / pieceBytes(session.limits))),
  );
  return [...shares.values()].map((kept) => {
    const before = rows;
    rows += sum(kept.map((group) => group.rows));
    return { format: 'parquet', groups: kept, before };
  });
}

export async function openPiece(
  session: Session,
  file: LargeFile,
  piece: FileChunk,
  options: SourceOptions,
): Promise<Source> {
  const { footerRows } = options;
  const path = session.newPath();
  if (piece.format === 'parquet') {
    await writeRowGroups(file.store, file.object, piece.groups, path);
    return openParquetFiles(session, [path], sum(piece.groups.map(({ bytes }) => bytes)));
  }
  if (!(await file.shelf.download(piece.key, path)))
    throw new SiltError('storage_failed', `A piece of ${file.name} is missing.`);
  const text = await inspect(path);
  if (piece.format === 'json') return openJsonFile(session, text);
  const { separator, quote, headers, firstDataLine, hasTrailingSeparator = false } = piece.layout;
  // The file was cut as its start suggested, which is wrong if later rows show its quotes to be plain text.
  if (quote === undefined && mayHaveLiteralQuotes(separator, options)) {
    const width = headers.length + Number(hasTrailingSeparator);
    if (await areQuotesLiteral(session, path, piece.layout, width, firstDataLine))
      throw quotesInDoubt(firstDataLine);
  }
  if (piece.isLast && footerRows === undefined) await assertNoTotalLine(path, text.size, piece.layout);
  return openCsvAs(session, text, piece.layout, piece.isLast ? footerRows : 0);
}
