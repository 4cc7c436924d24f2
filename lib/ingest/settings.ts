// The `silt.ingest.…` table properties.
import type { DecimalMark } from '../formats/observe/observed.ts';
import type { DateOrder } from '../formats/convert/reading.ts';
import type { Configuration } from '../protocol/actions.ts';
import { INTERVAL, matching, oneOf, type PropertyRule } from '../protocol/properties.ts';
import { columnName } from '../protocol/schema.ts';
import { isPassedOver } from './landing/landing-path.ts';

const PREFIX = 'silt.ingest.';

/** Marks a table that takes its columns from its files. */
export const INFERS_COLUMNS = 'silt.infersColumns';

/** `format=debezium`. The source's log orders its rows, so `mode` and `sequenceBy` have no say. */
export interface Mirror {
  key: string[];
  /** By column, in lower case: how an envelope with no schema encodes it. */
  sentAs: Map<string, string>;
  /** `schema.table`, or `*` for any. The first load sets it. */
  sourceTable?: string;
  /** When the source began a new log, or that only positions count. */
  newLog?: number | 'never';
}

export interface IngestSettings {
  mirror?: Mirror;
  mode?: string;
  key: string[];
  sequenceBy: string[];
  marker?: string;
  /** What becomes of a folder's untouched parts, in a directory that has newly named ones. */
  oldParts?: 'keep' | 'drop';
  quarantinesRows: boolean;
  /** `infer` adds columns too, but takes a file that swaps one column for another as a mistake. */
  newColumns: 'infer' | 'add' | 'reject';
  /** From a header's column name, in lower case, to the table's column. */
  rename: Map<string, string>;
  encoding: string;
  timeZone: string;
  dateOrder?: DateOrder;
  decimalMark?: DecimalMark;
  /** By a column's name or a nested field's path, in lower case: the unit in which its numbers count durations. */
  durationUnits: Map<string, string>;
  nullValues: string[];
  header?: true | string[];
  footerRows?: number;
  sheet?: string;
  /** A setting whose value this release does not know. */
  unsupported?: string;
}

function listOf(text: string | undefined): string[] {
  return (text ?? '')
    .split(',')
    .map((item) => item.trim())
    .filter((item) => item !== '');
}

/** `DMY`, `dd/MM/yyyy` and `%d/%m/%Y` all come to the order of the three parts. */
function dateOrderOf(format: string): DateOrder | undefined {
  const letters =
    format
      .toUpperCase()
      .replace(/%[BH]/, (month) => (month === '%B' ? 'M' : month))
      .match(/[DMY]/g) ?? [];
  const order = [...new Set(letters)].join('');
  return (['DMY', 'MDY', 'YMD'] as const).find((candidate) => candidate === order);
}

function encodingOf(label: string): string {
  return new TextDecoder(label.replace(/^latin-1$/i, 'latin1')).encoding;
}

function succeeds(expected: string, attempt: (value: string) => unknown): PropertyRule {
  const accepts = (value: string): boolean => {
    try {
      return attempt(value) !== undefined;
    } catch {
      return false;
    }
  };
  return { expected, accepts };
}

const NAMES = matching('a list of names', /[^,\s]/);

