import type { Configuration, Metadata } from './actions.ts';

const UNIT_MS: Record<string, number> = {
  millisecond: 1,
  second: 1000,
  minute: 60_000,
  hour: 3_600_000,
  day: 86_400_000,
  week: 604_800_000,
};

/** Reads Delta's `interval 7 days`. */
export function parseIntervalMs(text: string): number | undefined {
  const parts = text
    .toLowerCase()
    .trim()
    .replace(/^interval\s+/, '');
  if (!/^(\d+\s+[a-z]+\s*)+$/.test(parts)) return undefined;
  let total = 0;
  for (const [, count, unit = ''] of parts.matchAll(/(\d+)\s+([a-z]+?)s?\b/g)) {
    total += Number(count) * (UNIT_MS[unit] ?? Number.NaN);
  }
  return Number.isNaN(total) ? undefined : total;
}

/** What a property's value must be: a description for the error, and a test. */
export interface PropertyRule {
  expected: string;
  accepts(value: string): boolean;
}

export function oneOf(...values: string[]): PropertyRule {
  return { expected: values.join(' or '), accepts: (value) => values.includes(value) };
}

export function matching(expected: string, pattern: RegExp): PropertyRule {
  return { expected, accepts: (value) => pattern.test(value) };
}

export const MANIFESTS = 'delta.compatibility.symlinkFormatManifest.enabled';

export const INTERVAL: PropertyRule = {
  expected: "an interval such as 'interval 7 days'",
  accepts: (value) => parseIntervalMs(value) !== undefined,
};

export const ISOLATION_LEVEL = 'delta.isolationLevel';
export const MAPPING_MODE = 'delta.columnMapping.mode';
export const TYPE_WIDENING = 'delta.enableTypeWidening';
export const FEATURE_PREFIX = 'delta.feature.';

/** These raise the protocol, and are not stored. */
export const PROTOCOL_PROPERTIES: Record<string, PropertyRule> = {
  'delta.minReaderVersion': oneOf('1', '2', '3'),
  'delta.minWriterVersion': matching('1 to 7', /^[1-7]$/),
  ...Object.fromEntries(
    'allowColumnDefaults appendOnly changeDataFeed checkConstraints columnMapping deletionVectors generatedColumns identityColumns timestampNtz typeWidening variantType'
      .split(' ')
      .map((feature) => [FEATURE_PREFIX + feature, oneOf('supported', 'enabled')]),
  ),
};

/** The `delta.` properties that a statement may set. */
export const DELTA_PROPERTIES: Record<string, PropertyRule> = {
  [MANIFESTS]: oneOf('true', 'false'),
  'delta.appendOnly': oneOf('true', 'false'),
  'delta.checkpointInterval': matching('a whole number above 0', /^[1-9]\d{0,8}$/),
  [MAPPING_MODE]: oneOf('none', 'name', 'id'),
  'delta.dataSkippingNumIndexedCols': matching('a whole number, or -1 for all', /^(-1|\d{1,9})$/),
  'delta.deletedFileRetentionDuration': INTERVAL,
  'delta.enableChangeDataFeed': oneOf('true', 'false'),
  'delta.enableDeletionVectors': oneOf('true', 'false'),
  [TYPE_WIDENING]: oneOf('true', 'false'),
  [ISOLATION_LEVEL]: oneOf('Serializable', 'WriteSerializable'),
  'delta.logRetentionDuration': INTERVAL,
  ...PROTOCOL_PROPERTIES,
};

export const CONSTRAINT_PREFIX = 'delta.constraints.';

export function isEnabled(configuration: Configuration, key: string): boolean {
  return configuration[key]?.toLowerCase() === 'true';
}

export function checkpointInterval(configuration: Configuration): number {
  return Number(configuration['delta.checkpointInterval']) || 10;
}

export function indexedColumnCount(configuration: Configuration): number {
  const count = Number(configuration['delta.dataSkippingNumIndexedCols'] ?? 32);
  return count >= 0 ? count : Number.POSITIVE_INFINITY;
}

/** A retention that cannot be read keeps everything. */
export function deletedFileRetentionMs(configuration: Configuration): number {
  const setting = configuration['delta.deletedFileRetentionDuration'] ?? 'interval 7 days';
  return parseIntervalMs(setting) ?? Number.MAX_SAFE_INTEGER;
}

export function logRetentionMs(configuration: Configuration): number {
  return (
    parseIntervalMs(configuration['delta.logRetentionDuration'] ?? 'interval 30 days') ??
    Number.MAX_SAFE_INTEGER
  );
}

/** Set by DROP TABLE, to the version of its commit. */
export const DROPPED_AT = 'silt.droppedAtVersion';
/** Set on a table that continues the log of a dropped one. */
export const CREATED_AT = 'silt.createdAtVersion';

export function isDropped({ configuration }: Metadata): boolean {
  return DROPPED_AT in configuration;
}

export function firstVersion({ configuration }: Metadata): number {
  return Number(configuration[CREATED_AT] ?? 0);
}

/** Turns the upkeep of a table off, or asks for that of one that lives elsewhere. */
export const MAINTAIN = 'silt.maintain';

/** Holds the definition of a streaming table or materialized view. */
export const DERIVATION = 'silt.derivation';
