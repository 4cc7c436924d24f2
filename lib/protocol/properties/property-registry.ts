// Every table property that Siltlake knows. To add one, give it an entry here and read it where it is needed:
// SQL, clones, restores and column changes all take their rules from this list.
import { UNFINISHED_NAME } from '../../base/plain-name.ts';
import {
  BOOLEAN,
  CHARACTER,
  dateOrderOf,
  encodingOf,
  INTERVAL,
  isPathPattern,
  matching,
  NAMES,
  oneOf,
  patternsOf,
  type PropertyType,
  succeeds,
} from './property-types.ts';

export interface Property {
  /** What a statement may set it to. Without a type, only Siltlake or another engine writes it. */
  type?: PropertyType;
  default?: string;
  /** A clone leaves it out, because it describes the source's log or feed and not its rows. */
  notCloned?: true;
  /** It describes the log and not one definition, so it outlasts a REPLACE or RESTORE. A new table starts without it. */
  outlastsReplace?: true;
  /** Setting it raises the table's protocol, and the property itself is not stored. */
  raisesProtocol?: true;
  /**
   * How its value lists columns. RENAME COLUMN rewrites the list, and DROP COLUMN refuses a column that is in it.
   * `paths` are nested fields in Spark's spelling, and `renames` are `header:column` pairs.
   * `headers` describe the files, which may go on having a column that was dropped.
   */
  columns?: 'names' | 'paths' | 'renames' | 'headers';
}

export const FEATURE_PREFIX = 'delta.feature.';
export const FILE_SIZE = /^([1-9]\d{0,11}) ?([kmg]?)b?$/i;

const FEATURES =
  'allowColumnDefaults appendOnly changeDataFeed checkConstraints columnMapping deletionVectors generatedColumns identityColumns timestampNtz typeWidening variantType';
const FEATURE: Property = { type: oneOf('supported', 'enabled'), raisesProtocol: true };

