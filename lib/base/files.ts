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

/** Walks a file through one reused buffer: a chunk is valid until the next is asked for. */
export async function* chunksOf(path: string): AsyncGenerator<Buffer> {
  const file = await open(path);
  try {
    const buffer = Buffer.allocUnsafe(Math.min(MIB, (await file.stat()).size + 1));
    let { bytesRead } = await file.read(buffer, 0, buffer.length);
    while (bytesRead > 0) {
      yield buffer.subarray(0, bytesRead);
      ({ bytesRead } = await file.read(buffer, 0, buffer.length));
    }
  } finally {
    await file.close();
  }
}
