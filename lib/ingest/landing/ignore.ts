// The files that a table's own settings keep out, with no receipt.
import { isExportManifest } from '../../formats/aws/paths.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { RouteMatcher } from '../routing/route.ts';
import { settingsAt } from '../settings.ts';
import { exportOf } from './exports.ts';
import { isIgnored, isMarker } from './landing-path.ts';

function patternTest(ignore: readonly string[]): (file: string) => boolean {
  const patterns = ignore.map((pattern) => ({
    hasFolder: /\/./.test(pattern),
    matcher: new RouteMatcher({ pattern: `**/${pattern}`, table: 'any' }),
  }));
  return (file) => {
    // `orders*` is not meant for the table's own folder, orders/.
    const inFolder = file.slice(file.indexOf('/') + 1);
    return patterns.some(({ hasFolder, matcher }) => matcher.matches(hasFolder ? file : inFolder));
  };
}

/** Tells whether a table, at one version, passes over a path. */
export function ignoreTest(latest: Snapshot | undefined): (file: string) => boolean {
  const { ignore, marker } = settingsAt(latest);
  const matches = patternTest(ignore);
  return (file) => {
    if (isMarker(file, marker)) return false;
    if (isIgnored(file) || (isExportManifest(file) && exportOf(file, latest)?.manifest !== file)) return true;
    return matches(file);
  };
}

/** The same for a path inside an archive, which stands in the place of the table's folder. */
export function memberIgnoreTest(ignore: readonly string[]): (path: string) => boolean {
  const matches = patternTest(ignore);
  return (path) => isIgnored(path) || matches(`archive/${path}`);
}
