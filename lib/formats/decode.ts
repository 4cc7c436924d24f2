// Decompresses and transcodes to the scratch disk. DuckDB would load half of a cut-off archive in silence.
import { createHash } from 'node:crypto';
import { closeSync, createReadStream, createWriteStream, openSync, readSync } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { createGunzip, type Gunzip } from 'node:zlib';
import { messageOf, SiltError } from '../base/errors.ts';
import { formatBytes, limitExceeded, type Limits, MIB } from '../base/limits.ts';
import type { Session } from '../engine/session.ts';
import { badFile, setting } from './source.ts';

export type Compression = 'gzip' | 'zstd';

/** The zstd decoder reports damage by making no more progress. */
const MAX_EMPTY_STEPS = 100_000;

export function compressionOf(head: Buffer): Compression | undefined {
  const magic = head.toString('hex', 0, 4);
  if (magic.startsWith('1f8b')) return 'gzip';
  return /^(28b52ffd|5.2a4d18)/.test(magic) ? 'zstd' : undefined;
}

/** Within the limit on files, but more than this process can hold. */
export class TooLargeToHold extends SiltError {}

export function assertFileSize(bytes: number, { fileBytes, wholeFileBytes }: Limits): void {
  const limit = bytes > fileBytes ? fileBytes : wholeFileBytes;
  if (bytes <= limit) return;
  const error = limitExceeded('The size, after decompression,', formatBytes(limit), 'Split the file.');
  throw bytes > fileBytes ? error : new TooLargeToHold(error.code, error.message);
}

export function notInEncoding(place: string, encoding: string, example = 'windows-1252'): SiltError {
  return badFile(
    `${place} is not valid ${encoding}. Save the file as UTF-8, or name its encoding with ${setting('encoding', example)}.`,
  );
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

function withinLimit(
  session: Session,
): (chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>) => AsyncGenerator<Uint8Array> {
  return async function* (chunks) {
    let size = 0;
    for await (const chunk of chunks) {
      session.throwIfStopped();
      assertFileSize((size += chunk.length), session.limits);
      yield chunk;
    }
  };
}

function damaged(compression: Compression, error: unknown): unknown {
  if (error instanceof SiltError || (error instanceof Error && 'syscall' in error)) return error;
  return badFile(
    `The ${compression} data is cut off or damaged (${messageOf(error)}). Send the file again.`,
    error,
  );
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
export async function* gunzipped(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const input = chunks[Symbol.asyncIterator]();
  try {
    for (let rest: Uint8Array | undefined = new Uint8Array(); rest;) {
      const gunzip = createGunzip({ chunkSize: MIB / 4 });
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
    throw damaged('gzip', error);
  } finally {
    await input.return?.();
  }
}

export async function* unzstd(path: string): AsyncGenerator<Uint8Array> {
  const decode = await loadZstd();
  try {
    yield* decode(readSynchronously(path));
  } catch (error) {
    throw damaged('zstd', error);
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
      throw notInEncoding('The text', encoding, 'utf-8');
    }
  };
  for await (const chunk of chunks) yield decode(chunk);
  yield decode();
}

async function spool(session: Session, chunks: AsyncIterable<Uint8Array>): Promise<string> {
  const target = session.newPath();
  await pipeline(chunks, withinLimit(session), createWriteStream(target, { highWaterMark: MIB }));
  return target;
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

export interface Unpacked {
  path: string;
  size: number;
  sha256: string;
}

export async function decompress(
  session: Session,
  path: string,
  compression: Compression,
): Promise<Unpacked> {
  const hash = createHash('sha256');
  let size = 0;
  async function* hashed(): AsyncGenerator<Uint8Array> {
    for await (const chunk of compression === 'zstd' ? unzstd(path) : gunzipped(createReadStream(path))) {
      hash.update(chunk);
      size += chunk.length;
      yield chunk;
    }
  }
  const target = await spool(session, hashed());
  return { path: target, size, sha256: hash.digest('hex') };
}

export function transcode(session: Session, path: string, encoding: string): Promise<string> {
  return spool(session, decoded(createReadStream(path, { highWaterMark: MIB }), encoding));
}
