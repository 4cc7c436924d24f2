// The library's own frame reader looks for a block's checksum before the block, and so garbles what polars writes.
import lz4 from 'lz4js';

const MAGIC = 0x184d2204;
const HAS_BLOCK_CHECKSUMS = 0x10;
const HAS_CONTENT_SIZE = 0x08;
const IS_STORED = 0x80000000;
/** No block grows by more than this factor. */
const MAX_RATIO = 255;

export function decodeLz4Frame(bytes: Uint8Array): Uint8Array {
  const frame = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  if (frame.readUInt32LE(0) !== MAGIC) throw new Error('a buffer is not an LZ4 frame');
  const flags = frame.readUInt8(4);
  const maxBlockBytes = 256 * 4 ** ((frame.readUInt8(5) >> 4) & 7);
  const blocks: { start: number; length: number; isStored: boolean }[] = [];
  let bound = 0;
  for (let at = flags & HAS_CONTENT_SIZE ? 15 : 7; frame.readUInt32LE(at) !== 0;) {
    const header = frame.readUInt32LE(at);
    const length = header % IS_STORED;
    blocks.push({ start: at + 4, length, isStored: header >= IS_STORED });
    bound += Math.min(maxBlockBytes, length * MAX_RATIO);
    at += 4 + length + (flags & HAS_BLOCK_CHECKSUMS ? 4 : 0);
  }
  // A block may refer to those before it, so all go into one buffer.
  const content = new Uint8Array(bound);
  let size = 0;
  for (const { start, length, isStored } of blocks) {
    if (isStored) size += frame.copy(content, size, start, start + length);
    else size = lz4.decompressBlock(frame, content, start, length, size);
  }
  if (size > bound) throw new Error('an LZ4 block is damaged');
  return content.subarray(0, size);
}
