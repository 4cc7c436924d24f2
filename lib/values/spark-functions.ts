// Spark's functions and casts in DuckDB's SQL. Each is here only for the types on which the two agree.
import { literal } from '../base/quote.ts';
import {
  type DataType,
  decimalOf,
  isFloating,
  isInteger,
  isNumeric,
  isTemporal,
  type PrimitiveType,
} from '../protocol/schema/schema.ts';
import { writingFormat } from './spark-patterns.ts';
import { sqlOf } from './sql-types.ts';

export interface Term {
  sql: string;
  type: DataType;
  /** The content of a string constant. */
  text?: string;
}

const UNITS = /^(year|quarter|month|week|day|hour|minute|second)$/i;

const isText = (type: DataType): boolean => type === 'string';
const isAny = (): boolean => true;
const isDateLike = (type: DataType): boolean => isTemporal(type);

export function castTerm(term: Term, type: PrimitiveType): Term | undefined {
  const from = term.type;
  const cast = (sql: string): Term => ({ sql: `CAST(${sql} AS ${sqlOf(type)})`, type });
  if (from === type || from === 'void') return cast(term.sql);
  // Spark cuts a fraction off where DuckDB would round it.
  if (isInteger(type))
    return isInteger(from) || from === 'boolean'
      ? cast(term.sql)
      : isNumeric(from)
        ? cast(`trunc(${term.sql})`)
        : undefined;
  if (isFloating(type)) return isNumeric(from) ? cast(term.sql) : undefined;
  if (decimalOf(type)) return isInteger(from) || decimalOf(from) ? cast(term.sql) : undefined;
  if (type === 'string')
    return isInteger(from) || from === 'date' || from === 'boolean' ? cast(term.sql) : undefined;
  return isTemporal(type) && (isTemporal(from) || term.text !== undefined) ? cast(term.sql) : undefined;
}

/** The type that terms have together, where no engine could think otherwise. */
export function commonType(terms: readonly Term[]): DataType | undefined {
  const types = terms.map(({ type }) => type).filter((type) => type !== 'void');
  const [first = 'void'] = types;
  if (types.every((type) => type === first)) return first;
  if (types.every(isNumeric)) {
    const widest = (['long', 'integer', 'short'] as const).find((type) => types.includes(type));
    return types.some(isFloating) ? 'double' : (types.find(decimalOf) ?? widest);
  }
  const times = terms.filter(({ type }) => isTemporal(type));
  return terms.every(({ type, text }) => isTemporal(type) || type === 'void' || text !== undefined)
    ? (times.find(({ type }) => type !== 'date') ?? times[0])?.type
    : undefined;
}

/** Each term as `type`. Left alone, DuckDB would narrow a constant to the type of the column beside it. */
export function promoted(terms: readonly Term[], type: DataType): string[] {
  return terms.map(({ sql }) => (type === 'double' || isInteger(type) ? `${sql}::${sqlOf(type)}` : sql));
}

type Translation = (terms: Term[]) => Term | undefined;

function taking(
  tests: ((type: DataType) => boolean)[],
  type: DataType | 'same',
  sql: (...values: string[]) => string,
): Translation {
  return (terms) =>
    terms.length === tests.length &&
    terms.every((term, index) => term.type === 'void' || tests[index]?.(term.type))
      ? {
          sql: sql(...terms.map((term) => term.sql)),
          type: type === 'same' ? (terms[0]?.type ?? 'void') : type,
        }
      : undefined;
}

const part = (name: string): Translation =>
  taking([isDateLike], 'integer', (value) => `${name}(${value}::TIMESTAMP)`);
const trimming = (name: string): Translation =>
  taking([isText], 'string', (value) => `${name}(${value}, ' ')`);
const toDate: Translation = ([term, ...more]) =>
  term && more.length === 0 ? castTerm(term, 'date') : undefined;
const length = taking([isText], 'integer', (value) => `length(${value})`);
const now = taking([], 'timestamp', () => 'now()');

/** Spark maps these letters to several, or by their place in the word. DuckDB maps one to one. */
const SPECIAL_CASING = {
  upper: '[ŉǰΐΰևẖ-ẚὐὒὔὖᾀ-ᾯᾲ-ᾴᾶᾷᾼῂ-ῄῆῇῌῒ\\x{1FD3}ῖῗῢ-ῤῦῧῲ-ῴῶῷῼﬀ-ﬗ]',
  lower: '[İΣ]',
};

const casing = (name: 'upper' | 'lower'): Translation =>
  taking([isText], 'string', (value) => {
    const refusal = literal(`Siltlake cannot be sure to work out ${name}() as Spark does for: `);
    const simple = name === 'upper' ? `replace(${value}, 'ß', 'SS')` : value;
    return `(CASE WHEN regexp_matches(${value}, ${literal(SPECIAL_CASING[name])}) THEN error(${refusal} || ${value}) ELSE ${name}(${simple}) END)`;
  });

const choosing =
  (name: string): Translation =>
  (terms) => {
    const type = terms.length > 0 && commonType(terms);
    return type ? { sql: `${name}(${promoted(terms, type).join(', ')})`, type } : undefined;
  };
const coalesce = choosing('coalesce');

