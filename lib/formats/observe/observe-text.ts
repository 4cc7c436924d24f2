// A query that finds the kinds of value in each column of text.
import type { Session } from '../../engine/session.ts';
import { tidied } from '../convert/convert-text.ts';
import { Kind, type Numbers, NumberTrait, type Observed } from './observed.ts';
import { currencyOf, numberIn } from '../convert/text-amounts.ts';
import {
  isIso,
  isLocalDate,
  isShortYearDate,
  localToIso,
  withoutNanoseconds,
} from '../convert/text-dates.ts';
import {
  fitsDouble,
  hasBareExponent,
  isDoubtfulNumber,
  isNotFinite,
  matches,
  plainNumber,
} from '../convert/text-numbers.ts';

/** The usual spellings of values, roughly those that the quick conversions take. An error here only slows a load. */
export const USUAL =
  'true|false|-?(0|[1-9]\\d*)(\\.\\d*[1-9]|\\.\\d{1,6})?|[1-9]\\d{3}-\\d\\d-\\d\\d([T ]\\d\\d:.*)?';

/** An aggregate over numbers in SQL's spelling, which gives `Numbers`. */
export function observeNumbers(plain: string, isNumber: string, isText = false): string {
  const asDouble = `TRY_CAST(${plain} AS DOUBLE)`;
  const isExactIfWhole = `(NOT ${matches(plain, '-?\\d{1,38}')} OR TRY_CAST(${asDouble} AS HUGEINT) = TRY_CAST(${plain} AS HUGEINT))`;
  const traits = `CASE WHEN ${plain} IS NULL THEN if(${isNumber}, ${NumberTrait.unreadable}, 0)
    WHEN ${matches(plain, '-?\\d{1,15}')} THEN 0
    WHEN ${matches(plain, '-?\\d{0,7}\\.\\d{1,8}')} THEN ${NumberTrait.fraction}
    WHEN ${isNotFinite(plain)} THEN ${NumberTrait.fraction | NumberTrait.notFinite}
    ELSE if(${fitsDouble(plain, asDouble)} AND ${isExactIfWhole}, 0, ${NumberTrait.pastDouble})
      + CASE ${isText ? `WHEN ${hasBareExponent(plain)} THEN ${NumberTrait.bareExponent}` : ''}
        WHEN NOT ${matches(plain, '-?\\d+')} THEN ${NumberTrait.fraction}
        WHEN TRY_CAST(${plain} AS BIGINT) IS NULL THEN ${NumberTrait.pastLong} ELSE 0 END END`;
  const exponent = `coalesce(TRY_CAST(regexp_extract(${plain}, '[eE](.*)', 1) AS INTEGER), 0)`;
  const digits = (pattern: string, sign: string): string =>
    `greatest(0, max(strlen(regexp_extract(${plain}, '${pattern}', 1)) ${sign} ${exponent}))::INTEGER`;
  const zero = isText
    ? ` | if(regexp_matches(${plain}, '\\.\\d*0([eE]|$)'), ${NumberTrait.trailingZero}, 0)`
    : '';
  return `{'traits': bit_or((${traits})${zero})::INTEGER,
    'integerDigits': ${digits('^[-+]?0*(\\d*)', '+')}, 'scale': ${digits('\\.(\\d+)', '-')}}`;
}

export function temporalKind(text: string): string {
  return `if(contains(${text}, ':'), ${Kind.timestamp}, ${Kind.date})`;
}

export interface TextObservation {
  file: number;
  node: number;
  observed: Observed;
}

/** Classifies text cells. `cells` has the columns `file`, `node` and `cell`. */
export async function observeText(
  session: Session,
  cells: string,
  cutsNanoseconds = false,
): Promise<TextObservation[]> {
  const isNumber = 'coalesce(point, comma) IS NOT NULL';
  const kinds = `CASE WHEN ${isNumber}
      THEN CASE WHEN currency IS NOT NULL THEN ${Kind.number}
          ELSE ${Kind.bareNumber} + if(${isDoubtfulNumber('text')}, ${Kind.doubtfulNumber}, ${Kind.number}) END
        + if(point <> comma, ${Kind.eitherMark}, 0)
        + if(contains(text, ','), ${Kind.comma}, 0)
    WHEN text = '' THEN ${Kind.blank}
    WHEN lower(text) IN ('true', 'false') THEN ${Kind.boolean}
    WHEN ${isIso('text')} THEN ${temporalKind('text')}
    WHEN coalesce(day_first, month_first) IS NOT NULL THEN ${temporalKind('text')} + CASE
      WHEN month_first IS NULL THEN ${Kind.dayFirst} WHEN day_first IS NULL THEN ${Kind.monthFirst}
      WHEN day_first <> month_first THEN ${Kind.eitherOrder} ELSE 0 END
    WHEN ${isShortYearDate('text')} THEN ${temporalKind('text')} + ${Kind.shortYear}
    ELSE ${Kind.text} END`;
  const local = (order: 'DMY' | 'MDY'): string => `CASE WHEN is_local THEN ${localToIso('text', order)} END`;
  const rows = await session.rows<{
    file: number;
    node: number;
    kinds: number;
    point: Numbers;
    comma: Numbers;
    currencies: string[];
  }>(`
    WITH tidy AS (SELECT file, node, cell, ${tidied(cutsNanoseconds ? withoutNanoseconds('cell') : 'cell')} AS text FROM (${cells}) WHERE cell IS NOT NULL),
    sorted AS (SELECT *, CASE WHEN ${isLocalDate('text')} THEN NOT ${isIso('text')} END AS is_local, ${currencyOf('text')} AS currency FROM tidy),
    unsigned AS (SELECT *, if(currency IS NULL, text, ${numberIn('text')}) AS number FROM sorted),
    parsed AS (
      SELECT *, ${plainNumber('number', '.')} AS point, ${plainNumber('number', ',')} AS comma,
        ${local('DMY')} AS day_first, ${local('MDY')} AS month_first
      FROM unsigned)
    SELECT file::INTEGER AS file, node::INTEGER AS node, bit_or(${kinds} + if(${matches('cell', USUAL)}, 0, ${Kind.unusual}))::INTEGER AS kinds,
      ${observeNumbers('parsed.point', isNumber, true)} AS point, ${observeNumbers('parsed.comma', isNumber, true)} AS comma,
      list_sort(list_distinct([min(currency), max(currency)])) AS currencies
    FROM parsed GROUP BY parsed.file, parsed.node`);
  return rows.map(({ file, node, kinds: seen, point, comma, currencies }) => ({
    file,
    node,
    observed: {
      kinds: seen,
      numbers: { '.': point, ',': comma },
      ...(currencies.length > 0 && { currencies }),
    },
  }));
}
