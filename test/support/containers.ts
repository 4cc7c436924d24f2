// Writes zip archives and Avro containers for tests.
import { crc32, deflateRawSync } from 'node:zlib';
import avro from 'avsc';
import { zipSync } from 'fflate';

export function zipOf(members: Record<string, string | Uint8Array>, level: 0 | 6 = 6) {
  const entries = Object.entries(members).map(([name, content]) => [name, Buffer.from(content)] as const);
  return Buffer.from(zipSync(Object.fromEntries(entries), { level }));
}

const SYNC = Buffer.from('0123456789abcdef');

/** An Avro int or long. */
export function zigzag(value: number | bigint) {
  const bytes = [];
  let rest = (BigInt(value) << 1n) ^ (BigInt(value) >> 63n);
  for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return Buffer.from([...bytes, Number(rest)]);
}

/** Avro's bytes or string. */
export const sized = (content: string | Uint8Array) =>
  Buffer.concat([zigzag(Buffer.from(content).length), Buffer.from(content)]);

function packed(bytes: Buffer, codec: string) {
  if (codec === 'deflate') return deflateRawSync(bytes);
  if (codec === 'snappy') {
    const checksum = Buffer.alloc(4);
    checksum.writeUInt32BE(crc32(bytes));
    // One literal, which holds up to 60 bytes.
    return Buffer.concat([Buffer.of(bytes.length, (bytes.length - 1) << 2), bytes, checksum]);
  }
  if (codec !== 'zstandard') return bytes;
  // A frame with one block that is stored as it is.
  const header = Buffer.from('28b52ffd0058000000', 'hex');
  header.writeUIntLE((bytes.length << 3) | 1, 6, 3);
  return Buffer.concat([header, bytes]);
}

export function avroBlock(records: number, bytes: Buffer, codec = 'null') {
  return Buffer.concat([zigzag(records), sized(packed(bytes, codec)), SYNC]);
}

export function avroHeader(schema: unknown, codec = 'null') {
  const metadata = ['avro.schema', JSON.stringify(schema), 'avro.codec', codec].map(sized);
  return Buffer.concat([Buffer.from('Obj\x01'), zigzag(2), ...metadata, zigzag(0), SYNC]);
}

export const avroRecord = (fields: Record<string, unknown>, name = 'Row') => ({
  type: 'record',
  name,
  fields: Object.entries(fields).map(([field, type]) => ({ name: field, type })),
});

/** A file with a block for each record. */
export function avroOf(fields: Record<string, unknown>, records: object[], codec = 'null') {
  const schema = avroRecord(fields);
  const type = avro.Type.forSchema(schema as avro.Schema);
  const blocks = records.map((record) => avroBlock(1, type.toBuffer(record), codec));
  return Buffer.concat([avroHeader(schema, codec), ...blocks]);
}
