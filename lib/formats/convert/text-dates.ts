// SQL that reads dates and timestamps from text.
import { bound, literal } from '../../base/quote.ts';
import type { PrimitiveType } from '../../protocol/schema/schema.ts';
import type { DateOrder, Reading } from './reading.ts';
import { INSTANT } from '../../values/sql-types.ts';
import { matches } from './text-numbers.ts';

const YEAR = '(?:000[1-9]|00[1-9]\\d|0[1-9]\\d\\d|[1-9]\\d{3})';
const OFFSET = '(?:Z| ?UTC|[-+](?:0\\d|1[0-4])(?::?[0-5]\\d)?)';
/** Delta holds microseconds, so any further digit must be zero. */
const CLOCK = '\\d\\d:\\d\\d(?::\\d\\d(?:\\.\\d{1,6}0*)?)?';
const ISO_DATE = `${YEAR}-\\d\\d-\\d\\d`;
const ISO = `${ISO_DATE}(?:[T ]${CLOCK}${OFFSET}?)?`;

const MONTH = '[A-Za-z]{3,9}\\.?';
const LOCAL_DATE = [
  `${YEAR}[-/]\\d\\d?[-/]\\d\\d?`,
  `${YEAR}\\.\\d\\d\\.\\d\\d`,
  `\\d\\d?/\\d\\d?/${YEAR}`,
  `\\d\\d?-\\d\\d?-${YEAR}`,
  `\\d\\d?\\.\\d\\d?\\.${YEAR}`,
  `\\d\\d?[- ]${MONTH}(?:-|,? )${YEAR}`,
  `${MONTH} \\d\\d?,? ${YEAR}`,
].join('|');
const SHORT_YEAR_DATE = `\\d\\d?/\\d\\d?/\\d\\d|\\d\\d\\.\\d\\d\\.\\d\\d|\\d\\d?-[A-Za-z]{3}-\\d\\d`;
const LOCAL_TIME = `(?:(?:T|,? +)(\\d?\\d:\\d\\d(?::\\d\\d(?:\\.\\d{1,6})?)?(?: ?[AaPp][Mm])?) ?(${OFFSET})?)?`;

const NAMED_MONTH_FORMATS = ['%d %b %Y', '%d %B %Y', '%b %d %Y', '%B %d %Y'];
const TIME_FORMATS = ['%H:%M:%S', '%H:%M', '%H:%M:%S.%f', '%I:%M:%S%p', '%I:%M%p', '%I:%M:%S.%f%p'];
const NUMERIC_FORMATS = { DMY: '%d %m %Y', MDY: '%m %d %Y', YMD: '%Y %m %d' };

/** A timestamp without its digits below a microsecond. Other text may change too, but does not become a timestamp. */
export function withoutNanoseconds(text: string): string {
  return `regexp_replace(${text}, '(:\\d\\d\\.\\d{6})\\d+', '\\1')`;
}

/** A cheap test that every date passes which is not ISO. */
export function mayBeLocalDate(text: string): string {
  return matches(text, `(?:${LOCAL_DATE}|${SHORT_YEAR_DATE})${LOCAL_TIME}`);
}

export function isIso(text: string): string {
  return `(${matches(text, ISO)} AND TRY_CAST(${text} AS ${INSTANT}) IS NOT NULL)`;
}

export function isLocalDate(text: string): string {
  return matches(text, `(?:${LOCAL_DATE})${LOCAL_TIME}`);
}

export function isShortYearDate(text: string): string {
  const formats = [...Object.values(NUMERIC_FORMATS), '%d %b %Y'].map((format) => format.replace('Y', 'y'));
  const date = `regexp_replace(regexp_extract(${text}, ${literal(`^(?:${SHORT_YEAR_DATE})`)}), '[-./]', ' ', 'g')`;
  return `(${matches(text, `(?:${SHORT_YEAR_DATE})${LOCAL_TIME}`)} AND try_strptime(${date}, ${literal(formats)}) IS NOT NULL)`;
}

