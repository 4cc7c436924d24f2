// The table properties that tune maintenance.
import { MIB } from '../base/limits.ts';
import type { Configuration } from '../protocol/actions.ts';
import { isEnabled, MAINTAIN, propertyText } from '../protocol/properties/properties.ts';
import { FILE_SIZE, type PropertyName } from '../protocol/properties/property-registry.ts';
import type { Table } from '../table/table.ts';

const AUTO_COMPACT = 'delta.autoOptimize.autoCompact';
const AUTO_VACUUM = 'silt.maintain.vacuum';
const MIN_FILES = 'silt.maintain.minFiles';
const TARGET_SIZE = 'delta.targetFileSize';
const LOG_CLEANUP = 'delta.enableExpiredLogCleanup';

export interface MaintenanceSettings {
  /** The property that keeps the planner from each kind of work, if one does. */
  compactionOff?: string;
  vacuumOff?: string;
  cleansLog: boolean;
  minFiles?: number;
  targetFileBytes: number;
}

export function maintenanceSettingsOf(
  { location }: Table,
  configuration: Configuration,
): MaintenanceSettings {
  const isOff = (key: PropertyName): boolean => propertyText(configuration, key).toLowerCase() === 'false';
  // An external table is maintained only if its owner has set the property.
  const isLeftAlone = location === undefined ? isOff(MAINTAIN) : !isEnabled(configuration, MAINTAIN);
  const offBy = (key: PropertyName): string | undefined =>
    isLeftAlone ? MAINTAIN : isOff(key) ? key : undefined;
  const [, count, unit = ''] = FILE_SIZE.exec(propertyText(configuration, TARGET_SIZE)) ?? [];
  return {
    compactionOff: offBy(AUTO_COMPACT),
    vacuumOff: offBy(AUTO_VACUUM),
    cleansLog: !isOff(LOG_CLEANUP),
    minFiles: Number(propertyText(configuration, MIN_FILES)) || undefined,
    targetFileBytes: Number(count) * 1024 ** ' kmg'.indexOf(unit.toLowerCase() || ' ') || 128 * MIB,
  };
}
