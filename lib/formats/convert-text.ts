import { bound } from '../base/quote.ts';
import { isInteger, isNumeric, isTemporal, type PrimitiveType } from '../protocol/schema.ts';
import { raiseMisfit } from './misfit.ts';
import type { Place, Reading } from './reading.ts';
import { sqlOf } from './sql-types.ts';
import { isPlainlyIso, parseTemporal } from './text-dates.ts';
import { isPlainlyExact, parseNumber } from './text-numbers.ts';

/** A cell without its padding, and with the typographic minus as `-`. */
export function tidied(text: string): string {
  return `replace(trim(${text}), '−', '-')`;
}

/** The value where the text is in its most usual form, and otherwise NULL. Most of a load is spent here. */
function quickly(text: string, type: PrimitiveType, { mark, timeZone }: Reading): string {
  if (type === 'boolean') return `CASE ${text} WHEN 'true' THEN true WHEN 'false' THEN false END`;
  const cast = `TRY_CAST(${text} AS ${sqlOf(type)})`;
  if (isTemporal(type)) return `CASE WHEN ${isPlainlyIso(text, type, timeZone)} THEN ${cast} END`;
  if (!isNumeric(type)) return 'NULL';
  const isExact = isPlainlyExact(text, type, mark);
  if (mark === '.' || mark === 'plain') return `CASE WHEN ${isExact} THEN ${cast} END`;
  return `CASE WHEN contains(${text}, '.') THEN NULL WHEN ${isExact} THEN ${cast} END`;
}

/** Whether `quickly` takes every value that is spelled in the usual way. */
function isMostlyQuick(type: PrimitiveType, { mark, timeZone }: Reading): boolean {
  if (type === 'double') return mark === '.' || mark === 'plain';
  return type === 'timestamp' ? timeZone === 'UTC' : type === 'boolean' || type === 'date' || isInteger(type);
}

function carefully(text: string, type: PrimitiveType, reading: Reading): string {
  if (type === 'boolean') return `CASE lower(${text}) WHEN 'true' THEN true WHEN 'false' THEN false END`;
  if (isTemporal(type)) return parseTemporal(text, type, reading);
  if (isNumeric(type)) return parseNumber(text, type, reading);
  return `try(from_base64(${text}))`;
}

/** Converts text to `type` exactly, or raises a misfit. Blank text is null, except in a text column. */
export function convertText(
  text: string,
  type: PrimitiveType,
  { path, reading, row, isHasty }: Place,
): string {
  if (type === 'string') return text;
  const misfit = raiseMisfit({ problem: 'type', path, type }, text, row);
  // A column with no type yet is stored as text, and holds only what says nothing of a type.
  if (type === 'void') return `CASE WHEN trim(${text}) <> '' THEN ${misfit} ELSE ${text} END`;
  if (isHasty && isMostlyQuick(type, reading)) {
    return `coalesce(${quickly(text, type, reading)}, CASE WHEN ${text} IS NOT NULL THEN ${misfit} END)`;
  }
  const value = bound('cell', tidied(text), (cell) => carefully(cell, type, reading));
  const isBlank = `${text} IS NULL${type === 'binary' ? '' : ` OR trim(${text}) = ''`}`;
  return `coalesce(${quickly(text, type, reading)}, CASE WHEN ${isBlank} THEN NULL ELSE coalesce(${value}, ${misfit}) END)`;
}
