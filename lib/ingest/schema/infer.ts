// The type of a new column, from all that its values showed.
import { SPELLED_KEY } from './field-marks.ts';
import { MAX_STRUCT_FIELDS } from '../../formats/observe/observe-json.ts';
import {
  type DecimalMark,
  Kind,
  type Numbers,
  NumberTrait,
  observed,
  type Observed,
  valuesOf,
} from '../../formats/observe/observed.ts';
import {
  arrayOf,
  columnName,
  type DataType,
  field,
  mapOf,
  MAX_PRECISION,
  type PrimitiveType,
  struct,
  type StructField,
} from '../../protocol/schema/schema.ts';

export const NUMERIC = Kind.number | Kind.doubtfulNumber;
export const TEMPORAL = Kind.date | Kind.timestamp;
const VALUE_KINDS = Kind.text | Kind.boolean | NUMERIC | TEMPORAL | Kind.object | Kind.array;

/** Whether there are values, and all are of these kinds. */
export function isOnly({ kinds }: Observed, allowed: number): boolean {
  return (kinds & allowed) !== 0 && (kinds & VALUE_KINDS & ~allowed) === 0;
}

export function showsValues({ kinds }: Observed): boolean {
  return (kinds & VALUE_KINDS) !== 0;
}

export function isPartlyTyped({ kinds }: Observed): boolean {
  return (kinds & (Kind.number | TEMPORAL)) !== 0;
}

/** The widest decimal with this scale, or undefined where the digits do not fit in one. */
export function decimalFor({ traits, integerDigits, scale }: Numbers): PrimitiveType | undefined {
  return integerDigits + scale > MAX_PRECISION || traits & NumberTrait.notFinite
    ? undefined
    : `decimal(${MAX_PRECISION},${scale})`;
}

/** Whether some numbers may be codes, such as `4410E12`, and no fraction shows that they are not. */
export function hasCodes({ traits }: Numbers): boolean {
  return (traits & (NumberTrait.bareExponent | NumberTrait.fraction)) === NumberTrait.bareExponent;
}

function numberType(numbers: Numbers): PrimitiveType {
  const { traits } = numbers;
  if (traits & NumberTrait.unreadable || hasCodes(numbers)) return 'string';
  const fits =
    traits & NumberTrait.fraction
      ? !(traits & NumberTrait.pastDouble) && 'double'
      : !(traits & NumberTrait.pastLong) && 'long';
  return fits || (decimalFor(numbers) ?? 'string');
}

type NamedField = [name: string, observed: Observed, key: string];

export function inferField([name, seen, key]: NamedField, mark: DecimalMark): StructField {
  return field(name, inferType(seen, mark), name === key ? {} : { [SPELLED_KEY]: key });
}

/** An object's keys as field names, or undefined where they are data: too many, or alike but for case. */
export function namedFields({ fields, values }: Observed): NamedField[] | undefined {
  const named = [...(fields ?? [])].map(([key, child], index): NamedField => [
    columnName(key, index),
    child,
    key,
  ]);
  return values || new Set(named.map(([name]) => name.toLowerCase())).size < named.length ? undefined : named;
}

export function hasTooManyFields(count: number): boolean {
  return count > MAX_STRUCT_FIELDS;
}

export function inferType(seen: Observed, mark: DecimalMark): DataType {
  if (seen.declared) return seen.declared;
  if (!showsValues(seen)) return seen.nullsOf ?? 'void';
  if (isOnly(seen, Kind.array)) return arrayOf(inferType(seen.element ?? observed(), mark));
  if (isOnly(seen, Kind.object)) {
    const named = namedFields(seen);
    if (!named) return mapOf(seen.keyType ?? 'string', inferType(valuesOf(seen), mark));
    return named.length === 0 ? 'void' : struct(named.map((child) => inferField(child, mark)));
  }
  if (isOnly(seen, Kind.boolean)) return 'boolean';
  if (isOnly(seen, TEMPORAL)) return seen.kinds & Kind.timestamp ? 'timestamp' : 'date';
  const signs = seen.currencies?.length ?? 0;
  if (signs > 1 || (signs === 1 && seen.kinds & Kind.bareNumber)) return 'string';
  return isOnly(seen, NUMERIC) && seen.kinds & Kind.number ? numberType(seen.numbers[mark]) : 'string';
}
