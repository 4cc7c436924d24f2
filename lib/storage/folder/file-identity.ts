// Whether a file on this machine is the one that a log names.
import { readFileSync, readSync, statSync } from 'node:fs';
import { crc32 } from 'node:zlib';
import { hasErrno } from '../../base/errors.ts';
import { chunksOf, withOpenFile } from '../../base/files.ts';

/** Small files often have the same size, and cost little more to read than to open. */
export const SMALL_FILE_BYTES = 64 * 1024;

export interface Logged {
  size: number | null;
  /** Its CRC-32, as `checksumOf` gives it. */
  checksum?: string | null;
}

/** The CRC-32 of a file of about `size` bytes, in decimal. */
export async function checksumOf(path: string, size: number): Promise<string> {
  if (size <= SMALL_FILE_BYTES) return String(crc32(readFileSync(path)));
  let checksum = 0;
  for await (const chunk of chunksOf(path)) checksum = crc32(chunk, checksum);
  return String(checksum);
}

export const OTHER_BYTES = 'does not hold the bytes that were committed';

const buffer = Buffer.allocUnsafe(SMALL_FILE_BYTES);

function smallChecksum(path: string): string {
  return withOpenFile(path, (file) => String(crc32(buffer.subarray(0, readSync(file, buffer)))));
}

/** What a quick look finds wrong with a file. It blocks, since a trip to the thread pool costs several times as much. */
export function quickFault(path: string, { size, checksum }: Logged): string | undefined {
  try {
    const stored = statSync(path).size;
    if (stored !== (size ?? stored)) return `has ${stored} bytes, but the log says ${size}`;
    return checksum && stored <= SMALL_FILE_BYTES && smallChecksum(path) !== checksum
      ? OTHER_BYTES
      : undefined;
  } catch (error) {
    if (hasErrno(error, 'ENOENT', 'ENOTDIR')) return 'is missing';
    throw error;
  }
}
