// Iceberg's primitive types, and how a partition value or a bound of each is stored.
import { type DataType, decimalOf } from '../../../protocol/schema/schema.ts';

/** A value as Avro holds it. Text and decimals are bytes. */
export type Value = boolean | number | bigint | Buffer;

export interface Primitive {
  /** Iceberg's name for it. */
  name: string;
  /** Its Avro schema. */
  avro: string | { type: string; size?: number; [attribute: string]: unknown };
  /** SQL that turns a value of the Delta type into the text that `parse` takes. */
  toText(value: string): string;
  parse(text: string): Value;
  /** The spec's binary form of a single value. */
  toBytes(value: Value): Buffer;
}

function littleEndian(length: number, write: (bytes: Buffer) => void): Buffer {
  const bytes = Buffer.alloc(length);
  write(bytes);
  return bytes;
}

const INT: Primitive = {
  name: 'int',
  avro: 'int',
  toText: (value) => `(${value})::VARCHAR`,
  parse: Number,
  toBytes: (value) => littleEndian(4, (bytes) => bytes.writeInt32LE(value as number)),
};

const LONG: Primitive = {
  ...INT,
  name: 'long',
  avro: 'long',
  parse: BigInt,
  toBytes: (value) => littleEndian(8, (bytes) => bytes.writeBigInt64LE(value as bigint)),
};

const DOUBLE: Primitive = {
  name: 'double',
  avro: 'double',
  toText: (value) => `(${value})::DOUBLE::VARCHAR`,
  parse: (text) => Number(text.replace('inf', 'Infinity')),
  toBytes: (value) => littleEndian(8, (bytes) => bytes.writeDoubleLE(value as number)),
};

const BINARY: Primitive = {
  name: 'binary',
  avro: 'bytes',
  toText: (value) => `hex(${value})`,
  parse: (text) => Buffer.from(text, 'hex'),
  toBytes: (value) => value as Buffer,
};

function timestamp(name: string, isInstant: boolean): Primitive {
  return {
    ...LONG,
    name,
    avro: { type: 'long', logicalType: 'timestamp-micros', 'adjust-to-utc': isInstant },
    toText: (value) => `epoch_us(${value})::VARCHAR`,
  };
}

/** Drops the leading bytes of a two's complement that only repeat its sign. */
function shortest(bytes: Buffer): Buffer {
  let start = 0;
  while (start < bytes.length - 1 && bytes.readInt8(start) === bytes.readInt8(start + 1) >> 7) start++;
  return bytes.subarray(start);
}

function decimal(precision: number, scale: number): Primitive {
  const size = Math.ceil(((10n ** BigInt(precision) - 1n).toString(2).length + 1) / 8);
  return {
    name: `decimal(${precision}, ${scale})`,
    avro: { type: 'fixed', size, logicalType: 'decimal', precision, scale },
    toText: (value) => `replace((${value})::VARCHAR, '.', '')`,
    parse(text) {
      const hex = BigInt.asUintN(size * 8, BigInt(text)).toString(16);
      return Buffer.from(hex.padStart(size * 2, '0'), 'hex');
    },
    toBytes: (value) => shortest(value as Buffer),
  };
}

const PRIMITIVES = new Map<DataType, Primitive>([
  [
    'boolean',
    {
      ...INT,
      name: 'boolean',
      avro: 'boolean',
      parse: (text) => text === 'true',
      toBytes: (value) => Buffer.of(Number(value)),
    },
  ],
  ['byte', INT],
  ['short', INT],
  ['integer', INT],
  ['long', LONG],
  [
    'float',
    {
      ...DOUBLE,
      name: 'float',
      avro: 'float',
      toBytes: (value) => littleEndian(4, (bytes) => bytes.writeFloatLE(value as number)),
    },
  ],
  ['double', DOUBLE],
  [
    'date',
    {
      ...INT,
      name: 'date',
      avro: { type: 'int', logicalType: 'date' },
      toText: (value) => `(${value} - DATE '1970-01-01')::VARCHAR`,
    },
  ],
  ['timestamp', timestamp('timestamptz', true)],
  ['timestamp_ntz', timestamp('timestamp', false)],
  ['string', { ...BINARY, name: 'string', avro: 'string', toText: (value) => `hex(encode(${value}))` }],
  ['binary', BINARY],
]);

/** Undefined where version 2 of Iceberg has no such type. */
export function primitiveOf(type: DataType): Primitive | undefined {
  const digits = decimalOf(type);
  return digits ? decimal(digits.precision, digits.scale) : PRIMITIVES.get(type);
}

/** Orders two values of a type as Iceberg does, which puts -0 before 0. Neither may be NaN. */
export function compareValues({ name }: Primitive, a: Value, b: Value): number {
  if (Buffer.isBuffer(a) && Buffer.isBuffer(b))
    return (name.startsWith('decimal') ? a.readInt8() - b.readInt8() : 0) || Buffer.compare(a, b);
  return Number(a > b) - Number(a < b) || Number(Object.is(b, -0)) - Number(Object.is(a, -0));
}

/** Whether Iceberg's readers take values that were stored as the type `from` for the type `to`. Both are its names. */
export function promotes(from: string, to: string): boolean {
  // The spec also has float to double, and a wider decimal. Trino then fails on a filter.
  return from === to || (from === 'int' && to === 'long');
}

/** The same for two of Delta's types. */
export function readsAs(from: DataType, to: DataType): boolean {
  const [old, next] = [primitiveOf(from), primitiveOf(to)];
  return !!old && !!next && promotes(old.name, next.name);
}
