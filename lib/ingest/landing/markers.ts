import type { Resolver } from '../../catalog/resolver.ts';
import { live } from '../../table/table.ts';
import { tableNamed } from './dispatch.ts';
import { isIgnored, isMarker, mayBeMarker } from './landing-path.ts';
import type { Router } from '../routing/routes.ts';
import { settingsOf } from '../settings.ts';

/** Tells whether a file is its table's marker. It reads each table once. */
export function markerTest(resolver: Resolver, router: Router): (file: string) => Promise<boolean> {
  const markers = new Map<string, Promise<string | undefined>>();
  const markerOf = async (name: string): Promise<string | undefined> => {
    const latest = await (await tableNamed(resolver, name)).log.latest();
    return settingsOf(live(latest)?.metadata.configuration ?? {}).marker;
  };
  return async (file) => {
    const name = router.destinationOf(file);
    const marker = markers.get(name) ?? markerOf(name);
    markers.set(name, marker);
    return isMarker(file, await marker);
  };
}

/** Tells the files to deliver from those to ignore. A hidden one counts if it is its table's marker. */
export function deliverable(resolver: Resolver, router: Router): (file: string) => Promise<boolean> {
  const isItsMarker = markerTest(resolver, router);
  // Its delivery meets the same fault, and holds up no other table's files.
  return async (file) => (mayBeMarker(file) ? isItsMarker(file).catch(() => true) : !isIgnored(file));
}
