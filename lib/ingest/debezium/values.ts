// Kafka Connect's and Debezium's encodings, as the JSON that the landing path converts strictly.
import { isLosslessNumber, LosslessNumber, stringify } from 'lossless-json';
import { shown, SiltError } from '../../base/errors.ts';
import { type Wording, worded } from '../../base/wording.ts';
import { arrayOf, type DataType, field, mapOf, MAX_PRECISION, struct } from '../../protocol/schema/schema.ts';

/** A schema as Connect's JSON converter writes it. */
export interface ConnectSchema {
  type: string;
  name?: string;
  /** Its name inside a struct. */
  field?: string;
  parameters?: Record<string, string>;
  fields?: ConnectSchema[];
  items?: ConnectSchema;
  keys?: ConnectSchema;
  values?: ConnectSchema;
}

export type Json = Record<string, unknown>;

export interface Decoder {
  /** Absent where the values must tell. */
  type?: DataType;
  /** They are decimals, of a scale that only the values show. */
  isExact?: boolean;
  /** Never given null. */
  decode(value: unknown): unknown;
}

export const NANOS = { milliseconds: 1_000_000n, microseconds: 1000n, nanoseconds: 1n };
export type TimeUnit = keyof typeof NANOS;

const SECOND = 1_000_000_000n;
const DAY = 86_400n * SECOND;
const [FIRST_DAY, LAST_DAY] = [-719_162n, 2_932_896n];
const BASE64 = /^(?:[A-Za-z\d+/]{4})*(?:[A-Za-z\d+/][AQgw]==|[A-Za-z\d+/]{2}[AEIMQUYcgkosw048]=)?$/;
const MAX_SCALE = 16_383;

export function isObject(value: unknown): value is Json {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

export function integerOf(value: unknown): bigint | undefined {
  return isLosslessNumber(value) && /^-?\d+$/.test(value.value) ? BigInt(value.value) : undefined;
}

export function isBase64(value: unknown): value is string {
  return typeof value === 'string' && value !== '' && BASE64.test(value);
}

export function misread(value: unknown, problem: Wording): SiltError {
  return new SiltError(
    'type_mismatch',
    worded`${shown(typeof value === 'string' ? value : String(stringify(value)))} ${problem}`,
  );
}

export function isInCalendar(nanos: bigint): boolean {
  return FIRST_DAY * DAY <= nanos && nanos < (LAST_DAY + 1n) * DAY;
}

function fractionOf(nanos: bigint): string {
  return `.${String(nanos).padStart(9, '0')}`.replace(/\.?0*$/, '');
}

function nanosOf(value: unknown, unit: bigint): bigint {
  const count = integerOf(value);
  if (count === undefined) throw misread(value, 'is not a whole number');
  return count * unit;
}

/** With no zone. `unit` is in nanoseconds. */
export function timestampOf(value: unknown, unit: bigint): string {
  const nanos = nanosOf(value, unit);
  if (!isInCalendar(nanos)) throw misread(value, 'is infinity, or a time outside the years 1 to 9999');
  const fraction = ((nanos % SECOND) + SECOND) % SECOND;
  return (
    new Date(Number((nanos - fraction) / NANOS.milliseconds)).toISOString().slice(0, 19) +
    fractionOf(fraction)
  );
}

export function dateOf(value: unknown): string {
  return timestampOf(value, DAY).slice(0, 10);
}

/** Delta has no time of day. MySQL's may be negative, or past 24 hours. */
export function timeOf(value: unknown, unit: bigint): string {
  const signed = nanosOf(value, unit);
  const nanos = signed < 0n ? -signed : signed;
  const seconds = nanos / SECOND;
  const parts = [seconds / 3600n, (seconds / 60n) % 60n, seconds % 60n].map((part) =>
    String(part).padStart(2, '0'),
  );
  return `${signed < 0n ? '-' : ''}${parts.join(':')}${fractionOf(nanos % SECOND)}`;
}

/** From the unscaled value in big-endian two's complement. With `decimal.format=NUMERIC` it is a number already. */
export function decimalFrom(value: unknown, scale: number): LosslessNumber {
  if (isLosslessNumber(value)) return value;
  if (!isBase64(value) || !(Number.isInteger(scale) && Math.abs(scale) <= MAX_SCALE))
    throw misread(value, 'is not a decimal in base64');
  const bytes = Buffer.from(value, 'base64');
  const unscaled =
    BigInt.asIntN(8 * bytes.length, BigInt(`0x${bytes.toString('hex')}`)) *
    10n ** BigInt(Math.max(0, -scale));
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, '0');
  const text = scale > 0 ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits;
  return new LosslessNumber(unscaled < 0n ? `-${text}` : text);
}

