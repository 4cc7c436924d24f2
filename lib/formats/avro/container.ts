// The header and blocks of an Avro file. avsc's own reader of them takes a file that is cut off for a whole one,
// and puts no bound on what a block unpacks to.
import { crc32, inflateRawSync } from 'node:zlib';
import avro from 'avsc';
import { snappyUncompress } from 'hyparquet';
import { hasErrno, shown } from '../../base/errors.ts';
import { readRange } from '../../base/files.ts';
import { formatBytes, limitExceeded, MIB } from '../../base/limits.ts';
import { loadZstd } from '../decode.ts';
import { badFile, type LocalFile } from '../source.ts';

const MAGIC_BYTES = 4;
const SYNC_BYTES = 16;
const MAX_HEADER_BYTES = 16 * MIB;
/** A block is held whole. Writers end one at about 64 KiB. */
const MAX_BLOCK_BYTES = 256 * MIB;

const METADATA = avro.Type.forSchema({ type: 'map', values: 'bytes' });
const LONG = avro.Type.forSchema('long');

export interface Header {
  schema: unknown;
  codec: string;
  sync: Buffer;
  size: number;
}

export interface Block {
  records: number;
  bytes: Buffer;
}

function assertBlockSize(bytes: number): void {
  if (bytes > MAX_BLOCK_BYTES)
    throw limitExceeded(
      'A block of the Avro file',
      formatBytes(MAX_BLOCK_BYTES),
      'Write it with a smaller sync interval.',
    );
}

function inflate(packed: Buffer): Buffer {
  try {
    return inflateRawSync(packed, { maxOutputLength: MAX_BLOCK_BYTES });
  } catch (error) {
    if (hasErrno(error, 'ERR_BUFFER_TOO_LARGE')) assertBlockSize(Infinity);
    throw error;
  }
}

/** Snappy starts with its unpacked size. Avro adds a checksum. */
function unsnappy(packed: Buffer): Buffer {
  const digits = packed.subarray(0, packed.findIndex((byte) => byte < 0x80) + 1);
  const size = digits.reduceRight((total, byte) => total * 128 + (byte & 0x7f), 0);
  assertBlockSize(size);
  const bytes = Buffer.alloc(size);
  snappyUncompress(packed.subarray(0, -4), bytes);
  if (crc32(bytes) !== packed.readUInt32BE(packed.length - 4)) throw new Error("a block's checksum is wrong");
  return bytes;
}

async function decoderOf(codec: string): Promise<(packed: Buffer) => Buffer> {
  if (codec === 'null') return (bytes) => bytes;
  if (codec === 'deflate') return inflate;
  if (codec === 'snappy') return unsnappy;
  if (codec !== 'zstandard')
    throw badFile(
      `The Avro codec ${shown(codec)} cannot be read. Write the file with deflate, snappy or zstandard.`,
    );
  const unzstd = await loadZstd();
  return (packed) => {
    const chunks: Buffer[] = [];
    let size = 0;
    for (const chunk of unzstd([packed])) {
      assertBlockSize((size += chunk.length));
      chunks.push(Buffer.from(chunk));
    }
    return Buffer.concat(chunks);
  };
}

export async function readHeader({ path, size, head }: LocalFile): Promise<Header> {
  if (head.toString('latin1', 0, MAGIC_BYTES) !== 'Obj\x01')
    throw badFile(
      'The file is no Avro container, which starts with its own schema. Write it as one, not as bare messages.',
    );
  for (let bytes = head; ; bytes = await readRange(path, 0, bytes.length * 4)) {
    const { value, offset } = METADATA.decode(bytes, MAGIC_BYTES);
    const metadata = value as Record<string, Buffer | undefined>;
    if (offset >= 0 && offset + SYNC_BYTES <= bytes.length)
      return {
        schema: JSON.parse(String(metadata['avro.schema'])),
        codec: String(metadata['avro.codec'] ?? 'null'),
        sync: bytes.subarray(offset, offset + SYNC_BYTES),
        size: offset + SYNC_BYTES,
      };
    if (bytes.length >= Math.min(size, MAX_HEADER_BYTES)) throw new Error('its header has no end');
  }
}

export async function* blocksOf({ path, size }: LocalFile, header: Header): AsyncGenerator<Block> {
  const decode = await decoderOf(header.codec);
  let [position, ahead]: [number, Buffer] = [header.size, Buffer.alloc(0)];
  const readAhead = async (length: number): Promise<void> => {
    if (ahead.length < Math.min(length, size - position))
      ahead = await readRange(path, position, Math.max(length, MIB));
  };
  while (position < size) {
    await readAhead(20);
    const records = LONG.decode(ahead, 0);
    const length = LONG.decode(ahead, Math.max(0, records.offset));
    const end = length.offset + (length.value as number);
    if (!(records.value >= 0 && length.value >= 0 && position + end + SYNC_BYTES <= size))
      throw new Error('a block has no end');
    assertBlockSize(length.value as number);
    await readAhead(end + SYNC_BYTES);
    if (!header.sync.equals(ahead.subarray(end, end + SYNC_BYTES)))
      throw new Error('a block ends in the wrong place');
    const packed = ahead.subarray(length.offset, end);
    [position, ahead] = [position + end + SYNC_BYTES, ahead.subarray(end + SYNC_BYTES)];
    if (records.value > 0) yield { records: records.value as number, bytes: decode(packed) };
  }
}
