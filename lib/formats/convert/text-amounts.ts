// SQL that parts an amount of money, such as `($1,234.50)` or `9,00 €`, into its currency sign and its number.
import { literal } from '../../base/quote.ts';
import { matches } from './text-numbers.ts';

/** Any of Unicode's currency signs. Letters tell some apart, as in `R$` and `CN¥`. */
const SIGN = '(?:[A-Z]{1,3}[$¥]|\\p{Sc})';
const GAP = '[ \u00a0\u202f]*';
const DIGITS = "[.,]?\\d(?:[\\d.,'’ \u00a0\u202f]*\\d)?";
/** The accounting format of spreadsheets writes zero as a dash. */
const NUMBER = `(?:[-+]?${DIGITS}|${DIGITS}-|\\(${DIGITS}\\)|-)`;
const AMOUNT = [
  `${SIGN}${GAP}${NUMBER}`,
  `${NUMBER}${GAP}${SIGN}`,
  `[-+]${GAP}${SIGN}${GAP}${DIGITS}`,
  `\\(${SIGN}${GAP}${DIGITS}\\)`,
  `\\(${DIGITS}${GAP}${SIGN}\\)`,
].join('|');

/** The sign, or NULL where `text` is no amount. */
export function currencyOf(text: string): string {
  return `CASE WHEN ${matches(text, AMOUNT)} THEN regexp_extract(${text}, ${literal(SIGN)}) END`;
}

/** The number in an amount. Beside a currency sign, brackets or a last `-` can only mean that it is negative. */
export function numberIn(amount: string): string {
  const bare = `regexp_replace(${amount}, ${literal(`${GAP}${SIGN}${GAP}`)}, '')`;
  const signed = `regexp_replace(${bare}, '^\\((.*)\\)$|^(.+)-$', '-\\1\\2')`;
  return `regexp_replace(ltrim(${signed}, '+'), '^-$', '0')`;
}

/** For messages: the parts of a value that is an amount. */
export function amountIn(value: string): { sign: string; number: string } | undefined {
  const signed = new RegExp(`^(?:${AMOUNT})$`, 'u').test(value) && new RegExp(SIGN, 'u').exec(value);
  return signed ? { sign: signed[0], number: value.replace(signed[0], '').trim() } : undefined;
}
