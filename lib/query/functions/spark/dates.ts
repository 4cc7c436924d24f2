// Spark's functions for dates and times.
import { present } from '../../../base/collections.ts';
import { literal } from '../../../base/quote.ts';
import type { Term } from '../../../values/spark-functions.ts';
import { readingFormat, writingFormat } from '../../../values/spark-patterns.ts';
import type { FunctionCall } from '../../check.ts';
import { argumentCount } from '../calls.ts';
import { byConstant, lastText, refusing, type SparkMacro, translated } from './macro.ts';

/** The two engines read such a text alike. Each also reads others, which the other refuses or takes otherwise. */
const ISO_TIME = String.raw`\d{4}-\d\d?-\d\d?(?:[ T](?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d{1,9})?(?:Z|[+-](?:0\d|1[0-7])(?::?[0-5]\d)?)?)?)?`;
const DEFAULT_PATTERN = 'yyyy-MM-dd HH:mm:ss';
const STRFTIME = "strftime(time, '%Y-%m-%d %H:%M:%S'), with its own codes";
const STRPTIME =
  "strptime(text, '%Y-%m-%d %H:%M:%S'), with its own codes, or try_strptime for null on a bad text";
const WEEKDAYS = ['sunday', 'monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday'];

/** A macro has no types, so each branch must bind for any. DuckDB keeps only the one that applies. */
function ifText(value: string, fromText: (text: string) => string, otherwise: string): string {
  return `(CASE WHEN typeof(${value}) = 'VARCHAR' THEN ${fromText(`${value}::VARCHAR`)} ELSE ${otherwise} END)`;
}

function ifMatching(name: string, text: string, accepted: string, value: string, instead: string): string {
  return `CASE WHEN NOT regexp_full_match(${text}, ${literal(accepted)}) THEN ${refusing(name, text, instead)} ELSE ${value} END`;
}

function isoTime(name: string, text: string): string {
  return ifMatching(
    name,
    text,
    ISO_TIME,
    `${text}::TIMESTAMPTZ`,
    'CAST(text AS TIMESTAMPTZ), TRY_CAST or strptime',
  );
}

/** Gives a date, time or text as a timestamp with no zone, in UTC. */
function timeOf(name: string, value: string): string {
  return ifText(value, (text) => `(${isoTime(name, text)})::TIMESTAMP`, `${value}::TIMESTAMP`);
}

/** Spark takes a text's day as it is written, whatever its offset. */
function dateOf(name: string, value: string): string {
  const day = (text: string): string =>
    ifMatching(
      name,
      text,
      ISO_TIME,
      `regexp_extract(${text}, '^[^ T]+')::DATE`,
      'CAST(text AS DATE), TRY_CAST or strptime',
    );
  return ifText(value, day, `${value}::DATE`);
}

function dateTerm(name: string, value: string): Term {
  return { sql: dateOf(name, value), type: 'date' };
}

/** Reads `x` by a pattern. As in Spark, the pattern counts only for a text. */
function parsed(name: string, pattern: string): string | undefined {
  const reading = readingFormat(pattern);
  if (!reading) return undefined;
  const { format, accepted, prefix, hasZone } = reading;
  const read = (text: string): string => {
    const withOffset = hasZone ? `regexp_replace(${text}, 'Z$', '+00:00')` : text;
    const time = `strptime(${literal(prefix)} || ${withOffset}, ${literal(format)})::TIMESTAMP`;
    return ifMatching(`${name} with the pattern ${pattern}`, text, accepted, time, STRPTIME);
  };
  return ifText('x', read, 'x::TIMESTAMP');
}

function byPattern(name: string, calls: FunctionCall[]): string {
  return `(${byConstant(calls, STRPTIME, (pattern) => parsed(name, pattern))})::TIMESTAMP`;
}

function formatted(calls: FunctionCall[], time: string): string {
  return byConstant(calls, STRFTIME, (pattern) => {
    const format = writingFormat(pattern);
    return format === undefined ? undefined : written(time, format);
  });
}

function written(time: string, format: string): string {
  return `strftime(${time}, ${literal(format)})`;
}

/** Rounds down, also before 1970, where `//` would round up. */
function flooredBy(micros: string, unit: number): string {
  return `((${micros} - (${micros} % ${unit} + ${unit}) % ${unit}) // ${unit})`;
}

function unixTimestamp(name: string): SparkMacro {
  // Unlike unix_seconds, this one rounds towards 1970.
  const seconds = (time: string): string => `epoch_us(${time}) // 1000000`;
  return (calls) =>
    `() AS ${seconds('now()')}, (x) AS ${seconds(present(parsed(name, DEFAULT_PATTERN)))}, (x, p) AS ${seconds(byPattern(name, calls))}`;
}

