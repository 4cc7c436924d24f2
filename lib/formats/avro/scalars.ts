// Avro's primitive and logical types: for each, DuckDB's type, and the JSON text from which DuckDB reads a value exactly.
import { isUtf8 } from 'node:buffer';
import avro from 'avsc';
import { DAY_MS } from '../../base/limits.ts';
import { MAX_PRECISION } from '../../protocol/schema/schema.ts';
import { INSTANT } from '../../values/sql-types.ts';

export interface Scalar {
  /** A `BLOB` is spelled in base64, and an `INTERVAL` as months, days and nanoseconds. */
  typeName: string;
  spell(value: never): string;
}

export interface Annotations {
  logicalType?: unknown;
  precision?: unknown;
  scale?: unknown;
  size?: unknown;
}

/** avsc's own long throws past 2^53. */
export const EXACT_LONG = avro.types.LongType['__with']({
  fromBuffer: (bytes: Buffer) => bytes.readBigInt64LE(),
  toBuffer(value: bigint) {
    const bytes = Buffer.alloc(8);
    bytes.writeBigInt64LE(value);
    return bytes;
  },
  fromJSON: BigInt,
  toJSON: Number,
  isValid: (value: unknown) => typeof value === 'bigint',
  compare: (a: bigint, b: bigint) => Number(a > b) - Number(a < b),
});

/** Strings are decoded as bytes, since avsc would put U+FFFD in place of what is not UTF-8. */
export function stringText(bytes: Buffer): string {
  const text = bytes.toString();
  if (text.includes('\ufffd') && !isUtf8(bytes)) throw new Error('a string is not valid UTF-8');
  return JSON.stringify(text);
}

function floatText(value: number): string {
  if (!Number.isFinite(value)) return `"${value}"`;
  return Object.is(value, -0) ? '-0.0' : String(value);
}

/** A time far outside the years that Delta holds is spelled as an infinity, which a load names as a misfit. */
function isoText(ms: number, spell: (iso: string) => string): string {
  const date = new Date(ms);
  const year = date.getUTCFullYear();
  if (year >= 1 && year < 200_000) return `"${spell(date.toISOString().replace(/^\+0*/, ''))}"`;
  return ms < 0 ? '"-infinity"' : '"infinity"';
}

function timestamp(typeName: string, digits: number): Scalar {
  const perSecond = 10n ** BigInt(digits);
  return {
    typeName,
    spell(value: bigint) {
      const fraction = ((value % perSecond) + perSecond) % perSecond;
      const ms = Number((value - fraction) / perSecond) * 1000;
      const end =
        String(fraction).padStart(digits, '0') +
        (typeName === INSTANT || typeName === 'TIMESTAMPTZ_NS' ? 'Z' : '');
      return isoText(ms, (iso) => iso.slice(0, -4) + end);
    },
  };
}

/** As DuckDB prints a time, since Delta has none. */
function timeOfDay(digits: number): Scalar {
  const perSecond = 10 ** digits;
  return {
    typeName: 'VARCHAR',
    spell(value: number | bigint) {
      const count = Math.abs(Number(value));
      const seconds = Math.floor(count / perSecond);
      const clock = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map((part) =>
        String(Math.floor(part)).padStart(2, '0'),
      );
      const fraction = `.${String(count % perSecond).padStart(digits, '0')}`.replace(/\.?0*$/, '');
      return `"${value < 0 ? '-' : ''}${clock.join(':')}${fraction}"`;
    },
  };
}

/** `bytes` is the unscaled value, in two's complement. */
function decimalText(bytes: Buffer, scale: number): string {
  const unscaled = BigInt.asIntN(bytes.length * 8, BigInt(`0x0${bytes.toString('hex')}`));
  if (scale <= 0 || scale > 1000) return scale === 0 ? `"${unscaled}"` : `"${unscaled}E${-scale}"`;
  const digits = String(unscaled < 0 ? -unscaled : unscaled).padStart(scale + 1, '0');
  return `"${unscaled < 0 ? '-' : ''}${digits.slice(0, -scale)}.${digits.slice(-scale)}"`;
}

