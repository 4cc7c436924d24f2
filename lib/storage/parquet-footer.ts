// Changes a Parquet footer by splicing its bytes. It is never written anew, so nothing in it can be lost in translation.
import { deserializeTCompactProtocol, readVarInt, readZigZagBigInt } from 'hyparquet/src/thrift.js';
import { present, sum } from '../base/collections.ts';

/** Thrift's compact headers for a field that follows the last one, by its type, and for a long list of structs. */
const [NEXT_I32, NEXT_I64, NEXT_LIST, NEXT_STRUCT, MANY_STRUCTS] = [0x15, 0x16, 0x19, 0x1c, 0xfc];
/** The header of an i64 that is a struct's field 2, with no field 1 before it. */
const SECOND_I64 = 0x26;
/** The long header of ColumnMetaData's `bloom_filter_offset`, field 14, which may follow any field. */
const BLOOM_FILTER_OFFSET = [0x06, 2 * 14];
/** The footer's length and `PAR1`. */
const END_BYTES = 8;

/** The footer's fields are not in their usual order. */
export class OddFooter extends Error {}

function varInt(value: number): number[] {
  return value < 128 ? [value] : [(value % 128) + 128, ...varInt(Math.floor(value / 128))];
}

class ThriftReader {
  readonly view: DataView;
  offset = 0;
  readonly #bytes: Buffer;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  expect(header: number): void {
    if (this.#bytes[this.offset++] !== header)
      throw new OddFooter('The Parquet footer is laid out in an unusual way.');
  }

  /** The bytes of each struct in the next field, which is a list of them. */
  structs(): Buffer[] {
    this.expect(NEXT_LIST);
    const count = this.view.getUint8(this.offset++) >> 4;
    return Array.from({ length: count === 15 ? readVarInt(this) : count }, () => {
      const start = this.offset;
      deserializeTCompactProtocol(this);
      return this.#bytes.subarray(start, this.offset);
    });
  }
}

function listOf(structs: readonly Buffer[]): Buffer {
  const { length } = structs;
  const header = length < 15 ? [(length << 4) + 0x0c] : [MANY_STRUCTS, ...varInt(length)];
  return Buffer.concat([Buffer.from([NEXT_LIST, ...header]), ...structs]);
}

/** How many bytes at the end of `tail` are its footer and what follows that. */
export function footerBytes(tail: Buffer): number {
  return tail.readUInt32LE(tail.length - END_BYTES) + END_BYTES;
}

/** FileMetaData starts with four required fields: version, schema, num_rows and row_groups. */
function spliced(tail: Buffer, rows: number, change: (groups: Buffer[]) => Buffer[]): Buffer {
  const old = tail.subarray(-footerBytes(tail), -END_BYTES);
  const reader = new ThriftReader(old);
  reader.expect(NEXT_I32);
  readVarInt(reader);
  reader.structs();
  reader.expect(NEXT_I64);
  const head = old.subarray(0, reader.offset);
  readZigZagBigInt(reader);
  const groups = listOf(change(reader.structs()));
  const footer = Buffer.concat([head, Buffer.from(varInt(2 * rows)), groups, old.subarray(reader.offset)]);
  const end = Buffer.from('....PAR1');
  end.writeUInt32LE(footer.length);
  return Buffer.concat([footer, end]);
}

/** A footer, to the end of its file, that names only the `kept` row groups. `tail` ends with the file's own. */
export function footerOfGroups(tail: Buffer, kept: readonly { index: number; rows: number }[]): Buffer {
  return spliced(tail, sum(kept.map(({ rows }) => rows)), (groups) =>
    kept.map(({ index }) => present(groups[index])),
  );
}

/** Where a bloom filter is in its file. */
export interface FilterPlace {
  offset: number;
  length: number;
}

/** ColumnChunk has its file_offset and then its ColumnMetaData. The filter's place goes before the byte that ends that. */
function chunkWithFilter(chunk: Buffer, { offset, length }: FilterPlace): Buffer {
  const reader = new ThriftReader(chunk);
  reader.expect(SECOND_I64);
  readZigZagBigInt(reader);
  reader.expect(NEXT_STRUCT);
  deserializeTCompactProtocol(reader);
  const fields = [...BLOOM_FILTER_OFFSET, ...varInt(2 * offset), NEXT_I32, ...varInt(2 * length)];
  return Buffer.concat([
    chunk.subarray(0, reader.offset - 1),
    Buffer.from(fields),
    chunk.subarray(reader.offset - 1),
  ]);
}

/** A footer, to the end of its file, that also names these filters, given by row group and column chunk. */
export function footerWithFilters(
  tail: Buffer,
  rows: number,
  places: readonly (readonly (FilterPlace | undefined)[])[],
): Buffer {
  return spliced(tail, rows, (groups) =>
    groups.map((group, index) => {
      const reader = new ThriftReader(group);
      const chunks = reader.structs().map((chunk, column) => {
        const place = places[index]?.[column];
        return place ? chunkWithFilter(chunk, place) : chunk;
      });
      return Buffer.concat([listOf(chunks), group.subarray(reader.offset)]);
    }),
  );
}