function toTimestamp(calls: FunctionCall[]): string {
  // DuckDB takes a constant such as '1700000000' for seconds.
  const numbers = calls
    .flatMap((call) => (argumentCount(call) === 1 ? (lastText(call) ?? []) : []))
    .filter((text) => !/\d-\d/.test(text));
  const ofSeconds = 'system.main.to_timestamp(x::DOUBLE)';
  return `(x) AS CASE WHEN typeof(x) = 'DATE' OR typeof(x) LIKE 'TIMESTAMP%' THEN x::TIMESTAMPTZ
    WHEN typeof(x) = 'VARCHAR' ${numbers.map((text) => `AND x::VARCHAR <> ${literal(text)}`).join(' ')}
    THEN ${isoTime('to_timestamp', 'x::VARCHAR')} ELSE ${ofSeconds} END,
    (x, p) AS ${byPattern('to_timestamp', calls)}::TIMESTAMPTZ`;
}

/** DuckDB's own function of this name takes three arguments. */
function besideBuiltIn(name: string, sql: string | undefined): string {
  return `(a, b) AS (${present(sql)}), (part, a, b) AS system.main.${name}(part, a, b)`;
}

function daysBetween(name: string): string {
  return besideBuiltIn(
    name,
    `${present(translated('datediff', dateTerm(name, 'a'), dateTerm(name, 'b')))}::INTEGER`,
  );
}

function monthsBetween(): string {
  const [a, b] = [timeOf('months_between', 'a'), timeOf('months_between', 'b')];
  const months =
    "(year(pair['later']) - year(pair['earlier'])) * 12 + month(pair['later']) - month(pair['earlier'])";
  const secondsInMonth = (time: string): string =>
    `(day(${time}) * 86400 + hour(${time}) * 3600 + minute(${time}) * 60 + second(${time}))`;
  const isWhole =
    "day(pair['later']) = day(pair['earlier']) OR (pair['later']::DATE = last_day(pair['later']) AND pair['earlier']::DATE = last_day(pair['earlier']))";
  const exact = `${months} + (${secondsInMonth("pair['later']")} - ${secondsInMonth("pair['earlier']")}) / ${31 * 86_400}`;
  return `(a, b) AS list_transform([{'later': ${a}, 'earlier': ${b}}],
    lambda pair: CASE WHEN ${isWhole} THEN ${months} ELSE floor((${exact}) * 1e8 + 0.5) / 1e8 END)[1]`;
}

function nextDay(calls: FunctionCall[]): string {
  const day = dateOf('next_day', 'x');
  return `(x, p) AS ${byConstant(calls, 'day + (7 + weekday - dayofweek(day) - 1) % 7 + 1', (text) => {
    const weekday = WEEKDAYS.findIndex((name) =>
      [name, name.slice(0, 2), name.slice(0, 3)].includes(text.toLowerCase()),
    );
    return weekday < 0 ? undefined : `${day} + ((${weekday + 6} - dayofweek(${day})) % 7 + 1)::INTEGER`;
  })}`;
}

/** Spark cuts a fraction off, where a cast would round it. */
const WHOLE_SECONDS = 'make_timestamp(trunc(x::DOUBLE)::BIGINT * 1000000)';

export const DATE_MACROS: Record<string, SparkMacro> = {
  to_date: (calls) => `(x) AS ${dateOf('to_date', 'x')}, (x, p) AS ${byPattern('to_date', calls)}::DATE`,
  to_timestamp: toTimestamp,
  date_format: (calls) => `(x, p) AS ${formatted(calls, timeOf('date_format', 'x'))}`,
  from_unixtime: (calls) =>
    `(x) AS ${written(WHOLE_SECONDS, present(writingFormat(DEFAULT_PATTERN)))}, (x, p) AS ${formatted(calls, WHOLE_SECONDS)}`,
  unix_timestamp: unixTimestamp('unix_timestamp'),
  to_unix_timestamp: unixTimestamp('to_unix_timestamp'),
  unix_seconds: `(x) AS ${flooredBy('epoch_us(x::TIMESTAMPTZ)', 1_000_000)}`,
  unix_millis: `(x) AS ${flooredBy('epoch_us(x::TIMESTAMPTZ)', 1000)}`,
  unix_micros: '(x) AS epoch_us(x::TIMESTAMPTZ)',
  unix_date: "(x) AS (x::DATE - DATE '1970-01-01')::INTEGER",
  date_from_unix_date: "(x) AS DATE '1970-01-01' + x",
  timestamp_seconds: '(x) AS make_timestamp(trunc(x * 1000000::BIGINT)::BIGINT)::TIMESTAMPTZ',
  timestamp_millis: '(x) AS make_timestamp(x * 1000::BIGINT)::TIMESTAMPTZ',
  timestamp_micros: '(x) AS make_timestamp(x + 0::BIGINT)::TIMESTAMPTZ',
  datediff: daysBetween('datediff'),
  date_diff: daysBetween('date_diff'),
  date_sub: besideBuiltIn(
    'date_sub',
    translated('date_sub', dateTerm('date_sub', 'a'), { sql: 'b', type: 'integer' }),
  ),
  dateadd: `(a, b) AS ${present(translated('date_add', dateTerm('dateadd', 'a'), { sql: 'b', type: 'integer' }))}`,
  add_months: `(x, n) AS (${dateOf('add_months', 'x')} + to_months(n))::DATE`,
  months_between: monthsBetween(),
  next_day: nextDay,
  curdate: `() AS ${present(translated('current_date'))}`,
  current_timezone: "() AS 'UTC'",
};
