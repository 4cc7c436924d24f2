// Writes the Avro files of Iceberg's metadata, and reads those same files back. Each has one deflated block.
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import avro from 'avsc';
import { EXACT_LONG } from '../../../formats/avro/scalars.ts';

const MAGIC = Buffer.from('Obj\x01', 'latin1');
/** Readers find a block's end by its length, and only compare this. */
const SYNC = Buffer.from('siltlake-iceberg');

const HEADER = avro.Type.forSchema({ type: 'map', values: 'string' });
const COUNT = avro.Type.forSchema('long');
const BYTES = avro.Type.forSchema('bytes');
const TEXT = avro.Type.forSchema('string');

export interface AvroCodec<T> {
  write(header: Record<string, string>, records: readonly T[]): Buffer;
  read(bytes: Buffer): T[];
}

/** Longs are bigints. A file's header may spell `schema` with other names, under the key `avro.schema`. */
export function avroCodec<T>(schema: object): AvroCodec<T> {
  const type = avro.Type.forSchema(schema as avro.Schema, {
    registry: { long: EXACT_LONG },
    wrapUnions: 'never',
  });
  return {
    write(header, records) {
      const block = deflateRawSync(Buffer.concat(records.map((record) => type.toBuffer(record))));
      return Buffer.concat([
        MAGIC,
        HEADER.toBuffer({
          ...header,
          'avro.schema': header['avro.schema'] ?? JSON.stringify(schema),
          'avro.codec': 'deflate',
        }),
        SYNC,
        ...(records.length > 0 ? [COUNT.toBuffer(records.length), BYTES.toBuffer(block), SYNC] : []),
      ]);
    },
    read(bytes) {
      if (!bytes.subarray(-SYNC.length).equals(SYNC)) throw new Error('it is cut off');
      const start = HEADER.decode(bytes, MAGIC.length).offset + SYNC.length;
      if (start === bytes.length) return [];
      const count = COUNT.decode(bytes, start);
      const block = inflateRawSync(BYTES.decode(bytes, count.offset).value as Buffer);
      let position = 0;
      return Array.from({ length: count.value as number }, () => {
        const { value, offset } = type.decode(block, position);
        position = offset;
        return value as T;
      });
    },
  };
}

/** The first value of a file's header, given enough of the file's start. */
export function firstHeaderValue(start: Buffer): string {
  const key = TEXT.decode(start, COUNT.decode(start, MAGIC.length).offset);
  return TEXT.decode(start, key.offset).value as string;
}
