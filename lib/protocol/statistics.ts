import {
  decimalOf,
  isFloating,
  isNumeric,
  isStruct,
  type PrimitiveType,
  type StructType,
} from './schema/schema.ts';

/** One column of one file, with its bounds as SQL prints them. */
export interface ColumnBounds {
  min?: string;
  max?: string;
  nullCount?: number;
  hasNaN?: boolean;
}

/**
 * A tag on an add action: its floating-point bounds hold for every value.
 * Some writers leave NaN, which sorts above everything, out of the maximum.
 */
export const BOUNDS_COVER_NAN = 'silt.boundsCoverNaN';

const STRING_PREFIX_LENGTH = 32;
const DOUBLE_DIGITS = 15;

function stringBound(value: string, side: 'min' | 'max'): string | undefined {
  const points = Array.from(value);
  if (points.length <= STRING_PREFIX_LENGTH) return value;
  const prefix = points.slice(0, STRING_PREFIX_LENGTH);
  if (side === 'min') return prefix.join('');
  // Raising one character puts the bound above every string with this prefix.
  const raised = prefix.findLastIndex((point) => point < '\ud7ff');
  if (raised < 0) return undefined;
  return prefix.slice(0, raised).join('') + String.fromCharCode((prefix[raised] ?? '').charCodeAt(0) + 1);
}

/** The log holds milliseconds. A maximum is rounded up, so it holds for readers that add no slack. */
function timestampBound(value: string, side: 'min' | 'max'): string | undefined {
  const match = /^(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d)(?:\.(\d+))?(?:\+00)?$/.exec(value);
  if (!match) return undefined;
  const millis = Number((match[3] ?? '').padEnd(6, '0')) / 1000;
  const instant =
    Date.parse(`${match[1]}T${match[2]}Z`) + (side === 'min' ? Math.floor(millis) : Math.ceil(millis));
  const text = new Date(instant).toISOString();
  return /^\d{4}-/.test(text) ? text : undefined;
}

/**
 * Some readers, such as Trino, take a decimal bound through a double, and could round it inward and skip rows. So
 * it is rounded outward to the digits that a double keeps, and left out if the type has no room for that.
 */
function decimalBound(number: string, wholeDigits: number, side: 'min' | 'max'): string | undefined {
  const [, sign, whole = '', fraction = ''] = /^(-?)(\d+)\.?(\d*)$/.exec(number) ?? [];
  const unscaled = BigInt(whole + fraction);
  const unit = 10n ** BigInt(Math.max(0, String(unscaled).length - DOUBLE_DIGITS));
  if (unscaled % unit === 0n) return number;
  const grows = (side === 'max') === (sign === '');
  const rounded = (unscaled / unit + BigInt(grows)) * unit;
  if (rounded >= 10n ** BigInt(wholeDigits + fraction.length)) return undefined;
  const digits = String(rounded).padStart(fraction.length + 1, '0');
  const point = digits.length - fraction.length;
  return `${sign}${digits.slice(0, point)}${fraction && '.'}${digits.slice(point)}`;
}

/** A bound as JSON text, which keeps every digit of a long. */
function boundJson(type: PrimitiveType, bounds: ColumnBounds, side: 'min' | 'max'): string | undefined {
  const value = bounds[side];
  if (value === undefined || bounds.hasNaN) return undefined;
  if (isNumeric(type)) {
    const number = value.replace(/^(-?)\./, '$10.');
    if (!/^-?\d/.test(number)) return undefined;
    const decimal = decimalOf(type);
    return decimal ? decimalBound(number, decimal.precision - decimal.scale, side) : number;
  }
  if (type === 'boolean') return String(value === 'true' || value === '1');
  if (type === 'string') return JSON.stringify(stringBound(value, side));
  if (type === 'date') return /^\d{4}-\d\d-\d\d$/.test(value) ? JSON.stringify(value) : undefined;
  if (type === 'timestamp') return JSON.stringify(timestampBound(value, side));
  if (type === 'timestamp_ntz') return JSON.stringify(timestampBound(value, side)?.slice(0, -1));
  return undefined;
}

/** The `stats` of an add action, for the first `columnCount` leaves of `schema`. */
export function serializeStatistics(
  schema: StructType,
  columnCount: number,
  numRecords: number,
  boundsOf: (path: string[]) => ColumnBounds | undefined,
): string {
  const section = (leaf: (type: PrimitiveType, bounds: ColumnBounds) => string | undefined): string => {
    let leaves = 0;
    const walk = (type: StructType, parents: string[]): string | undefined => {
      const members = type.fields.flatMap(({ name, type: child }) => {
        const path = [...parents, name];
        let json: string | undefined;
        if (isStruct(child)) json = walk(child, path);
        else if (leaves++ < columnCount && typeof child === 'string')
          json = leaf(child, boundsOf(path) ?? {});
        return json === undefined ? [] : [`${JSON.stringify(name)}:${json}`];
      });
      return members.length > 0 ? `{${members.join(',')}}` : undefined;
    };
    return walk(schema, []) ?? '{}';
  };
  const minValues = section((type, bounds) => boundJson(type, bounds, 'min'));
  const maxValues = section((type, bounds) => boundJson(type, bounds, 'max'));
  const nullCount = section((_, bounds) => bounds.nullCount?.toString());
  return `{"numRecords":${numRecords},"minValues":${minValues},"maxValues":${maxValues},"nullCount":${nullCount}}`;
}

export function hasFloatingLeaf(schema: StructType): boolean {
  return schema.fields.some(({ type }) => (isStruct(type) ? hasFloatingLeaf(type) : isFloating(type)));
}
