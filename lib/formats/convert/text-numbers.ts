// SQL that reads numbers from text, and never rounds.
import { bound, literal } from '../../base/quote.ts';
import { decimalOf, isFloating, isInteger, type PrimitiveType } from '../../protocol/schema/schema.ts';
import type { DecimalMark } from '../observe/observed.ts';
import type { Reading } from './reading.ts';
import { sqlOf } from '../../values/sql-types.ts';

const NOT_FINITE = 'NaN|nan|[-+]?(Infinity|Inf|inf)';
/** `(7.75)` and `7.75-`, as ledgers write them. With no mark inside, they could be a footnote or a grade. */
const LEDGER_NEGATIVE = '^\\((\\d.*[.,]\\d+)\\)$|^(\\d.*[.,]\\d+)-$';
export const GROUPING_SPACES = " '’\u00a0\u202f";

export function matches(text: string, pattern: string): string {
  return `regexp_full_match(${text}, ${literal(pattern)})`;
}

/** A leading zero or `+` makes a whole number a code, such as a zip code or a phone number. */
function ungrouped(mark: DecimalMark): string {
  const whole = '(0|[1-9]\\d*)';
  const exponent = '[eE][-+]?\\d{1,3}';
  return `-?${whole}(${exponent})?|[-+]?${whole}?[${mark}]\\d+(${exponent})?|${NOT_FINITE}`;
}

/** The number in SQL's own spelling, or NULL where `text` is none under this decimal mark. */
export function plainNumber(cell: string, mark: DecimalMark | 'plain'): string {
  if (mark === 'plain') return `CASE WHEN ${matches(cell, ungrouped('.'))} THEN ${cell} END`;
  const text = `regexp_replace(${cell}, ${literal(LEDGER_NEGATIVE)}, '-\\1\\2')`;
  const separators = `[${mark === '.' ? ',' : '.'}${GROUPING_SPACES}]`;
  const lakhs = mark === '.' ? '|[1-9]\\d?(,\\d\\d)+,\\d{3}' : '';
  const grouped = `-?([1-9]\\d{0,2}(${separators}\\d{3})+${lakhs})([${mark}]\\d+)?`;
  const pointed = (value: string): string => (mark === '.' ? value : `replace(${value}, ',', '.')`);
  return `CASE WHEN ${matches(cell, ungrouped(mark))} THEN ${pointed(cell)}
    WHEN NOT regexp_matches(${cell}, '^[-(]?\\d') THEN NULL
    WHEN ${matches(text, ungrouped(mark))} THEN ${pointed(text)}
    WHEN ${matches(text, grouped)} THEN ${pointed(`regexp_replace(${text}, ${literal(separators)}, '', 'g')`)} END`;
}

/** Numbers that could as well be words, phone numbers or IP addresses. Alone they make no column numeric. */
export function isDoubtfulNumber(text: string): string {
  return matches(text, `${NOT_FINITE}|\\d+( \\d+)+|\\d+(\\.\\d+){3}`);
}

/** An exponent with no sign and no point, as in `4410E12`, is as likely a code as a number. */
export function hasBareExponent(plain: string): string {
  return matches(plain, '\\d+[eE]\\d+');
}

export function isNotFinite(plain: string): string {
  return matches(plain, NOT_FINITE);
}

function significantDigits(plain: string): string {
  return `regexp_replace(regexp_replace(${plain}, '[eE].*|[-+.]', '', 'g'), '^0+|0+$', '', 'g')`;
}

/** Whether `value`, cast from the text `plain`, prints with the same digits. Rounding always changes them. */
function keepsDigits(plain: string, value: string): string {
  return `${significantDigits(plain)} = ${significantDigits(`${value}::VARCHAR`)}`;
}

/**
 * Whether the double `value`, cast from the text `plain`, is what that text was printed from. Besides its shortest
 * spelling, programs print a double with 17 digits, as `0.10000000000000001`, or with more before an exponent.
 */
export function fitsDouble(plain: string, value: string): string {
  const digits = significantDigits(plain);
  const places = `if(regexp_matches(${plain}, '[eE]'), least(greatest(strlen(${digits}), 17), 40), 17) - 1`;
  return `CASE WHEN ${keepsDigits(plain, value)} THEN true
    ELSE ${digits} = ${significantDigits(`printf('%.' || (${places}) || 'e', ${value})`)} END`;
}

/** The value of `text` as `type`, or NULL where it is no number or would lose a digit. */
export function parseNumber(text: string, type: PrimitiveType, { mark, isNumber }: Reading): string {
  const plain = mark
    ? plainNumber(text, mark)
    : bound(
        'pointed',
        plainNumber(text, '.'),
        (pointed) => `CASE WHEN ${pointed} = ${plainNumber(text, ',')} THEN ${pointed} END`,
      );
  return bound('number', plain, (number) => {
    const value = `TRY_CAST(${number} AS ${sqlOf(type)})`;
    const isWhole = isInteger(type) || decimalOf(type)?.scale === 0;
    const code = isWhole && !isNumber ? `WHEN ${hasBareExponent(number)} THEN NULL ` : '';
    const isExact = (type === 'double' ? fitsDouble : keepsDigits)(number, value);
    return `CASE ${code}WHEN ${isFloating(type) ? `${isNotFinite(number)} OR ` : ''}${isExact} THEN ${value} END`;
  });
}

/** A cheap test that most well-written numbers pass, which shows that their bare cast `value` is exact. */
export function isPlainlyExact(text: string, value: string, type: PrimitiveType): string {
  const printsTheSame = `${value}::VARCHAR = ${text}`;
  // A double holds any 15 digits.
  const isShort = `strlen(${text}) <= 15 AND ${matches(text, '-?(0|[1-9]\\d*)(\\.\\d+)?')}`;
  if (type !== 'double') return printsTheSame;
  return `CASE WHEN ${isShort} THEN true WHEN ${printsTheSame} THEN true ELSE printf('%.17g', ${value}) = ${text} END`;
}
