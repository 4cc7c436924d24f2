// Converts between PostgreSQL's text and binary forms of a value, with no loss either way.
import { shown } from '../../../lib/base/errors.ts';
import { MAX_PRECISION } from '../../../lib/protocol/schema/schema.ts';
import { notSupported, PgError } from '../errors.ts';
import { Fields, int16, int32, sized, utf8 } from '../messages.ts';
import { DATE_CODEC, INTERVAL_CODEC, TIME_CODEC, timestampCodec } from './times.ts';
import { oidOf, type PgScalar, type PgType, typeWithOid } from './types.ts';

interface Codec {
  write(text: string): Buffer;
  read(bytes: Buffer): string;
}

function fixed(
  size: number,
  write: (out: Buffer, text: string) => unknown,
  read: (bytes: Buffer) => unknown,
): Codec {
  return {
    write(text) {
      const out = Buffer.allocUnsafe(size);
      write(out, text);
      return out;
    },
    read(bytes) {
      if (bytes.length !== size) throw new RangeError('The size is wrong.');
      const value = read(bytes);
      return Object.is(value, -0) ? '-0' : String(value);
    },
  };
}

export function tooManyDigits(): PgError {
  return new PgError('22003', `A numeric can have at most ${MAX_PRECISION} digits here.`);
}

const NUMERIC_SIGNS: Record<string, number> = { NaN: 0xc000, Infinity: 0xd000, '-Infinity': 0xf000 };
const NEGATIVE = 0x4000;

/** A numeric is digits in base 10,000, after their count, the first one's exponent, the sign and the scale. */
const NUMERIC: Codec = {
  write(text) {
    const special = NUMERIC_SIGNS[text];
    if (special) return Buffer.concat([0, 0, special, 0].map(int16));
    const [, sign, whole, fraction = ''] = /^(-?)(\d+)(?:\.(\d+))?$/.exec(text) ?? [];
    if (whole === undefined) throw new RangeError('It is not a number.');
    const wholeGroups = Math.ceil(whole.length / 4);
    const padded =
      whole.padStart(4 * wholeGroups, '0') + fraction.padEnd(4 * Math.ceil(fraction.length / 4), '0');
    const all = (padded.match(/.{4}/g) ?? []).map(Number);
    const first = all.findIndex(Boolean);
    const digits = first < 0 ? [] : all.slice(first, all.findLastIndex(Boolean) + 1);
    const weight = first < 0 ? 0 : wholeGroups - 1 - first;
    return Buffer.concat([digits.length, weight, sign ? NEGATIVE : 0, fraction.length, ...digits].map(int16));
  },
  read(bytes) {
    const fields = new Fields(bytes);
    const [count, weight, sign, scale] = [
      fields.int16(),
      fields.int16(),
      fields.int16() & 0xffff,
      fields.int16(),
    ];
    const special = Object.keys(NUMERIC_SIGNS).find((name) => NUMERIC_SIGNS[name] === sign);
    if (special) return special;
    const digits = Array.from({ length: count }, () => fields.int16());
    if ((sign !== 0 && sign !== NEGATIVE) || scale < 0 || digits.some((digit) => digit < 0 || digit > 9999))
      throw new RangeError('Its sign, its scale or one of its digits is not valid.');
    // Eight bytes could otherwise stand for 160,000 digits, in each item of an array.
    if (4 * weight >= MAX_PRECISION || scale > MAX_PRECISION) throw tooManyDigits();
    const groups = (from: number, length: number): string =>
      Array.from({ length }, (_, index) => String(digits[from + index] ?? 0).padStart(4, '0')).join('');
    const whole = groups(0, weight + 1).replace(/^0+/, '') || '0';
    const fraction = groups(weight + 1, Math.ceil(scale / 4)).slice(0, scale);
    return `${sign === NEGATIVE ? '-' : ''}${whole}${fraction && `.${fraction}`}`;
  },
};

const TEXT: Codec = { write: (text) => Buffer.from(text), read: utf8 };

/** Unlike Number, this refuses a fraction. */
const whole = (text: string): number => Number(BigInt(text));