/** `31/12/2026 9:30 PM` and the like as ISO text, or NULL where it is no date in this order. */
export function localToIso(text: string, order: DateOrder, hasDateFormat = false): string {
  const dates = hasDateFormat
    ? `${LOCAL_DATE}|${SHORT_YEAR_DATE}|\\d\\d?[-.]\\d\\d?[-.]\\d\\d|\\d{8}`
    : LOCAL_DATE;
  const pattern = literal(`^(${dates})${LOCAL_TIME}$`);
  const formats = [NUMERIC_FORMATS[order], NUMERIC_FORMATS.YMD, ...NAMED_MONTH_FORMATS];
  return bound('parts', `regexp_extract(${text}, ${pattern}, ['day', 'clock', 'zone'])`, (parts) => {
    const read = (list: string[]): string =>
      `try_strptime(regexp_replace(${parts}.day, '[-./, ]+', ' ', 'g'), ${literal(list)})`;
    const shortYear = [NUMERIC_FORMATS[order], '%d %b %Y'].map((format) => format.replace('Y', 'y'));
    const day = hasDateFormat
      ? `CASE WHEN ${matches(`${parts}.day`, '\\d{8}')} THEN ${read([NUMERIC_FORMATS[order].replaceAll(' ', '')])}
          WHEN regexp_matches(${parts}.day, '\\d{4}') THEN ${read(formats)} ELSE ${read(shortYear)} END`
      : read(formats);
    const clock = `try_strptime(replace(${parts}.clock, ' ', ''), ${literal(TIME_FORMATS)})::TIME::VARCHAR`;
    return `(${day})::DATE::VARCHAR || CASE WHEN ${parts}.clock = '' THEN '' ELSE ' ' || ${clock} || ${parts}.zone END`;
  });
}

export function toInstant(wallClock: string, timeZone: string): string {
  return timeZone === 'UTC'
    ? `make_timestamptz(epoch_us(${wallClock}))`
    : `timezone(${literal(timeZone)}, ${wallClock})`;
}

export function toWallClock(instant: string, timeZone: string): string {
  return timeZone === 'UTC'
    ? `make_timestamp(epoch_us(${instant}))`
    : `timezone(${literal(timeZone)}, ${instant})`;
}

/** The value of `text` as `type`, or NULL. A timestamp fits a date only at midnight, with no offset. */
export function parseTemporal(
  text: string,
  type: PrimitiveType,
  { order, hasDateFormat, timeZone }: Reading,
): string {
  const local = order
    ? localToIso(text, order, hasDateFormat)
    : bound(
        'day_first',
        localToIso(text, 'DMY'),
        (iso) => `CASE WHEN ${iso} = ${localToIso(text, 'MDY')} THEN ${iso} END`,
      );
  return bound('iso', `CASE WHEN ${matches(text, ISO)} THEN ${text} ELSE ${local} END`, (iso) => {
    const hasOffset = `regexp_matches(${iso}, ${literal(`:.*${OFFSET}$`)})`;
    const instant = `TRY_CAST(${iso} AS ${INSTANT})`;
    const wallClock = `TRY_CAST(${iso} AS TIMESTAMP)`;
    if (type === 'date')
      return `CASE WHEN NOT ${hasOffset} AND ${wallClock}::DATE = ${wallClock} THEN ${wallClock}::DATE END`;
    const zoned = toInstant(wallClock, timeZone);
    // Clocks skip an hour in spring, and no instant has a time within it.
    const exists =
      timeZone === 'UTC'
        ? 'true'
        : `NOT contains(${iso}, ':') OR ${toWallClock(zoned, timeZone)} = ${wallClock}`;
    return type === 'timestamp'
      ? `CASE WHEN ${hasOffset} THEN ${instant} WHEN ${exists} THEN ${zoned} END`
      : `CASE WHEN ${hasOffset} THEN ${toWallClock(instant, timeZone)} ELSE ${wallClock} END`;
  });
}

/** A cheap test that most ISO values pass, after which a bare cast is right or gives NULL. */
export function isPlainlyIso(text: string, type: PrimitiveType, timeZone: string): string {
  if (type === 'date') return `${text} LIKE '____-__-__' AND ${text} >= '1'`;
  if (type !== 'timestamp' || timeZone !== 'UTC') return 'false';
  const isWholeSecond = `${text} LIKE '____-__-_____:__:__Z' OR ${text} LIKE '____-__-_____:__:__'`;
  return `CASE WHEN ${text} < '1' THEN false WHEN ${isWholeSecond} THEN true ELSE ${matches(text, ISO)} END`;
}
