// Decompresses and transcodes to the scratch disk. DuckDB would load half of a cut-off archive in silence.
import { createHash, type Hash } from 'node:crypto';
import { closeSync, createReadStream, createWriteStream, openSync, readSync } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { createGunzip, type Gunzip } from 'node:zlib';
import { SiltError } from '../base/errors.ts';
import type { GrowingFile } from '../base/growing-file.ts';
import { formatBytes, limitExceeded, type Limits, MIB } from '../base/limits.ts';
import { type Wording, worded } from '../base/wording.ts';
import type { Session } from '../engine/session.ts';
import { FaultInFile } from './fault.ts';
import { badFile, blameFile, setting } from './source.ts';
import { Utf8Check } from './text/utf8-check.ts';

export type Compression = 'gzip' | 'zstd';

/**
 * zstddec drops libzstd's error codes, so on damaged data it yields empty chunks for ever, and this count ends that.
 * Nothing else serves: Node 20 has no zstd, fzstd skips checksums, and DuckDB takes a cut-off file for a whole one.
 */
const MAX_EMPTY_STEPS = 100_000;

/** A gzip file can be made to hold itself. */
const MAX_LAYERS = 4;

/** The encodings that have a character for nearly every byte, and so refuse no text by themselves. */
const SINGLE_BYTE = /^(windows-|iso-8859-|koi8-|ibm866|macintosh|x-mac-)/;

export function compressionOf(head: Buffer): Compression | undefined {
  const magic = head.toString('hex', 0, 4);
  if (magic.startsWith('1f8b')) return 'gzip';
  return /^(28b52ffd|5.2a4d18)/.test(magic) ? 'zstd' : undefined;
}

/** Past what this process can hold, but within the limit on files. It rejects a file unless a job can split that. */
export class TooLargeToHold extends SiltError {}

export function assertFileSize(bytes: number, { fileBytes, wholeFileBytes }: Limits): void {
  const limit = bytes > fileBytes ? fileBytes : wholeFileBytes;
  if (bytes <= limit) return;
  const error = limitExceeded('The size, after decompression,', formatBytes(limit), 'Split the file.');
  throw bytes > fileBytes ? error : new TooLargeToHold(error.code, error.message);
}

function encodingRemedy(example: string): Wording {
  return worded`Save the file as UTF-8, or name its encoding with ${setting('encoding', example)}.`;
}

export function notInEncoding(encoding: string, example: string): SiltError {
  return badFile(worded`The text is not valid ${encoding}. ${encodingRemedy(example)}`);
}

/** Any bytes are valid windows-1252, so it is offered only for those that look like it. They are given as Latin-1. */
function remedyForBytes(text: string): Wording {
  if (/[^\t-\r\P{Cc}\x80-\x9f]/u.test(text.replace(/[\cA\cZ]/g, '')))
    return 'It is damaged, or is no text. Send it again.';
  if (/[\x80-\xff]{5}/.test(text))
    return 'Save the file as UTF-8. If it is in an encoding such as shift_jis, gbk or windows-1251, name that in silt.ingest.encoding.';
  return /[\xc2-\xc5][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}/.test(text)
    ? 'Other text in the file is UTF-8, which another encoding would garble. Mend this line.'
    : encodingRemedy('windows-1252');
}

/** For a record of the file at `path`. */
export function notUtf8(
  lead: string,
  { bytes, line }: { bytes: Buffer; line: number },
  path: string,
): SiltError {
  const [start = Buffer.alloc(0)] = readSynchronously(path);
  const remedy = remedyForBytes(Buffer.concat([start, Buffer.from('\n'), bytes]).toString('latin1'));
  return new FaultInFile({ lead, at: { line }, problem: 'is not valid UTF-8', remedy });
}

function* readSynchronously(path: string): Generator<Uint8Array> {
  const file = openSync(path, 'r');
  try {
    const buffer = Buffer.allocUnsafe(MIB);
    for (let size = readSync(file, buffer); size > 0; size = readSync(file, buffer))
      yield buffer.subarray(0, size);
  } finally {
    closeSync(file);
  }
}

export async function loadZstd(): Promise<(chunks: Iterable<Uint8Array>) => Generator<Uint8Array>> {
  const decoder = new (await import('zstddec/stream')).ZSTDDecoder();
  await decoder.init();
  return function* (chunks) {
    let emptySteps = 0;
    for (const chunk of decoder.decodeStreaming(chunks)) {
      emptySteps = chunk.length === 0 ? emptySteps + 1 : 0;
      if (emptySteps > MAX_EMPTY_STEPS) throw new Error('its data or checksum is wrong');
      if (chunk.length > 0) yield chunk;
    }
  };
}

function damaged(compression: Compression, error: unknown): never {
  blameFile(error, (why) => `The ${compression} data is cut off or damaged (${why}). Send the file again.`);
}

/** Writes `first` and then `input` to `gunzip`. Returns the rest of the chunk in which it stopped reading, if it did. */
async function feed(
  gunzip: Gunzip,
  first: Uint8Array,
  input: AsyncIterator<Uint8Array>,
): Promise<Uint8Array | undefined> {
  let fed = 0;
  let wake: (() => void) | undefined;
  gunzip.once('close', () => wake?.());
  for (let chunk: Uint8Array | undefined = first; chunk; chunk = (await input.next()).value) {
    if (gunzip.destroyed) return undefined;
    await new Promise<void>((resolve) => {
      wake = resolve;
      gunzip.write(chunk, () => resolve());
    });
    fed += chunk.length;
    if (gunzip.bytesWritten < fed) return chunk.subarray(gunzip.bytesWritten - fed);
  }
  gunzip.end();
  return undefined;
}