const RULES: Record<string, PropertyRule> = {
  mode: oneOf('append', 'replace', 'snapshot'),
  key: NAMES,
  sequenceBy: NAMES,
  newColumns: oneOf('add', 'reject'),
  rename: matching("a list such as 'new_header:column'", /^[^,]+:[^,:]+(,[^,]+:[^,:]+)*$/),
  encoding: succeeds("an encoding such as 'windows-1252' or 'utf-16le'", encodingOf),
  timeZone: succeeds("a zone such as 'Europe/Oslo'", (timeZone) =>
    /^[a-z]/i.test(timeZone) ? new Intl.DateTimeFormat('en', { timeZone }) : undefined,
  ),
  dateFormat: succeeds("'DMY', 'MDY', 'YMD' or a pattern such as 'dd/MM/yyyy'", dateOrderOf),
  decimalMark: oneOf('.', ','),
  durationUnit: matching("a list such as 'took:ns', of s, ms, us or ns", /^([^,]+: *[mun]?s *(,|$))+$/),
  nullValues: matching("a list such as 'N/A,-'", /^/),
  header: {
    expected: "'true' or a list of names",
    accepts: (value) => NAMES.accepts(value) && value.toLowerCase() !== 'false',
  },
  footerRows: matching('a whole number up to 9999', /^\d{1,4}$/),
  sheet: matching("a sheet's name", /\S/),
  badRows: oneOf('reject', 'quarantine'),
  format: oneOf('debezium'),
  sentAs: matching(
    "a list such as 'created:milliseconds, price:base64', of milliseconds, microseconds, nanoseconds, base64 or text",
    /^([^,]+: *((milli|micro|nano)seconds|base64|text) *(,|$))+$/i,
  ),
  sourceTable: matching("a name such as 'public.orders', or '*'", /\S/),
  newLog: {
    expected: "a time with its zone, such as '2026-12-31T08:00:00Z', or 'never'",
    accepts: (text) =>
      text === 'never' || (/^\d{4}-.+T.+(Z|[+-]\d\d:\d\d)$/.test(text) && Date.parse(text) > 0),
  },
  marker: {
    expected: "a file's name, such as '_SUCCESS'",
    accepts: (name) => /^[^/*]+$/.test(name) && !isPassedOver(`folder/${name}`),
  },
  oldParts: oneOf('keep', 'drop'),
  expectEvery: INTERVAL,
};

export const INGEST_PROPERTIES = Object.fromEntries(
  Object.entries(RULES).map(([name, rule]) => [PREFIX + name, rule]),
);

/** From `name:value, …`, by the name of the column in lower case. */
function pairsOf(text: string | undefined): [string, string][] {
  return listOf(text).map((pair) => {
    const colon = pair.lastIndexOf(':');
    return [columnName(pair.slice(0, colon), 0).toLowerCase(), columnName(pair.slice(colon + 1), 0)];
  });
}

export function settingsOf(configuration: Configuration): IngestSettings {
  // Another engine may have set anything.
  const invalid = Object.keys(RULES).find(
    (name) => PREFIX + name in configuration && !RULES[name]?.accepts(configuration[PREFIX + name] ?? ''),
  );
  const get = (name: string): string | undefined => (invalid ? undefined : configuration[PREFIX + name]);
  const [header, footerRows, dateFormat] = [get('header'), get('footerRows'), get('dateFormat')];
  const sentAs = new Map(pairsOf(get('sentAs')?.toLowerCase()));
  const stated = get('newLog');
  const newLog: Mirror['newLog'] = stated === undefined || stated === 'never' ? stated : Date.parse(stated);
  const mirror = get('format')
    ? { key: listOf(get('key')), sentAs, sourceTable: get('sourceTable'), newLog }
    : undefined;
  return {
    mirror,
    mode: mirror ? 'append' : get('mode'),
    key: mirror ? [] : listOf(get('key')),
    sequenceBy: mirror ? [] : listOf(get('sequenceBy')),
    marker: configuration[`${PREFIX}marker`],
    oldParts: get('oldParts') as IngestSettings['oldParts'],
    quarantinesRows: get('badRows') === 'quarantine',
    newColumns:
      (get('newColumns') as 'add' | 'reject' | undefined) ??
      (mirror ? 'add' : configuration[INFERS_COLUMNS] === 'true' ? 'infer' : 'reject'),
    rename: new Map(pairsOf(get('rename'))),
    encoding: encodingOf(get('encoding') ?? 'utf-8'),
    timeZone: get('timeZone') ?? 'UTC',
    dateOrder: dateFormat === undefined ? undefined : dateOrderOf(dateFormat),
    decimalMark: get('decimalMark') as DecimalMark | undefined,
    durationUnits: new Map(pairsOf(get('durationUnit'))),
    nullValues: listOf(get('nullValues')),
    header: header === undefined ? undefined : header.toLowerCase() === 'true' || listOf(header),
    footerRows: footerRows === undefined ? undefined : Number(footerRows),
    sheet: get('sheet'),
    unsupported: invalid && `${PREFIX}${invalid}`,
  };
}

/** Whether one path's upload can displace the rows of another's. */
export function isOrderedAcrossPaths({ mode, key }: IngestSettings): boolean {
  return mode === 'snapshot' || key.length > 0;
}
