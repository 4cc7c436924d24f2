import { createHash } from 'node:crypto';
import { chunksOf } from './files.ts';

export function sha256(content: string | Uint8Array): string {
  return createHash('sha256').update(content).digest('hex');
}

/** Of the whole file, or of its first `length` bytes. */
export async function sha256OfFile(path: string, length = Number.POSITIVE_INFINITY): Promise<string> {
  const hash = createHash('sha256');
  let left = length;
  for await (const chunk of chunksOf(path)) {
    hash.update(left < chunk.length ? chunk.subarray(0, left) : chunk);
    if ((left -= chunk.length) <= 0) break;
  }
  return hash.digest('hex');
}