/** The content of all the members. Node's decoder ends at zero padding, so a new one takes what follows that. */
export async function* gunzipped(
  chunks: AsyncIterable<Uint8Array>,
  chunkSize = MIB / 4,
): AsyncGenerator<Uint8Array> {
  const input = chunks[Symbol.asyncIterator]();
  try {
    for (let rest: Uint8Array | undefined = new Uint8Array(); rest;) {
      const gunzip = createGunzip({ chunkSize });
      // A failure on either side ends the stream that is read here.
      const feeding: Promise<Uint8Array | undefined> = feed(gunzip, rest, input).catch(
        (error: Error) => void gunzip.destroy(error),
      );
      try {
        yield* gunzip;
      } finally {
        rest = await feeding;
      }
      while (rest?.every((byte) => byte === 0)) rest = (await input.next()).value;
      rest = rest?.subarray(rest.findIndex((byte) => byte !== 0));
    }
  } catch (error) {
    damaged('gzip', error);
  } finally {
    await input.return?.();
  }
}

/** Unpacks any further layers of gzip, as when Firehose compresses what CloudWatch has compressed already. */
export async function* unnested(
  chunks: AsyncIterable<Uint8Array>,
  layers = MAX_LAYERS - 1,
): AsyncGenerator<Uint8Array> {
  const input = chunks[Symbol.asyncIterator]();
  async function* after(start: Buffer): AsyncGenerator<Uint8Array> {
    yield start;
    yield* { [Symbol.asyncIterator]: () => input };
  }
  try {
    let start = Buffer.alloc(0);
    while (start.length < 4) {
      const next = await input.next();
      if (next.done) break;
      start = Buffer.concat([start, next.value]);
    }
    const isNested = layers > 0 && compressionOf(start) === 'gzip';
    yield* isNested ? unnested(gunzipped(after(start)), layers - 1) : after(start);
  } finally {
    await input.return?.();
  }
}

export async function* unzstd(path: string): AsyncGenerator<Uint8Array> {
  const decode = await loadZstd();
  try {
    yield* decode(readSynchronously(path));
  } catch (error) {
    damaged('zstd', error);
  }
}

export async function* decoded(
  chunks: AsyncIterable<Uint8Array>,
  encoding: string,
): AsyncGenerator<Uint8Array> {
  const decoder = new TextDecoder(encoding, { fatal: true });
  const decode = (chunk?: Uint8Array): Buffer => {
    try {
      return Buffer.from(decoder.decode(chunk, { stream: chunk !== undefined }));
    } catch {
      throw notInEncoding(encoding, 'utf-8');
    }
  };
  const utf8 = SINGLE_BYTE.test(encoding) ? new Utf8Check() : undefined;
  for await (const chunk of chunks) {
    utf8?.add(chunk);
    yield decode(chunk);
  }
  utf8?.add();
  if (utf8?.isValid && utf8.hasSureSign)
    throw badFile(
      worded`The text is in UTF-8, and would be garbled if it were read as ${encoding}. Save it as ${encoding}, or if the feed has changed, say so with ${setting('encoding', 'utf-8')}.`,
    );
  yield decode();
}

export interface Unpacked {
  path: string;
  size: number;
  sha256: string;
}

/** Writes to the scratch disk, within the limit on a file's size. */
async function spool(
  session: Session,
  chunks: AsyncIterable<Uint8Array>,
  hash?: Hash,
  growing?: GrowingFile,
): Promise<{ path: string; size: number }> {
  const file = { path: growing?.path ?? session.newPath(), size: 0 };
  const output = createWriteStream(file.path, { highWaterMark: 4 * MIB });
  async function* counted(): AsyncGenerator<Uint8Array> {
    for await (const chunk of chunks) {
      session.throwIfStopped();
      assertFileSize((file.size += chunk.length), session.limits);
      hash?.update(chunk);
      growing?.grewTo(output.bytesWritten);
      yield chunk;
    }
  }
  await pipeline(counted, output);
  return file;
}

/** How much of a file's start is looked at to tell it from others. */
export const HEAD_BYTES = 4096;

/** What a compressed file holds, whether or not that fits this machine's disk. */
export interface Decompressed {
  size: number;
  sha256: string;
  head: Buffer;
  /** By length, the hashes of its first bytes. */
  hashStarts(lengths: number[]): Promise<Map<number, string>>;
}

async function spoolContent(
  session: Session,
  chunks: AsyncIterable<Uint8Array>,
  to?: GrowingFile,
): Promise<Unpacked> {
  const hash = createHash('sha256');
  return { ...(await spool(session, unnested(chunks), hash, to)), sha256: hash.digest('hex') };
}

/** Decompresses into `to`, if that is given, for others to read meanwhile. */
export function gunzipFile(
  session: Session,
  packed: AsyncIterable<Uint8Array>,
  to?: GrowingFile,
): Promise<Unpacked> {
  return spoolContent(session, gunzipped(packed, MIB), to);
}

export function decompress(session: Session, path: string, compression: Compression): Promise<Unpacked> {
  return compression === 'zstd'
    ? spoolContent(session, unzstd(path))
    : gunzipFile(session, createReadStream(path, { highWaterMark: MIB }));
}

export async function transcode(session: Session, path: string, encoding: string): Promise<string> {
  return (await spool(session, decoded(createReadStream(path, { highWaterMark: MIB }), encoding))).path;
}