/** The part of Java's patterns that RE2 has too: plain classes, groups, anchors and greedy counts. */
const SHARED_PATTERN =
  /^(?:\\[dDwW\W]|\[\^?(?:\\[dw\W]|(?!&&)[^\\[\]])+\]|\((?:\?:|(?!\?))|(?:[*+?]|\{\d{1,3}(?:,\d{0,3})?\})(?![*+?{])|[^\\[\](*+?{}$])*\$?$/u;
const LINE_ENDS = String.raw`\n\r\x{85}\x{2028}\x{2029}`;

const regexpLike: Translation = ([value, pattern, ...more]) => {
  if (value?.type !== 'string' || pattern?.text === undefined || more.length > 0) return undefined;
  if (!SHARED_PATTERN.test(pattern.text)) return undefined;
  // To Java, more characters end a line, and `$` also matches before the last line end.
  const spelled: Record<string, string> = { '.': `[^${LINE_ENDS}]`, $: `(?:\\r\\n|[${LINE_ENDS}])?$` };
  const text = pattern.text.replace(/\\.|\[(?:\\.|[^\]])+\]|[.$]/gsu, (piece) => spelled[piece] ?? piece);
  return { sql: `regexp_matches(${value.sql}, ${literal(text)})`, type: 'boolean' };
};

// A double is rounded by its shortest digits in Spark, and by its exact value in DuckDB.
const round: Translation = ([value, digits, ...more]) =>
  value && decimalOf(value.type) && /^\d+$/.test(digits?.sql ?? '0') && more.length === 0
    ? { sql: `round(${value.sql}, ${digits?.sql ?? 0})`, type: value.type }
    : undefined;

// The two count differently from a position below 1.
const substring: Translation = (terms) =>
  terms[0]?.type === 'string' &&
  [2, 3].includes(terms.length) &&
  terms.slice(1).every(({ sql }) => /^[1-9]\d*$/.test(sql))
    ? { sql: `substring(${terms.map(({ sql }) => sql).join(', ')})`, type: 'string' }
    : undefined;

function truncated(unit: Term | undefined, value: Term | undefined, type: PrimitiveType): Term | undefined {
  const name =
    { yyyy: 'year', yy: 'year', mm: 'month', mon: 'month', dd: 'day' }[unit?.text?.toLowerCase() ?? ''] ??
    unit?.text ??
    '';
  if (
    !value ||
    !isTemporal(value.type) ||
    !UNITS.test(name) ||
    (type === 'date' && !/year|quarter|month|week/i.test(name))
  )
    return undefined;
  return { sql: `date_trunc(${literal(name)}, ${value.sql}::TIMESTAMP)::${sqlOf(type)}`, type };
}

export const SPARK_FUNCTIONS = new Map<string, Translation>(
  Object.entries<Translation>({
    year: part('year'),
    quarter: part('quarter'),
    month: part('month'),
    day: part('day'),
    dayofmonth: part('day'),
    dayofyear: part('dayofyear'),
    hour: part('hour'),
    minute: part('minute'),
    second: part('second'),
    date: toDate,
    to_date: toDate,
    date_trunc: ([unit, value]) => truncated(unit, value, 'timestamp'),
    trunc: ([value, unit]) => truncated(unit, value, 'date'),
    date_format: ([value, pattern]) => {
      const format = writingFormat(pattern?.text ?? '');
      return value && isTemporal(value.type) && format !== undefined
        ? { sql: `strftime(${value.sql}::TIMESTAMP, ${literal(format)})`, type: 'string' }
        : undefined;
    },
    date_add: taking(
      [(type) => type === 'date', isInteger],
      'date',
      (day, days) => `(${day} + ${days}::INTEGER)`,
    ),
    date_sub: taking(
      [(type) => type === 'date', isInteger],
      'date',
      (day, days) => `(${day} - ${days}::INTEGER)`,
    ),
    datediff: taking([isDateLike, isDateLike], 'integer', (end, start) => `(${end}::DATE - ${start}::DATE)`),
    current_date: taking([], 'date', () => 'now()::DATE'),
    current_timestamp: now,
    now,
    upper: casing('upper'),
    lower: casing('lower'),
    trim: trimming('trim'),
    ltrim: trimming('ltrim'),
    rtrim: trimming('rtrim'),
    length,
    char_length: length,
    substring,
    substr: substring,
    concat: (terms) => {
      const texts = terms.flatMap((term) => castTerm(term, 'string')?.sql ?? []);
      return texts.length > 0 && texts.length === terms.length
        ? { sql: `(${texts.join(' || ')})`, type: 'string' }
        : undefined;
    },
    startswith: taking([isText, isText], 'boolean', (value, start) => `starts_with(${value}, ${start})`),
    endswith: taking([isText, isText], 'boolean', (value, end) => `ends_with(${value}, ${end})`),
    contains: taking([isText, isText], 'boolean', (value, inner) => `contains(${value}, ${inner})`),
    abs: taking([isNumeric], 'same', (value) => `abs(${value})`),
    floor: taking([isNumeric], 'long', (value) => `floor(${value})::BIGINT`),
    ceil: taking([isNumeric], 'long', (value) => `ceil(${value})::BIGINT`),
    isnull: taking([isAny], 'boolean', (value) => `(${value} IS NULL)`),
    isnotnull: taking([isAny], 'boolean', (value) => `(${value} IS NOT NULL)`),
    coalesce,
    nvl: coalesce,
    ifnull: coalesce,
    greatest: choosing('greatest'),
    least: choosing('least'),
    round,
    regexp_like: regexpLike,
  }),
);
