// Without its schema, an envelope does not say that 20454 is a date or that "B88=" is 19.99. The table's types do.
import { worded } from '../../base/wording.ts';
import { isLosslessNumber } from 'lossless-json';
import { setting } from '../../formats/source.ts';
import { type DataType, decimalOf, findField, isNumeric, isTemporal } from '../../protocol/schema/schema.ts';
import {
  dateOf,
  decimalFrom,
  type Decoder,
  integerOf,
  isBase64,
  isInCalendar,
  isObject,
  listDecoder,
  misread,
  NANOS,
  objectDecoder,
  timeOf,
  timestampOf,
  type TimeUnit,
  variableDecimalFrom,
} from './values.ts';

export interface SchemalessColumn {
  name: string;
  /** What `silt.ingest.sentAs` says of it. */
  sentAs?: string;
  connector: string;
}

/** Unless told to, these never count in nanoseconds. */
const UP_TO_MICROSECONDS = ['postgresql', 'mysql', 'mariadb'];
const NAMED_FOR_TIME = /(^|_)(date|datetime|time|timestamp|ts|dob|birthday|birthdate|born)(_|$)|_(at|on)$/;

function isUnit(sentAs: string | undefined): sentAs is TimeUnit {
  return sentAs !== undefined && sentAs in NANOS;
}

function timestampFrom(value: unknown, { name, sentAs, connector }: SchemalessColumn): unknown {
  const count = integerOf(value);
  if (count === undefined) return value;
  if (isUnit(sentAs)) return timestampOf(value, NANOS[sentAs]);
  const all = Object.keys(NANOS) as TimeUnit[];
  const [unit = 'microseconds', other] = all
    .slice(0, UP_TO_MICROSECONDS.includes(connector) ? 2 : 3)
    .filter((candidate) => isInCalendar(count * NANOS[candidate]));
  if (!other || count === 0n) return timestampOf(value, NANOS[unit]);
  throw misread(
    value,
    worded`could be ${unit} or ${other}. Send the envelopes with their schema, or say which with ${setting('sentAs', `${name}:${unit}`)}`,
  );
}

function numberFrom(value: unknown, type: DataType, { name, sentAs }: SchemalessColumn): unknown {
  if (isObject(value)) return variableDecimalFrom(value);
  if (!isBase64(value) || sentAs === 'text') return value;
  const scale = decimalOf(type)?.scale;
  const isNumber = /^\+?\d+(e\+?\d+)?$/i.test(value);
  if (scale === undefined && !isNumber) return value;
  if (scale !== undefined && (!isNumber || sentAs === 'base64')) return decimalFrom(value, scale);
  throw misread(
    value,
    worded`could be a number as text, or a decimal in base64. Send the envelopes with their schema, or say which with ${setting('sentAs', `${name}:text`)}, or '${name}:base64'`,
  );
}

/** For a column that the table has. */
export function decoderFor(type: DataType, column: SchemalessColumn): Decoder {
  if (typeof type !== 'string') {
    if (type.type === 'array') return listDecoder(decoderFor(type.elementType, column));
    return objectDecoder((key) => {
      const inner = type.type === 'map' ? type.valueType : findField(type, key)?.type;
      return inner && decoderFor(inner, column);
    });
  }
  const { sentAs } = column;
  if (type === 'date') return { decode: (value) => (isLosslessNumber(value) ? dateOf(value) : value) };
  if (isTemporal(type)) return { decode: (value) => timestampFrom(value, column) };
  if (isNumeric(type)) return { decode: (value) => numberFrom(value, type, column) };
  return { decode: (value) => (type === 'string' && isUnit(sentAs) ? timeOf(value, NANOS[sentAs]) : value) };
}

function isRecent(count: bigint): boolean {
  const [from, to] = [BigInt(Date.UTC(1990, 0)), BigInt(Date.UTC(2100, 0))];
  return [1n, 1000n, 1_000_000n].some((perMs) => from * perMs <= count && count < to * perMs);
}

/** The type that a new column's values seem to be an encoding of. None of them is null. */
export function suspectedType(name: string, all: unknown[], isKey: boolean): string | undefined {
  const values = all.flat().filter((value) => value !== null);
  if (values.length === 0) return undefined;
  const isShortBase64 = (value: unknown): boolean => isBase64(value) && value.length <= 24;
  if (values.every(isShortBase64) && values.some((value) => isBase64(value) && value.endsWith('=')))
    return 'DECIMAL(12,2)';
  if (values.every((value) => isObject(value) && Object.keys(value).join() === 'scale,value'))
    return 'DECIMAL(38,9)';
  const counts = values.flatMap((value) => integerOf(value) ?? []);
  if (counts.length < values.length) return undefined;
  const isNamed = NAMED_FOR_TIME.test(name.replace(/(?<=[a-z])[A-Z]/g, '_$&').toLowerCase());
  if (isNamed) return counts.every((count) => count < 3_000_000n) ? 'DATE' : 'TIMESTAMP';
  if (isKey) return undefined;
  // As days, these are the years 2010 to 2040.
  return counts.every((count) => count >= 14_610n && count < 25_567n)
    ? 'DATE'
    : counts.every(isRecent)
      ? 'TIMESTAMP'
      : undefined;
}
