import { open } from 'node:fs/promises';
import { MIB } from './limits.ts';

/** Reads up to `length` bytes at `position`. */
export async function readRange(path: string, position: number, length: number): Promise<Buffer> {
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
