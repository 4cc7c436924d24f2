// How the kernel reads and stores each of Delta's types.
import type { SchemaElement } from 'hyparquet';
import { type DataType, decimalOf, type PrimitiveType } from '../../protocol/schema/schema.ts';
import { keysFor } from '../convert/convert-json.ts';
import type { Reading } from '../convert/reading.ts';
import type { Observed } from '../observe/observed.ts';
import { PARQUET_TYPES } from '../parquet/types.ts';
import type { KernelColumn } from './task.ts';

type Encoding = Omit<KernelColumn, 'header'>;

export const RAW_TEXT: Encoding = { kind: 'raw', width: 8 };
const LARGEST_LONG = 2n ** 63n - 1n;

const ENCODED_TYPES: Partial<Record<PrimitiveType, Encoding>> = {
  string: { kind: 'string', width: 8 },
  void: { kind: 'empty', width: 8 },
  byte: { kind: 'integer', width: 4, limit: 127n },
  short: { kind: 'integer', width: 4, limit: 32_767n },
  integer: { kind: 'integer', width: 4, limit: 2n ** 31n - 1n },
  long: { kind: 'integer', width: 8, limit: LARGEST_LONG },
  double: { kind: 'double', width: 8 },
  boolean: { kind: 'boolean', width: 4 },
  date: { kind: 'date', width: 4 },
  timestamp: { kind: 'timestamp', width: 8 },
  timestamp_ntz: { kind: 'wallClock', width: 8 },
};

function decimalWidth(precision: number): KernelColumn['width'] {
  return precision <= 9 ? 4 : precision <= 18 ? 8 : 16;
}

/** Raw unless the plain spelling of each value means what it seems to under this reading. */
export function kernelEncoding(type: DataType, { mark, currency, durations, timeZone }: Reading): Encoding {
  if (typeof type !== 'string' || currency || durations) return RAW_TEXT;
  const decimal = decimalOf(type);
  if ((decimal ?? type === 'double') && mark !== '.' && mark !== 'plain') return RAW_TEXT;
  if (type === 'timestamp' && timeZone !== 'UTC') return RAW_TEXT;
  if (!decimal) return ENCODED_TYPES[type] ?? RAW_TEXT;
  const { precision, scale } = decimal;
  // The kernel holds 64 bits, and leaves a longer value to SQL.
  const limit = precision > 18 ? LARGEST_LONG : 10n ** BigInt(precision) - 1n;
  return { kind: 'decimal', width: decimalWidth(precision), scale, limit };
}

/** The same for JSON. The kernel checks a struct or list if it can read all of its parts, and each key is its field's name. */
export function jsonEncoding(type: DataType, reading: Reading, seen: Observed | undefined): Encoding {
  if (typeof type === 'string' || type.type === 'map') return kernelEncoding(type, reading);
  const parts =
    type.type === 'array'
      ? [{ header: '', ...jsonEncoding(type.elementType, reading, seen?.element) }]
      : type.fields.map(({ name, type: own }) => ({
          header: name,
          ...jsonEncoding(own, reading, seen?.fields?.get(name)),
        }));
  const isRespelled =
    type.type === 'struct' &&
    keysFor(type, seen).some((keys, at) => keys.some((key) => key !== parts[at]?.header));
  if (isRespelled || parts.length === 0 || parts.some(({ kind }) => kind === 'raw')) return RAW_TEXT;
  return { kind: type.type === 'array' ? 'list' : 'struct', width: 8, parts };
}

/** Undefined for a type that the kernel does not write. */
export function parquetElementOf(type: DataType): Omit<SchemaElement, 'name'> | undefined {
  if (typeof type !== 'string') return undefined;
  if (type === 'timestamp' || type === 'timestamp_ntz') {
    const isAdjustedToUTC = type === 'timestamp';
    return {
      type: 'INT64',
      ...PARQUET_TYPES[type],
      logical_type: { type: 'TIMESTAMP', isAdjustedToUTC, unit: 'MICROS' },
    };
  }
  const decimal = decimalOf(type);
  if (!decimal) return PARQUET_TYPES[type === 'void' ? 'string' : type];
  const width = decimalWidth(decimal.precision);
  const stored: Omit<SchemaElement, 'name'> =
    width === 16
      ? { type: 'FIXED_LEN_BYTE_ARRAY', type_length: 16 }
      : { type: width === 4 ? 'INT32' : 'INT64' };
  return { ...stored, converted_type: 'DECIMAL', ...decimal };
}
