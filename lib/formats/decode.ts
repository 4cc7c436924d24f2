// Decompresses and transcodes to the scratch disk. DuckDB would load half of a cut-off archive in silence.
import { closeSync, createReadStream, createWriteStream, openSync, readSync } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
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

export function assertFileSize(bytes: number, { fileBytes }: Limits): void {
  if (bytes > fileBytes)
    throw limitExceeded('The size, after decompression,', formatBytes(fileBytes), 'Split the file.');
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

export async function decompress(session: Session, path: string, compression: Compression): Promise<string> {
  const target = session.newPath();
  const unzstd = compression === 'zstd' ? await loadZstd() : undefined;
  try {
    const output = createWriteStream(target, { highWaterMark: MIB });
    if (unzstd) await pipeline(unzstd(readSynchronously(path)), withinLimit(session), output);
    else
      await pipeline(
        createReadStream(path),
        createGunzip({ chunkSize: MIB / 4 }),
        withinLimit(session),
        output,
      );
  } catch (error) {
    if (error instanceof SiltError || (error instanceof Error && 'syscall' in error)) throw error;
    throw badFile(
      `The ${compression} data is cut off or damaged (${messageOf(error)}). Send the file again.`,
      error,
    );
  }
  return target;
}

export async function transcode(session: Session, path: string, encoding: string): Promise<string> {
  const target = session.newPath();
  const decoder = new TextDecoder(encoding, { fatal: true });
  const decode = (chunk?: Buffer): string => {
    try {
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      throw notInEncoding('The text', encoding, 'utf-8');
    }
  };
  async function* decoded(): AsyncGenerator<Uint8Array> {
    for await (const chunk of createReadStream(path, { highWaterMark: MIB }))
      yield Buffer.from(decode(chunk as Buffer));
    yield Buffer.from(decode());
  }
  await pipeline(decoded(), withinLimit(session), createWriteStream(target));
  return target;
}
