// A table that a user may not see is replaced by an empty place of the same name. Every message and answer is
// then, by construction, the one for a table that never existed.
import { SiltError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import { DeltaLog } from '../../log/delta-log.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import type { CatalogEntry } from '../catalog.ts';

export function hiddenEntry(name: string, runtime: Runtime): CatalogEntry {
  const refuse = async (): Promise<never> => {
    throw new SiltError('table_not_found', `The table ${name} does not exist. SHOW TABLES lists the tables.`);
  };
  const home: ObjectStore = {
    url: (key) => `none:${name}/${key}`,
    head: async () => undefined,
    get: async () => undefined,
    getRange: refuse,
    download: async () => false,
    async *list() {},
    listFolders: async () => [],
    put: refuse,
    putFrom: refuse,
    create: refuse,
    createFrom: refuse,
    swap: refuse,
    delete: async () => undefined,
  };
  const log = new DeltaLog(name, home, runtime, async () => []);
  return { name, home, log, isHidden: true, assertNameIsFree: refuse };
}
