// SQL that converts a text cell to a column's type.
import { bound, literal } from '../../base/quote.ts';
import { isInteger, isNumeric, isTemporal, type PrimitiveType } from '../../protocol/schema/schema.ts';
import { sqlOf } from '../../values/sql-types.ts';
import { raiseMisfit } from './misfit.ts';
import type { Place, Reading } from './reading.ts';
import { currencyOf, numberIn } from './text-amounts.ts';
import { isPlainlyIso, parseTemporal, withoutNanoseconds } from './text-dates.ts';
import { isPlainlyExact, parseNumber } from './text-numbers.ts';

/** A cell without its padding, and with the typographic minus as `-`. */
export function tidied(text: string): string {
  return `replace(trim(${text}), '−', '-')`;
}

/** A bare cast, and a cheap test that it was right. It passes text in its most usual form. */
interface QuickConversion {
  cast: string;
  isExact(value: string): string;
}

function quickConversion(text: string, type: PrimitiveType, { mark, timeZone }: Reading): QuickConversion {
  if (type === 'boolean')
    return { cast: `(${text} = 'true')`, isExact: (value) => `${value} OR ${text} = 'false'` };
  const cast = `TRY_CAST(${text} AS ${sqlOf(type)})`;
  if (isTemporal(type))
    return { cast, isExact: (value) => `(${isPlainlyIso(text, type, timeZone)}) AND ${value} IS NOT NULL` };
  const hasNoOtherReading =
    isInteger(type) || mark === '.' || mark === 'plain' ? '' : `NOT contains(${text}, '.') AND `;
  return {
    cast,
    isExact: (value) => (isNumeric(type) ? hasNoOtherReading + isPlainlyExact(text, value, type) : 'false'),
  };
}

/** Whether the usual spelling of each value of the type is all that this place takes. */
function takesOnlyUsual(type: PrimitiveType, { reading, isProvisional = false }: Place): boolean {
  if (type === 'double') return isProvisional && (reading.mark === '.' || reading.mark === 'plain');
  if (type === 'timestamp') return isProvisional && reading.timeZone === 'UTC';
  return isProvisional && (isInteger(type) || type === 'boolean' || type === 'date');
}

function carefully(text: string, type: PrimitiveType, reading: Reading): string {
  if (type === 'boolean') return `CASE lower(${text}) WHEN 'true' THEN true WHEN 'false' THEN false END`;
  if (isTemporal(type)) return parseTemporal(text, type, reading);
  if (!isNumeric(type)) return `try(from_base64(${text}))`;
  if (!reading.currency) return parseNumber(text, type, reading);
  const { sign, isRequired } = reading.currency;
  const number = `CASE WHEN ${currencyOf(text)} = ${literal(sign)} THEN ${numberIn(text)} ${isRequired ? '' : `ELSE ${text}`} END`;
  return bound('amount', number, (amount) => parseNumber(amount, type, reading));
}

/** Converts text to `type` exactly, or raises a misfit. Blank text is null, except in a text column. */
export function convertText(text: string, type: PrimitiveType, place: Place): string {
  const { path, reading, row } = place;
  if (type === 'string') return text;
  const misfit = raiseMisfit({ problem: 'type', path, type }, text, row);
  // A column with no type yet is stored as text, and holds only what says nothing of a type.
  if (type === 'void') return `CASE WHEN trim(${text}) <> '' THEN ${misfit} ELSE ${text} END`;
  const kept = reading.cutsNanoseconds && isTemporal(type) ? withoutNanoseconds(text) : text;
  const { cast, isExact } = quickConversion(kept, type, reading);
  const quickly =
    type === 'binary' || reading.currency ? 'NULL' : `CASE WHEN ${isExact(cast)} THEN ${cast} END`;
  if (takesOnlyUsual(type, place))
    return `coalesce(${quickly}, CASE WHEN ${text} IS NOT NULL THEN ${misfit} END)`;
  const value = bound('cell', tidied(kept), (cell) => carefully(cell, type, reading));
  const isBlank = `${text} IS NULL${type === 'binary' ? '' : ` OR trim(${text}) = ''`}`;
  return `coalesce(${quickly}, CASE WHEN ${isBlank} THEN NULL ELSE coalesce(${value}, ${misfit}) END)`;
}
