// Reads the `silt.ingest.…` table properties, which protocol/properties/property-registry.ts declares.
import type { DecimalMark } from '../formats/observe/observed.ts';
import type { DateOrder } from '../formats/convert/reading.ts';
import type { Configuration } from '../protocol/actions.ts';
import { propertyText } from '../protocol/properties/properties.ts';
import { SETTABLE_PROPERTIES } from '../protocol/properties/property-registry.ts';
import { characterOf, dateOrderOf, encodingOf, patternsOf } from '../protocol/properties/property-types.ts';
import { columnName } from '../protocol/schema/schema.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { live } from '../table/table.ts';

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
  /** The format of every file. Unset, each file's name or content decides. */
  format?: string;
  mode?: string;
  key: string[];
  sequenceBy: string[];
  marker?: string;
  /** Patterns of paths that get no receipt. */
  ignore: string[];
  /** What becomes of a folder's untouched parts, in a directory that has newly named ones. */
  oldParts?: 'keep' | 'drop';
  quarantinesRows: boolean;
  /** `infer` adds columns too, but takes a file that swaps one column for another as a mistake. */
  newColumns: 'infer' | 'add' | 'reject';
  /** From a header's column name, in lower case, to the table's column. */
  rename: Map<string, string>;
  encoding: string;
  delimiter?: string;
  /** Empty where quotes are plain text. */
  quote?: string;
  escape?: string;
  comment?: string;
  timeZone: string;
  dateOrder?: DateOrder;
  decimalMark?: DecimalMark;
  cutsNanoseconds: boolean;
  /** By a column's name or a nested field's path, in lower case: the unit in which its numbers count durations. */
  durationUnits: Map<string, string>;
  nullValues: string[];
  header?: true | string[];
  footerRows?: number;
  sheet?: string;
  /** The dotted path to the records in JSON or XML. */
  records?: string;
  keepsNestedAsJson: boolean;
  /** A setting whose value this release does not know. */
  unsupported?: string;
}

function listOf(text: string | undefined): string[] {
  return (text ?? '')
    .split(',')
    .map((item) => item.trim())
    .filter((item) => item !== '');
}

const INGEST_PROPERTIES = [...SETTABLE_PROPERTIES].filter(([key]) => key.startsWith(PREFIX));

export function hasIngestProperties(configuration: Configuration): boolean {
  return INGEST_PROPERTIES.some(([key]) => key in configuration);
}

/** From `name:value, …`, by the name of the column in lower case. */
function pairsOf(text: string | undefined): [string, string][] {
  return listOf(text).map((pair) => {
    const colon = pair.lastIndexOf(':');
    return [columnName(pair.slice(0, colon), 0).toLowerCase(), columnName(pair.slice(colon + 1), 0)];
  });
}

export function settingsOf(configuration: Configuration): IngestSettings {
  // Another engine may have set anything. One value that cannot be read puts the defaults in place of them all.
  const [invalid] =
    INGEST_PROPERTIES.find(
      ([key, type]) => key in configuration && !type.accepts(configuration[key] ?? ''),
    ) ?? [];
  const valid = invalid ? {} : configuration;
  const get = (name: string): string | undefined => valid[PREFIX + name];
  const [header, footerRows, dateFormat] = [get('header'), get('footerRows'), get('dateFormat')];
  const character = (name: string): string | undefined => characterOf(get(name) ?? '');
  const sentAs = new Map(pairsOf(get('sentAs')?.toLowerCase()));
  const stated = get('newLog');
  const newLog: Mirror['newLog'] = stated === undefined || stated === 'never' ? stated : Date.parse(stated);
  const mirror =
    get('format') === 'debezium'
      ? { key: listOf(get('key')), sentAs, sourceTable: get('sourceTable'), newLog }
      : undefined;
  return {
    mirror,
    format: mirror ? undefined : get('format'),
    mode: mirror ? 'append' : get('mode'),
    key: mirror ? [] : listOf(get('key')),
    sequenceBy: mirror ? [] : listOf(get('sequenceBy')),
    marker: configuration[`${PREFIX}marker`],
    ignore: patternsOf(get('ignore') ?? ''),
    oldParts: get('oldParts') as IngestSettings['oldParts'],
    quarantinesRows: get('badRows') === 'quarantine',
    newColumns:
      (get('newColumns') as 'add' | 'reject' | undefined) ??
      (mirror ? 'add' : configuration[INFERS_COLUMNS] === 'true' ? 'infer' : 'reject'),
    rename: new Map(pairsOf(get('rename'))),
    encoding: encodingOf(propertyText(valid, 'silt.ingest.encoding')),
    delimiter: character('delimiter'),
    quote: get('quote') === 'none' ? '' : character('quote'),
    escape: character('escape'),
    comment: character('comment'),
    timeZone: propertyText(valid, 'silt.ingest.timeZone'),
    dateOrder: dateFormat === undefined ? undefined : dateOrderOf(dateFormat),
    decimalMark: get('decimalMark') as DecimalMark | undefined,
    cutsNanoseconds: get('cutNanoseconds')?.toLowerCase() === 'true',
    durationUnits: new Map(pairsOf(get('durationUnit'))),
    nullValues: listOf(get('nullValues')),
    header: header === undefined ? undefined : header.toLowerCase() === 'true' || listOf(header),
    footerRows: footerRows === undefined ? undefined : Number(footerRows),
    sheet: get('sheet'),
    records: get('records'),
    keepsNestedAsJson: get('nested') === 'json',
    unsupported: invalid,
  };
}

/** A table that is dropped, or not yet there, has the defaults. */
export function settingsAt(latest: Snapshot | undefined): IngestSettings {
  return settingsOf(live(latest)?.metadata.configuration ?? {});
}

/** Whether one path's upload can displace the rows of another's. */
export function isOrderedAcrossPaths({ mode, key }: IngestSettings): boolean {
  return mode === 'snapshot' || key.length > 0;
}
