// Reads the table properties that several layers need. property-registry.ts lists them all.
import type { Configuration, Metadata } from '../actions.ts';
import { type PropertyName, propertyRules } from './property-registry.ts';
import { parseIntervalMs } from './property-types.ts';

export const MANIFESTS = 'delta.compatibility.symlinkFormatManifest.enabled';
export const ICEBERG = 'silt.iceberg';
export const ISOLATION_LEVEL = 'delta.isolationLevel';
export const MAPPING_MODE = 'delta.columnMapping.mode';
export const TYPE_WIDENING = 'delta.enableTypeWidening';
export const CONSTRAINT_PREFIX = 'delta.constraints.';

export function isEnabled(configuration: Configuration, key: string): boolean {
  return (configuration[key] ?? propertyRules(key).default)?.toLowerCase() === 'true';
}

/** The property's value, or else its default. Empty where it has neither. */
export function propertyText(configuration: Configuration, key: PropertyName): string {
  return configuration[key] ?? propertyRules(key).default ?? '';
}

export function checkpointInterval(configuration: Configuration): number {
  const key = 'delta.checkpointInterval';
  return Number(configuration[key]) || Number(propertyRules(key).default);
}

export function indexedColumnCount(configuration: Configuration): number {
  const count = Number(propertyText(configuration, 'delta.dataSkippingNumIndexedCols'));
  return count >= 0 ? count : Number.POSITIVE_INFINITY;
}

/** A retention that cannot be read keeps everything. */
function retentionMs(configuration: Configuration, key: PropertyName): number {
  return parseIntervalMs(propertyText(configuration, key)) ?? Number.MAX_SAFE_INTEGER;
}

export function deletedFileRetentionMs(configuration: Configuration): number {
  return retentionMs(configuration, 'delta.deletedFileRetentionDuration');
}

export function logRetentionMs(configuration: Configuration): number {
  return retentionMs(configuration, 'delta.logRetentionDuration');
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

/** Holds the id of the rename that has closed this log. */
export const RENAMING = 'silt.renaming';
/** Says, in the log that a renamed table has left behind, what the table's new name was. */
export const RENAMED_TO = 'silt.renamedTo';

/** The table id in an entry that only keeps the place of one that a rename has taken away. */
export const PLACEHOLDER_ID = '00000000-0000-0000-0000-000000000000';

export function isPlaceholder(entry: { metaData?: Metadata } | undefined): boolean {
  return entry?.metaData?.id === PLACEHOLDER_ID;
}

export function renameIdOf(metadata: Metadata | undefined): string | undefined {
  return metadata?.configuration[RENAMING];
}
