// Reads Iceberg's Avro files by their specification. Like the rest of the checker, it shares no code with lib/.
import { inflateRawSync } from 'node:zlib';
import avro from 'avsc';

const MAGIC_BYTES = 4;
const SYNC_BYTES = 16;
const HEADER = avro.Type.forSchema({ type: 'map', values: 'string' });
const COUNT = avro.Type.forSchema('long');
const BLOCK = avro.Type.forSchema('bytes');

/** Compiling a schema takes longer than reading a file. */
const types = new Map<string, avro.Type>();

/** A file's schema, and its blocks without their compression. */
export function avroBlocks(bytes: Buffer): { schema: string; blocks: { count: number; data: Buffer }[] } {
  const { value: header, offset } = HEADER.decode(bytes, MAGIC_BYTES);
  const blocks = [];
  for (let position = offset + SYNC_BYTES; position < bytes.length;) {
    const count = COUNT.decode(bytes, position);
    const block = BLOCK.decode(bytes, count.offset);
    const data: Buffer = header['avro.codec'] === 'deflate' ? inflateRawSync(block.value) : block.value;
    blocks.push({ count: count.value as number, data });
    position = block.offset + SYNC_BYTES;
  }
  return { schema: header['avro.schema'], blocks };
}

export function avroRecords<T>(bytes: Buffer): T[] {
  const { schema, blocks } = avroBlocks(bytes);
  const type = types.get(schema) ?? avro.Type.forSchema(JSON.parse(schema), { wrapUnions: 'never' });
  types.set(schema, type);
  return blocks.flatMap(({ count, data }) => {
    let position = 0;
    return Array.from({ length: count }, () => {
      const { value, offset } = type.decode(data, position);
      position = offset;
      return value as T;
    });
  });
}