/** A key that ends in `*` stands for every key that starts so and has no entry of its own. */
const PROPERTIES = {
  'delta.compatibility.symlinkFormatManifest.enabled': { type: BOOLEAN },
  'delta.appendOnly': { type: BOOLEAN },
  'delta.checkpointInterval': { type: matching('a whole number above 0', /^[1-9]\d{0,8}$/), default: '10' },
  'delta.columnMapping.mode': { type: oneOf('none', 'name', 'id') },
  'delta.dataSkippingNumIndexedCols': {
    type: matching('a whole number, or -1 for all', /^(-1|\d{1,9})$/),
    default: '32',
  },
  'delta.dataSkippingStatsColumns': { columns: 'paths' },
  'delta.deletedFileRetentionDuration': { type: INTERVAL, default: 'interval 7 days' },
  'delta.enableChangeDataFeed': { type: BOOLEAN },
  'delta.enableDeletionVectors': { type: BOOLEAN },
  'delta.enableTypeWidening': { type: BOOLEAN },
  'delta.isolationLevel': { type: oneOf('Serializable', 'WriteSerializable') },
  'delta.logRetentionDuration': { type: INTERVAL, default: 'interval 30 days' },
  'delta.minReaderVersion': { type: oneOf('1', '2', '3'), raisesProtocol: true },
  'delta.minWriterVersion': { type: matching('1 to 7', /^[1-7]$/), raisesProtocol: true },
  ...Object.fromEntries(FEATURES.split(' ').map((feature) => [FEATURE_PREFIX + feature, FEATURE])),
  'delta.enableRowTracking': { notCloned: true },
  'delta.rowTracking*': { notCloned: true },
  'delta.enableInCommitTimestamps': { outlastsReplace: true },
  'delta.inCommitTimestamp*': { outlastsReplace: true },

  'silt.iceberg': { type: BOOLEAN },
  'silt.bloomFilterColumns': { type: NAMES, columns: 'names' },

  // Read by ingest/settings.ts.
  'silt.infersColumns': { type: BOOLEAN },
  'silt.ingest.mode': { type: oneOf('append', 'replace', 'snapshot') },
  'silt.ingest.key': { type: NAMES, columns: 'names' },
  'silt.ingest.sequenceBy': { type: NAMES, columns: 'names' },
  'silt.ingest.newColumns': { type: oneOf('add', 'reject') },
  'silt.ingest.rename': {
    type: matching("a list such as 'new_header:column'", /^[^,]+:[^,:]+(,[^,]+:[^,:]+)*$/),
    columns: 'renames',
  },
  'silt.ingest.encoding': {
    type: succeeds("an encoding such as 'windows-1252' or 'utf-16le'", encodingOf),
    default: 'utf-8',
  },
  'silt.ingest.timeZone': {
    type: succeeds("a zone such as 'Europe/Oslo'", (timeZone) =>
      /^[a-z]/i.test(timeZone) ? new Intl.DateTimeFormat('en', { timeZone }) : undefined,
    ),
    default: 'UTC',
  },
  'silt.ingest.dateFormat': {
    type: succeeds("'DMY', 'MDY', 'YMD' or a pattern such as 'dd/MM/yyyy'", dateOrderOf),
  },
  'silt.ingest.cutNanoseconds': { type: BOOLEAN },
  'silt.ingest.decimalMark': { type: oneOf('.', ',') },
  'silt.ingest.durationUnit': {
    type: matching("a list such as 'took:ns', of s, ms, us or ns", /^([^,]+: *[mun]?s *(,|$))+$/),
  },
  'silt.ingest.nullValues': { type: matching("a list such as 'N/A,-'", /^/) },
  'silt.ingest.header': {
    type: matching("'true' or a list of names", /^(?!false$)[,\s]*[^,\s]/i),
    columns: 'headers',
  },
  'silt.ingest.footerRows': { type: matching('a whole number up to 9999', /^\d{1,4}$/) },
  'silt.ingest.sheet': { type: matching("a sheet's name", /\S/) },
  'silt.ingest.records': { type: matching("a dotted path such as 'data.items'", /\S/) },
  'silt.ingest.nested': { type: oneOf('json') },
  'silt.ingest.badRows': { type: oneOf('reject', 'quarantine') },
  'silt.ingest.format': {
    type: oneOf(
      'csv',
      'tsv',
      'json',
      'parquet',
      'arrow',
      'xlsx',
      'avro',
      'xml',
      'lines',
      'debezium',
      'cloudtrail',
      'cloudwatch',
      'alb',
      'cloudfront',
      's3-access',
      'vpc-flow',
      'dynamodb',
    ),
  },
  'silt.ingest.delimiter': { type: CHARACTER },
  'silt.ingest.quote': {
    type: {
      expected: "one character, or 'none'",
      accepts: (text) => text === 'none' || CHARACTER.accepts(text),
    },
  },
  'silt.ingest.escape': { type: CHARACTER },
  'silt.ingest.comment': { type: CHARACTER },
  'silt.ingest.sentAs': {
    type: matching(
      "a list such as 'created:milliseconds, price:base64', of milliseconds, microseconds, nanoseconds, base64 or text",
      /^([^,]+: *((milli|micro|nano)seconds|base64|text) *(,|$))+$/i,
    ),
  },
  'silt.ingest.sourceTable': { type: matching("a name such as 'public.orders', or '*'", /\S/) },
  'silt.ingest.newLog': {
    type: {
      expected: "a time with its zone, such as '2026-12-31T08:00:00Z', or 'never'",
      accepts: (text) =>
        text === 'never' || (/^\d{4}-.+T.+(Z|[+-]\d\d:\d\d)$/.test(text) && Date.parse(text) > 0),
    },
  },
  'silt.ingest.ignore': {
    type: {
      expected: "a list of patterns such as '*.pdf, drafts/*', each with at most 5 stars",
      accepts: (text) => patternsOf(text).length > 0 && patternsOf(text).every(isPathPattern),
    },
  },
  'silt.ingest.marker': {
    type: {
      expected: "a file's name, such as '_SUCCESS'",
      accepts: (name) => /^[^/*]+$/.test(name) && !UNFINISHED_NAME.test(name),
    },
  },
  'silt.ingest.oldParts': { type: oneOf('keep', 'drop') },
  'silt.ingest.expectEvery': { type: INTERVAL, notCloned: true },

  // Read by maintenance/settings.ts.
  'silt.maintain': { type: BOOLEAN, outlastsReplace: true },
  'silt.maintain.vacuum': { type: BOOLEAN },
  'silt.maintain.minFiles': { type: matching('a whole number above 1', /^(?!1$)[1-9]\d{0,8}$/) },
  'delta.autoOptimize.autoCompact': { type: BOOLEAN },
  'delta.enableExpiredLogCleanup': { type: BOOLEAN },
  'delta.targetFileSize': { type: matching("a size such as '128mb'", FILE_SIZE) },

  'silt.stream.keepDeletedRows': { type: BOOLEAN, notCloned: true },
  'silt.derivation': { notCloned: true },
  'silt.sideOf': { notCloned: true },
  'silt.endedLoads': { notCloned: true },
  'silt.renaming': { notCloned: true, outlastsReplace: true },
  'silt.createdAtVersion': { outlastsReplace: true },
  'silt.tag.*': { outlastsReplace: true },
} satisfies Record<string, Property>;

export type PropertyName = keyof typeof PROPERTIES;

const BY_KEY = new Map<string, Property>(Object.entries(PROPERTIES));
const FAMILIES = [...BY_KEY].filter(([key]) => key.endsWith('*'));

/** The properties that a statement may set. */
export const SETTABLE_PROPERTIES: ReadonlyMap<string, PropertyType> = new Map(
  [...BY_KEY].flatMap(([key, { type }]) => (type ? [[key, type]] : [])),
);

/** A key that is not listed, such as a user's own, has no rules. */
export function propertyRules(key: string): Property {
  return BY_KEY.get(key) ?? FAMILIES.find(([family]) => key.startsWith(family.slice(0, -1)))?.[1] ?? {};
}

/** Whether a statement could have set this. The other properties are the log's own records. */
export function isSettable(key: string, value: string): boolean {
  return SETTABLE_PROPERTIES.get(key)?.accepts(value) ?? !/^(delta|silt)\./i.test(key);
}