const CODECS: Record<PgScalar, Codec> = {
  bool: fixed(
    1,
    (out, text) => out.writeUInt8(Number(text === 't')),
    (bytes) => (bytes[0] ? 't' : 'f'),
  ),
  bytea: {
    write: (text) => Buffer.from(text.slice(2), 'hex'),
    read: (bytes) => `\\x${bytes.toString('hex')}`,
  },
  char: { write: (text) => Buffer.from(text || '\0'), read: (bytes) => utf8(bytes).replace('\0', '') },
  int2: fixed(
    2,
    (out, text) => out.writeInt16BE(whole(text)),
    (bytes) => bytes.readInt16BE(),
  ),
  int4: fixed(
    4,
    (out, text) => out.writeInt32BE(whole(text)),
    (bytes) => bytes.readInt32BE(),
  ),
  oid: fixed(
    4,
    (out, text) => out.writeUInt32BE(whole(text)),
    (bytes) => bytes.readUInt32BE(),
  ),
  int8: fixed(
    8,
    (out, text) => out.writeBigInt64BE(BigInt(text)),
    (bytes) => bytes.readBigInt64BE(),
  ),
  float4: fixed(
    4,
    (out, text) => out.writeFloatBE(Number(text)),
    (bytes) => bytes.readFloatBE(),
  ),
  float8: fixed(
    8,
    (out, text) => out.writeDoubleBE(Number(text)),
    (bytes) => bytes.readDoubleBE(),
  ),
  numeric: NUMERIC,
  date: DATE_CODEC,
  time: TIME_CODEC,
  timestamp: timestampCodec(''),
  timestamptz: timestampCodec('+00'),
  interval: INTERVAL_CODEC,
  uuid: fixed(
    16,
    (out, text) => out.write(text.replaceAll('-', ''), 'hex'),
    (bytes) => bytes.toString('hex').replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-'),
  ),
  // The first byte is the format's version.
  jsonb: { write: (text) => Buffer.from(`\x01${text}`), read: (bytes) => utf8(bytes.subarray(1)) },
  json: TEXT,
  text: TEXT,
  name: TEXT,
  varchar: TEXT,
  bpchar: TEXT,
};

function oneDimensionOnly(): PgError {
  return notSupported('An array can have only one dimension here. Send nested lists as JSON.');
}

/** The items of an array such as `{1,"a b",NULL}`. */
export function arrayItems(text: string): (string | null)[] {
  const inner = /^\s*\{(.*)\}\s*$/s.exec(text)?.[1];
  if (inner === undefined) throw new PgError('22P02', `${shown(text)} is not an array, such as {1,2}.`);
  const items: (string | null)[] = [];
  const pattern = /\s*(?:"([^"\\]*(?:\\.[^"\\]*)*)"\s*|([^,"{}\s][^,"{}]*))(?:,|$)/sy;
  const trimmed = inner.trim();
  while (pattern.lastIndex < trimmed.length) {
    const [found, quoted, bare = ''] = pattern.exec(trimmed) ?? [];
    if (found === undefined) throw oneDimensionOnly();
    const isNull = quoted === undefined && bare.trim().toUpperCase() === 'NULL';
    items.push(isNull ? null : (quoted ?? bare.trim()).replace(/\\(.)/gs, '$1'));
  }
  return items;
}

function arrayCodec(scalar: PgScalar): Codec {
  const codec = CODECS[scalar];
  return {
    write(text) {
      const items = arrayItems(text);
      const head = [
        Number(items.length > 0),
        Number(items.includes(null)),
        oidOf({ scalar, isArray: false }),
      ];
      const bounds = items.length > 0 ? [items.length, 1] : [];
      const values = items.map((item) => sized(item === null ? null : codec.write(item)));
      return Buffer.concat([...[...head, ...bounds].map(int32), ...values]);
    },
    read(bytes) {
      const fields = new Fields(bytes);
      const dimensions = fields.int32();
      if (dimensions > 1) throw oneDimensionOnly();
      fields.bytes(dimensions === 0 ? 8 : 16);
      const items = [];
      while (!fields.isAtEnd) {
        const item = fields.sized();
        items.push(item === null ? 'NULL' : `"${codec.read(item).replace(/["\\]/g, '\\$&')}"`);
      }
      return `{${items.join(',')}}`;
    },
  };
}

function converting<From, To>(oid: number, pick: (codec: Codec) => (value: From) => To): (value: From) => To {
  const type: PgType | undefined = typeWithOid(oid);
  if (!type) throw notSupported(`The type with the oid ${oid} has no binary form here. Use the text format.`);
  const convert = pick(type.isArray ? arrayCodec(type.scalar) : CODECS[type.scalar]);
  return (value) => {
    try {
      return convert(value);
    } catch (error) {
      if (!(error instanceof RangeError || error instanceof SyntaxError)) throw error;
      throw new PgError('22P03', `A value does not fit the binary form of ${type.scalar}: ${error.message}`);
    }
  };
}

export function binaryWriter(oid: number): (text: Buffer) => Buffer {
  return converting(oid, (codec) =>
    codec === TEXT ? (text) => text : (text) => codec.write(text.toString()),
  );
}

export function binaryReader(oid: number): (bytes: Buffer) => string {
  return converting(oid, (codec) => codec.read);
}
