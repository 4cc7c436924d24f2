import { createHash } from 'node:crypto';
import { chunksOf } from './files.ts';

export function sha256(content: string | Uint8Array): string {
  return createHash('sha256').update(content).digest('hex');
}

export async function sha256OfAll(chunks: AsyncIterable<Uint8Array>): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of chunks) hash.update(chunk);
  return hash.digest('hex');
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

/** Hashes several prefixes of a file in one pass, and gives each hash under its prefix's length. */
export function sha256OfStarts(path: string, lengths: readonly number[]): Promise<Map<number, string>> {
  return sha256OfChunks(chunksOf(path), lengths);
}

export async function sha256OfChunks(
  chunks: AsyncIterable<Uint8Array>,
  lengths: readonly number[],
): Promise<Map<number, string>> {
  const hashes = new Map<number, string>();
  const ends = [...new Set(lengths)].toSorted((a, b) => b - a);
  const hash = createHash('sha256');
  let position = 0;
  for await (let chunk of ends.length > 0 ? chunks : []) {
    for (let end = ends.at(-1); end !== undefined && end <= position + chunk.length; end = ends.at(-1)) {
      hashes.set(
        end,
        hash
          .update(chunk.subarray(0, end - position))
          .copy()
          .digest('hex'),
      );
      [chunk, position] = [chunk.subarray(end - position), ends.pop() ?? end];
    }
    if (ends.length === 0) break;
    hash.update(chunk);
    position += chunk.length;
  }
  return hashes;
}
