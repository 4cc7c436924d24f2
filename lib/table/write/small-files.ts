// A derived table is kept in many files, so that a change to a few of its rows rewrites a small share of it.
import { MIB } from '../../base/limits.ts';
import type { Definition } from '../../protocol/features.ts';
import { DERIVATION } from '../../protocol/properties/properties.ts';

const FILES = 64;
const [LEAST_BYTES, MOST_BYTES] = [2 * MIB, 128 * MIB];

export function wantsSmallFiles({ metadata: { configuration } }: Definition): boolean {
  return DERIVATION in configuration && !('delta.targetFileSize' in configuration);
}

/** The size of the files of such a table. It is a power of two, so that it seldom changes as the table grows. */
export function smallFileBytes(tableBytes: number): number {
  return smallFileBytesNear(tableBytes / FILES);
}

/** The same, from the size that its files have. */
export function smallFileBytesNear(fileBytes: number): number {
  return Math.min(MOST_BYTES, Math.max(LEAST_BYTES, 2 ** Math.floor(Math.log2(fileBytes))));
}