/** One with more digits than Delta holds is text. */
function decimal({ precision, scale = 0 }: Annotations): Scalar | undefined {
  const [digits, places] = [Number(precision), Number(scale)];
  if (!(
    Number.isInteger(digits) &&
    Number.isInteger(places) &&
    places >= 0 &&
    places <= digits &&
    digits > 0
  ))
    return undefined;
  return {
    typeName: digits > MAX_PRECISION ? 'VARCHAR' : `DECIMAL(${digits},${places})`,
    spell: (bytes: Buffer) => decimalText(bytes, places),
  };
}

const BIG_DECIMAL = avro.Type.forSchema({
  type: 'record',
  name: 'BigDecimal',
  fields: [
    { name: 'unscaled', type: 'bytes' },
    { name: 'scale', type: 'int' },
  ],
});

const BLOB: Scalar = { typeName: 'BLOB', spell: (bytes: Buffer) => `"${bytes.toString('base64')}"` };

const PRIMITIVES = new Map<string, Scalar>([
  ['null', { typeName: 'NULL', spell: () => 'null' }],
  ['boolean', { typeName: 'BOOLEAN', spell: String }],
  ['int', { typeName: 'INTEGER', spell: String }],
  ['long', { typeName: 'BIGINT', spell: String }],
  ['float', { typeName: 'FLOAT', spell: floatText }],
  ['double', { typeName: 'DOUBLE', spell: floatText }],
  ['string', { typeName: 'VARCHAR', spell: stringText }],
  ['bytes', BLOB],
  ['fixed', BLOB],
]);

/** By the underlying type and the logical one. */
const LOGICAL = new Map<string, Scalar>([
  [
    'int date',
    { typeName: 'DATE', spell: (days: number) => isoText(days * DAY_MS, (iso) => iso.slice(0, -14)) },
  ],
  ['int time-millis', timeOfDay(3)],
  ['long time-micros', timeOfDay(6)],
  ['long timestamp-millis', timestamp(INSTANT, 3)],
  ['long timestamp-micros', timestamp(INSTANT, 6)],
  ['long timestamp-nanos', timestamp('TIMESTAMPTZ_NS', 9)],
  ['long local-timestamp-millis', timestamp('TIMESTAMP', 3)],
  ['long local-timestamp-micros', timestamp('TIMESTAMP', 6)],
  ['long local-timestamp-nanos', timestamp('TIMESTAMP_NS', 9)],
  [
    'fixed(16) uuid',
    {
      typeName: 'VARCHAR',
      spell: (bytes: Buffer) =>
        `"${bytes.toString('hex').replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-')}"`,
    },
  ],
  [
    'fixed(12) duration',
    {
      typeName: 'INTERVAL',
      spell: (bytes: Buffer) =>
        `"${bytes.readUInt32LE(0)} ${bytes.readUInt32LE(4)} ${BigInt(bytes.readUInt32LE(8)) * 1_000_000n}"`,
    },
  ],
  [
    'bytes big-decimal',
    {
      typeName: 'VARCHAR',
      spell(bytes: Buffer) {
        const { unscaled, scale } = BIG_DECIMAL.fromBuffer(bytes) as { unscaled: Buffer; scale: number };
        return decimalText(unscaled, scale);
      },
    },
  ],
]);

/** As Avro's specification asks, a logical type that is unknown or wrongly stated is read as its underlying one. */
export function scalarOf(type: string, annotations: Annotations): Scalar | undefined {
  const { logicalType, size } = annotations;
  const isDecimal = logicalType === 'decimal' && (type === 'bytes' || type === 'fixed');
  const underlying = type === 'fixed' ? `fixed(${String(size)})` : type;
  return (
    (isDecimal ? decimal(annotations) : LOGICAL.get(`${underlying} ${String(logicalType)}`)) ??
    PRIMITIVES.get(type)
  );
}
