// A program's few rows, by column. Binding a query would take ten times as long as writing them.
import type { Table as ArrowTable, Vector } from 'apache-arrow';
import { DAY_MS } from '../base/limits.ts';
import type { PrimitiveType } from '../protocol/schema/schema.ts';

const MAX_ROWS = 1000;
const [FIRST_MS, END_MS] = [Date.parse('0001-01-01'), Date.parse('+010000-01-01')];
const INTEGER_BITS: Partial<Record<PrimitiveType, number>> = { byte: 8, short: 16, integer: 32, long: 64 };

/** A value as Parquet stores it: a date in days, a timestamp in microseconds. */
export type StoredValue = string | number | bigint | boolean | null;

/** A column's values in `type`, or undefined unless each plainly is of that type already. */
export type FewValues = (type: PrimitiveType) => StoredValue[] | undefined;

export interface FewRows {
  count: number;
  columns: Map<string, FewValues>;
}

function storedInteger(value: unknown, bits: number): StoredValue | undefined {
  const whole = Number.isSafeInteger(value) ? BigInt(value as number) : value;
  if (typeof whole !== 'bigint' || BigInt.asIntN(bits, whole) !== whole) return undefined;
  return bits === 64 ? whole : Number(whole);
}

function storedValue(value: unknown, type: PrimitiveType): StoredValue | undefined {
  const bits = INTEGER_BITS[type];
  if (value === null || value === undefined) return null;
  if (bits) return storedInteger(value, bits);
  if (typeof value === 'boolean') return type === 'boolean' ? value : undefined;
  if (typeof value === 'number') return type === 'double' && Number.isFinite(value) ? value + 0 : undefined;
  if (value instanceof Date)
    return type === 'timestamp' && +value >= FIRST_MS && +value < END_MS ? BigInt(+value) * 1000n : undefined;
  if (typeof value !== 'string') return undefined;
  if (type === 'string') return /\p{Surrogate}/u.test(value) ? undefined : value;
  const dayMs = type === 'date' && /^\d{4}-\d\d-\d\d$/.test(value) ? Date.parse(value) : Number.NaN;
  return dayMs >= FIRST_MS && new Date(dayMs).toISOString().startsWith(value) ? dayMs / DAY_MS : undefined;
}

function allOrNone(values: (StoredValue | undefined)[]): StoredValue[] | undefined {
  return values.includes(undefined) ? undefined : (values as StoredValue[]);
}

export function fewValues(values: readonly unknown[]): FewValues {
  return (type) => allOrNone(values.map((value) => storedValue(value, type)));
}

export function fewObjects(rows: readonly unknown[]): FewRows | undefined {
  const isPlain = (row: unknown): row is Record<string, unknown> =>
    typeof row === 'object' && row?.constructor === Object && !('toJSON' in row);
  if (rows.length > MAX_ROWS || !rows.every(isPlain)) return undefined;
  const names = new Set(rows.flatMap((row) => Object.keys(row)));
  const column = (name: string): FewValues =>
    fewValues(rows.map((row) => (Object.hasOwn(row, name) ? row[name] : null)));
  return { count: rows.length, columns: new Map([...names].map((name) => [name, column(name)])) };
}

/** Arrow's own getters give times as inexact milliseconds, so those are read from the buffers. */
function arrowValues(vector: Vector): FewValues {
  const stated = String(vector.type);
  if (/^(Bool|(Large)?Utf8|U?[Ii]nt\d+|Float64|Dictionary<\w+, Utf8>)$/.test(stated)) {
    const values = fewValues([...vector]);
    // An integer in a double column is for the full conversion to judge.
    return (type) => (type === 'double' && stated !== 'Float64' ? undefined : values(type));
  }
  const raw = <T>(inRange: (value: T) => boolean): StoredValue[] | undefined =>
    allOrNone(
      vector.data.flatMap((data) =>
        Array.from({ length: data.length }, (_, row) =>
          data.getValid(row) ? (inRange(data.values[row]) ? data.values[row] : undefined) : null,
        ),
      ),
    );
  const isInRange = (ms: number): boolean => ms >= FIRST_MS && ms < END_MS;
  return (type) => {
    if (type === 'date' && stated === 'Date32<DAY>') return raw((days: number) => isInRange(days * DAY_MS));
    if (type === 'timestamp' && stated.startsWith('Timestamp<MICROSECOND, '))
      return raw((micros: bigint) => isInRange(Number(micros / 1000n) - Number(micros < 0n)));
    return undefined;
  };
}

export function fewArrow(table: ArrowTable): FewRows | undefined {
  const { fields } = table.schema;
  if (table.numRows > MAX_ROWS || new Set(fields.map(({ name }) => name)).size < fields.length)
    return undefined;
  return {
    count: table.numRows,
    columns: new Map(fields.map(({ name }, index) => [name, arrowValues(table.getChildAt(index) as Vector)])),
  };
}
