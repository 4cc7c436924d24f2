import { closeSync, constants, openSync, readFileSync, readSync, statSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { setImmediate } from 'node:timers/promises';
import { MIB } from './limits.ts';

/** Up to this many bytes are read or written by calls that block. */
export const BRIEF_BYTES = 64 * 1024;
const briefBuffer = Buffer.allocUnsafe(BRIEF_BYTES);

/**
 * Makes a few short calls that block, since a trip to the thread pool costs several times as much as each.
 * Other work gets its turn first, so that a long row of these holds up no timer or request.
 */
export async function briefly<T>(calls: () => T): Promise<T> {
  await setImmediate();
  return calls();
}

/** Opens a file for blocking reads. A named pipe would otherwise stop the process until it had a writer. */
export function withOpenFile<T>(path: string, read: (file: number) => T): T {
  const file = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    return read(file);
  } finally {
    closeSync(file);
  }
}

/** Reads up to `length` bytes at `position`. */
export async function readRange(path: string, position: number, length: number): Promise<Buffer> {
  if (length <= BRIEF_BYTES) {
    // The copy has the size of what was there, which for a small file is far less than was asked for.
    const read = (file: number): Buffer =>
      Buffer.from(briefBuffer.subarray(0, readSync(file, briefBuffer, 0, length, position)));
    return briefly(() => withOpenFile(path, read));
  }
  const file = await open(path);
  try {
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, position);
    return buffer.subarray(0, bytesRead);
  } finally {
    await file.close();
  }
}

/** Walks a file, reading one chunk ahead into reused buffers: a chunk is valid until the next is asked for. */
export async function* chunksOf(path: string): AsyncGenerator<Buffer> {
  const whole = await briefly(() =>
    statSync(path).size <= BRIEF_BYTES ? withOpenFile(path, (file) => readFileSync(file)) : undefined,
  );
  if (whole) return yield* whole.length > 0 ? [whole] : [];
  const file = await open(path);
  try {
    const size = Math.min(2 * MIB, (await file.stat()).size + 1);
    const read = async (buffer: Buffer): Promise<Buffer> =>
      buffer.subarray(0, (await file.read(buffer, 0, size)).bytesRead);
    let [current, spare] = [Buffer.allocUnsafe(size), Buffer.allocUnsafe(size)];
    for (let chunk = await read(current); chunk.length > 0; [current, spare] = [spare, current]) {
      const next = read(spare);
      try {
        yield chunk;
      } finally {
        chunk = await next;
      }
    }
  } finally {
    await file.close();
  }
}
