// A marker is a file such as `_SUCCESS`, which says that its folder is complete and may be loaded.
import { memoized } from '../../base/collections.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { Router } from '../routing/routes.ts';
import { settingsAt } from '../settings.ts';
import { tableNamed } from './dispatch.ts';
import { exportOf } from './exports.ts';
import { ignoreTest } from './ignore.ts';
import { isMarker, isPassedOver } from './landing-path.ts';
import { awsExportOf, isExportManifest } from '../../formats/aws/paths.ts';

/** What a path is to its table. */
export interface FileRole {
  isIgnored: boolean;
  /** It is a marker or an export's manifest, and brings other files. */
  isMarker: boolean;
  /** For a file of an export: the path of its manifest. */
  manifest?: string;
}

/** Reads each table once. */
export function roleTest(resolver: Resolver, router: Router): (file: string) => Promise<FileRole> {
  const testFor = memoized(async (name: string) => {
    const latest = await (await tableNamed(resolver, name)).log.latest();
    const [isIgnored, { marker }] = [ignoreTest(latest), settingsAt(latest)];
    return (file: string): FileRole => {
      const manifest = exportOf(file, latest)?.manifest;
      return { isIgnored: isIgnored(file), isMarker: isMarker(file, marker) || manifest === file, manifest };
    };
  });
  return async (file) =>
    isPassedOver(file)
      ? { isIgnored: true, isMarker: false }
      : (await testFor(router.destinationOf(file)))(file);
}

/** Tells the files to deliver from those that their table ignores. */
export function deliverable(resolver: Resolver, router: Router): (file: string) => Promise<boolean> {
  const roleOf = roleTest(resolver, router);
  // Its delivery meets the same fault, and holds up no other table's files.
  return (file) =>
    roleOf(file).then(
      ({ isIgnored }) => !isIgnored,
      () => true,
    );
}

/** The same for a sender. An export needs all its manifests in landing, though only one is delivered. */
export function sendable(resolver: Resolver, router: Router): (file: string) => Promise<boolean> {
  const isWanted = deliverable(resolver, router);
  return async (file) => (isExportManifest(file) && awsExportOf(file) !== undefined) || isWanted(file);
}