export function variableDecimalFrom(value: unknown): LosslessNumber {
  if (!isObject(value)) throw misread(value, 'is not a decimal with its scale');
  return decimalFrom(value.value, Number(integerOf(value.scale)));
}

export function decodedValue(decoder: Decoder | undefined, value: unknown): unknown {
  return value === null || value === undefined ? null : decoder ? decoder.decode(value) : value;
}

export function listDecoder(items: Decoder): Decoder {
  return {
    type: items.type && arrayOf(items.type),
    decode: (value) => (Array.isArray(value) ? value.map((item) => decodedValue(items, item)) : value),
  };
}

export function objectDecoder(decoderAt: (key: string) => Decoder | undefined, type?: DataType): Decoder {
  return {
    type,
    decode: (value) =>
      isObject(value)
        ? Object.fromEntries(
            Object.entries(value).map(([key, item]) => [key, decodedValue(decoderAt(key), item)]),
          )
        : value,
  };
}

const asSent = (type: DataType): Decoder => ({ type, decode: (value) => value });
const timestamp = (unit: TimeUnit): Decoder => ({
  type: 'timestamp_ntz',
  decode: (value) => timestampOf(value, NANOS[unit]),
});
const time = (unit: TimeUnit): Decoder => ({ type: 'string', decode: (value) => timeOf(value, NANOS[unit]) });
/** `time.precision.mode=isostring` ends even what has no zone with a Z. */
const zoneless = (type: DataType): Decoder => ({
  type,
  decode: (value) => (typeof value === 'string' ? value.replace(/Z$/, '') : value),
});

/** By the last part of a logical type's name, which Connect and Debezium share. */
const LOGICAL = new Map<string, Decoder>([
  ['Date', { type: 'date', decode: dateOf }],
  ['Timestamp', timestamp('milliseconds')],
  ['MicroTimestamp', timestamp('microseconds')],
  ['NanoTimestamp', timestamp('nanoseconds')],
  ['ZonedTimestamp', asSent('timestamp')],
  ['Time', time('milliseconds')],
  ['MicroTime', time('microseconds')],
  ['NanoTime', time('nanoseconds')],
  ['IsoDate', zoneless('date')],
  ['IsoTime', zoneless('string')],
  ['IsoTimestamp', zoneless('timestamp_ntz')],
  ['VariableScaleDecimal', { isExact: true, decode: variableDecimalFrom }],
]);

const PLAIN = new Map<string, DataType>([
  ['int8', 'byte'],
  ['int16', 'short'],
  ['int32', 'integer'],
  ['int64', 'long'],
  ['float', 'float'],
  ['double', 'double'],
  ['boolean', 'boolean'],
  ['string', 'string'],
  ['bytes', 'binary'],
]);

function decimalDecoder({ parameters = {} }: ConnectSchema): Decoder {
  const scale = Number(parameters.scale);
  const precision = Number(parameters['connect.decimal.precision'] ?? MAX_PRECISION);
  const fits = scale >= 0 && scale <= precision && precision <= MAX_PRECISION;
  return {
    type: fits ? `decimal(${precision},${scale})` : undefined,
    isExact: true,
    decode: (value) => decimalFrom(value, scale),
  };
}

export function fieldDecoders({ fields = [] }: ConnectSchema): Map<string, Decoder> {
  return new Map(fields.map((child) => [child.field ?? '', decoderOf(child)]));
}

function decoderOf(schema: ConnectSchema): Decoder {
  const name =
    /^(?:io\.debezium|org\.apache\.kafka\.connect)\.(?:data|time)\.(\w+)$/.exec(schema.name ?? '')?.[1] ?? '';
  const logical = name === 'Decimal' ? decimalDecoder(schema) : LOGICAL.get(name);
  if (logical) return logical;
  if (schema.items) return listDecoder(decoderOf(schema.items));
  if (schema.values && schema.keys?.type === 'string') {
    const values = decoderOf(schema.values);
    return objectDecoder(() => values, values.type && mapOf('string', values.type));
  }
  if (!schema.fields) return { type: PLAIN.get(schema.type), decode: (value) => value };
  const children = fieldDecoders(schema);
  const fields = [...children].flatMap(([key, { type }]) => (type ? [field(key, type)] : []));
  return objectDecoder(
    (key) => children.get(key),
    fields.length === children.size ? struct(fields) : undefined,
  );
}
