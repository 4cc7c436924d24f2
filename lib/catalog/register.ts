// Registers an external table (CREATE TABLE … LOCATION), and drops or undrops one. None of this touches its folder.
import { shown, SiltError } from '../base/errors.ts';
import { assertReadable } from '../protocol/features.ts';
import { rootOf } from '../storage/folder-or-bucket.ts';
import { tableExists } from '../table/schema/create.ts';
import { fenceOffCreators } from '../table/commit/fence.ts';
import { DraftLog } from '../table/draft/draft-log.ts';
import { assertNoView, latestOf, live, mustExist, type Table } from '../table/table.ts';
import type { Written } from '../table/commit/transact.ts';
import type { Resolver } from './resolver.ts';
import { type Location, readLocation, readView, VIEW_KEY, writeLocation } from './name-documents.ts';
import type { TableName } from './names.ts';

async function save(place: Table, location: Location): Promise<void> {
  if (!(await writeLocation(place.log.store, location)))
    throw new SiltError('commit_timeout', `Someone else changed ${place.name} meanwhile. Try again.`);
}

/** Writes a registration, and takes it back if a table or view has taken the name meanwhile. */
async function claimName(place: Table, location: Location): Promise<void> {
  const before = place.log.held?.version;
  await save(place, location);
  await fenceOffCreators(place);
  const [latest, view] = await Promise.all([place.log.latest(), readView(place.log.store)]);
  const isTaken = !!live(latest) || !!view;
  if (!isTaken && latest?.version === before) return;
  const stored = await readLocation(place.log.store);
  // A table that came and went has taken the registration with it.
  if (!isTaken && stored && !stored.isDropped) return;
  if (stored && !stored.isDropped) await save(place, { ...stored, isDropped: true });
  throw tableExists(place);
}

export async function registerTable(
  resolver: Resolver,
  name: TableName,
  url: string,
  ifNotExists: boolean,
): Promise<Written> {
  const place = await resolver.resolve(name, 'define');
  const earlier = await readLocation(place.log.store);
  const existing = await resolver.read(name);
  assertNoView(existing.table);
  if (live(existing.latest) && ifNotExists) return { version: existing.latest?.version ?? 0, rows: 0 };
  if (live(existing.latest)) throw tableExists(existing.table);
  const table = await resolver.resolve({ name: place.name, location: url }, 'read');
  const root = rootOf(table.log.store);
  if (root.startsWith(rootOf(resolver.storage.tables))) {
    throw new SiltError(
      'invalid_argument',
      `${shown(url)} is inside the lake, where a table's folder gives it its name.`,
    );
  }
  const snapshot = mustExist(table, await latestOf(table));
  assertReadable(place.name, snapshot);
  await claimName(place, { url: root.slice(0, -1), isDropped: false, stored: earlier?.stored });
  return { version: snapshot.version, rows: 0 };
}

/**
 * A view or registration that lost its name to a table takes itself back, unless its writer dies first. The table
 * then hides it, so call this before the table is dropped or leaves the name.
 */
export async function dropHiddenHolders({ log, location: elsewhere }: Table): Promise<void> {
  // A transaction's table may not be the one that has the name now, so this waits for its COMMIT.
  if (elsewhere !== undefined || log instanceof DraftLog) return;
  const [location, view] = await Promise.all([readLocation(log.store), readView(log.store)]);
  const isRegistered = location && !location.isDropped;
  if (!(isRegistered || view) || !live(await log.latest())) return;
  if (isRegistered) await writeLocation(log.store, { ...location, isDropped: true });
  if (view) await log.store.delete([VIEW_KEY]);
}

/** Drops or undrops an external table. It gives undefined if the name's current or last holder is not one. */
export async function setRegistered(
  resolver: Resolver,
  name: TableName,
  isDropped: boolean,
): Promise<Written | undefined> {
  const place = await resolver.resolve(name, 'define');
  const location = await readLocation(place.log.store);
  if (!location || location.isDropped === isDropped) return undefined;
  const own = await place.log.latest();
  const ownMs = own && (await place.log.readCommit(own.version))?.timestampMs;
  if (
    live(own) ||
    (!isDropped && ((await readView(place.log.store)) || (ownMs ?? 0) > (location.stored?.modifiedMs ?? 0)))
  )
    return undefined;
  resolver.assertOwner(`${isDropped ? 'Dropping' : 'Undropping'} a table that has a LOCATION`);
  await (isDropped ? save : claimName)(place, { ...location, isDropped });
  // Its folder may be gone, which is a good reason to drop it.
  const latest = await resolver
    .resolve({ name: place.name, location: location.url }, 'read')
    .then(({ log }) => log.latest())
    .catch(() => undefined);
  return { version: latest?.version ?? -1, rows: 0 };
}
