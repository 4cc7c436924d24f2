// Converts DuckDB's values to JavaScript's without losing precision.
import {
  DuckDBMapValue,
  type DuckDBMapType,
  type DuckDBStructType,
  DuckDBStructValue,
  DuckDBStructVector,
  DuckDBTimestampTZValue,
  DuckDBTimestampValue,
  DuckDBTypeId,
  type DuckDBValueConverter,
  JSDuckDBValueConverter,
} from '@duckdb/node-api';
import { textDecoder } from '@duckdb/node-api/lib/vectors/dataAccessors.js';
import { present } from '../base/collections.ts';

// DuckDB's decoder drops a byte order mark at the start of a string, which would change values and a file's bounds.
// It has no option for that, and a converter sees only the decoded string, so we patch the private decoder.
const exactDecoder = new TextDecoder('utf-8', { ignoreBOM: true });
textDecoder.decode = exactDecoder.decode.bind(exactDecoder);

// DuckDB fills a struct by assigning to a plain object, which drops a field named `__proto__`.
const PROTO = '__proto__';
// oxlint-disable-next-line typescript/unbound-method
const plainStructAt = DuckDBStructVector.prototype.getItem;
DuckDBStructVector.prototype.getItem = function (row: number): DuckDBStructValue | null {
  const { entryNames } = this.type;
  if (!entryNames.includes(PROTO) || !this.isItemValid(row)) return plainStructAt.call(this, row);
  return new DuckDBStructValue(
    Object.fromEntries(entryNames.map((name, at) => [name, this.getItemValue(row, at)])),
  );
};

export type Row = Record<string, unknown>;

const AS_TEXT = new Set([
  DuckDBTypeId.DECIMAL,
  DuckDBTypeId.DATE,
  DuckDBTypeId.TIME,
  DuckDBTypeId.TIME_NS,
  DuckDBTypeId.TIME_TZ,
  DuckDBTypeId.INTERVAL,
]);

/** Keeps every digit: 64-bit integers are bigint; decimals, dates and times are strings; maps are objects. */
export const exactValue: DuckDBValueConverter<unknown> = (value, type, convert) => {
  if (value === null) return null;
  if (AS_TEXT.has(type.typeId)) return String(value);
  if (value instanceof DuckDBMapValue) {
    const { valueType } = type as DuckDBMapType;
    return Object.fromEntries(
      value.entries.map((entry) => [String(entry.key), convert(entry.value, valueType, convert)]),
    );
  }
  if (value instanceof DuckDBStructValue && Object.hasOwn(value.entries, PROTO)) {
    const { entryNames, entryTypes } = type as DuckDBStructType;
    return Object.fromEntries(
      entryNames.map((name, at) => [
        name,
        convert(value.entries[name] ?? null, present(entryTypes[at]), convert),
      ]),
    );
  }
  const inner = type.typeId === DuckDBTypeId.VARIANT ? valueInVariant : convert;
  return JSDuckDBValueConverter(value, type, inner as typeof JSDuckDBValueConverter);
};

const TIMESTAMP_IDS = new Set([
  DuckDBTypeId.TIMESTAMP,
  DuckDBTypeId.TIMESTAMP_S,
  DuckDBTypeId.TIMESTAMP_MS,
  DuckDBTypeId.TIMESTAMP_NS,
]);

/** SQL cannot spell the timestamps inside a variant, and a Date would drop microseconds and make each an instant. */
const valueInVariant: DuckDBValueConverter<unknown> = (value, type, convert) => {
  if (value instanceof DuckDBTimestampTZValue)
    return String(new DuckDBTimestampValue(value.micros)).replace(/ ([\d:.]+)$/, 'T$1Z');
  return value !== null && TIMESTAMP_IDS.has(type.typeId)
    ? String(value).replace(/ ([\d:.]+)$/, 'T$1')
    : exactValue(value, type, convert);
};
