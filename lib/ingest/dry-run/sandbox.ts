// A private view of the lake in which a load runs as it always does. Each table continues as a draft, and whatever
// is written goes to the scratch disk.
import { memoized } from '../../base/collections.ts';
import { qualified } from '../../catalog/names.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { DeltaLog } from '../../log/delta-log.ts';
import { copyOnWrite } from '../../storage/copy-on-write.ts';
import { deleteAll } from '../../storage/folder-or-bucket.ts';
import { FolderStore } from '../../storage/folder/folder-store.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import { prefixed } from '../../storage/prefixed.ts';
import { DraftLog, draftTable } from '../../table/draft/draft-log.ts';
import { latestOf, type Table } from '../../table/table.ts';

export interface Sandbox {
  resolver: Resolver;
  quarantine: ObjectStore;
  /** The table's log as it goes on here. */
  logOf(table: string): Promise<DraftLog>;
}

export async function inSandbox<T>(lake: Resolver, work: (sandbox: Sandbox) => Promise<T>): Promise<T> {
  const { engine, runtime } = lake.services;
  const scratch = new FolderStore(engine.scratch.newPath(), runtime);
  let stores = 0;
  const shielded = (store: ObjectStore): ObjectStore => copyOnWrite(store, prefixed(scratch, `${stores++}/`));
  const open = memoized(async (name: string): Promise<Table & { log: DraftLog }> => {
    const real = await lake.resolve(name, 'write');
    const latest = await latestOf(real);
    const store = shielded(real.log.store);
    // One scan reads a clone's own files and its source's, so both must be in the same kind of store.
    const neighbours = async (): Promise<ObjectStore[]> => (await real.log.neighbours()).map(shielded);
    const stored = new DeltaLog(real.name, store, runtime, neighbours);
    const log = await DraftLog.open(stored, runtime, latest && { ...latest, neighbours }, []);
    const home = real.location === undefined ? store : shielded(real.home);
    return { ...draftTable({ ...real, home }, log), log, beside: (suffix) => open(real.name + suffix) };
  });
  try {
    return await work({
      resolver: lake.withOverlay({ resolve: (name) => open(qualified(name)), holds: () => true }),
      quarantine: shielded(lake.storage.quarantine),
      logOf: async (table) => (await open(table)).log,
    });
  } finally {
    await deleteAll(scratch);
  }
}
