// The table properties that tune maintenance.
import { MIB } from '../base/limits.ts';
import type { Configuration } from '../protocol/actions.ts';
import { isEnabled, MAINTAIN, matching, oneOf, type PropertyRule } from '../protocol/properties.ts';
import type { Table } from '../table/table.ts';

const AUTO_COMPACT = 'delta.autoOptimize.autoCompact';
const AUTO_VACUUM = 'silt.maintain.vacuum';
const MIN_FILES = 'silt.maintain.minFiles';
const TARGET_SIZE = 'delta.targetFileSize';
const LOG_CLEANUP = 'delta.enableExpiredLogCleanup';
const SIZE = /^([1-9]\d{0,11}) ?([kmg]?)b?$/i;

export const MAINTENANCE_PROPERTIES: Record<string, PropertyRule> = {
  [MAINTAIN]: oneOf('true', 'false'),
  [AUTO_COMPACT]: oneOf('true', 'false'),
  [AUTO_VACUUM]: oneOf('true', 'false'),
  [LOG_CLEANUP]: oneOf('true', 'false'),
  [MIN_FILES]: matching('a whole number above 1', /^(?!1$)[1-9]\d{0,8}$/),
  [TARGET_SIZE]: matching("a size such as '128mb'", SIZE),
};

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
  const isOff = (key: string): boolean => configuration[key]?.toLowerCase() === 'false';
  // A table that lives elsewhere has an owner, who must ask.
  const isLeftAlone = location === undefined ? isOff(MAINTAIN) : !isEnabled(configuration, MAINTAIN);
  const offBy = (key: string): string | undefined => (isLeftAlone ? MAINTAIN : isOff(key) ? key : undefined);
  const [, count, unit = ''] = SIZE.exec(configuration[TARGET_SIZE] ?? '') ?? [];
  return {
    compactionOff: offBy(AUTO_COMPACT),
    vacuumOff: offBy(AUTO_VACUUM),
    cleansLog: !isOff(LOG_CLEANUP),
    minFiles: Number(configuration[MIN_FILES]) || undefined,
    targetFileBytes: Number(count) * 1024 ** ' kmg'.indexOf(unit.toLowerCase() || ' ') || 128 * MIB,
  };
}
