// A marker is a file such as `_SUCCESS`, which says that its folder is complete and may be loaded.
import type { Resolver } from '../../catalog/resolver.ts';
import { tableNamed } from './dispatch.ts';
import { isIgnored, isMarker, mayBeMarker } from './landing-path.ts';
import type { Router } from '../routing/routes.ts';
import { settingsAt } from '../settings.ts';
import { memoized } from '../../base/collections.ts';

/** Tells whether a file is its table's marker. It reads each table once. */
export function markerTest(resolver: Resolver, router: Router): (file: string) => Promise<boolean> {
  const settingsFor = memoized(async (name: string) =>
    settingsAt(await (await tableNamed(resolver, name)).log.latest()),
  );
  return async (file) => isMarker(file, (await settingsFor(router.destinationOf(file))).marker);
}

/** Tells the files to deliver from those to ignore. A hidden one counts if it is its table's marker. */
export function deliverable(resolver: Resolver, router: Router): (file: string) => Promise<boolean> {
  const isItsMarker = markerTest(resolver, router);
  // Its delivery meets the same fault, and holds up no other table's files.
  return async (file) => (mayBeMarker(file) ? isItsMarker(file).catch(() => true) : !isIgnored(file));
}
