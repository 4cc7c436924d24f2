// A connection's temporary tables and views. A temporary table is a draft that is never committed, in a folder that
// no listing of the lake shows. Its entries never change, so the state below is all that a rollback has to restore.
import { toArray } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import { plainName, type TableName } from '../../catalog/names.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { DeltaLog } from '../../log/delta-log.ts';
import { deleteAll } from '../../storage/folder-or-bucket.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import { prefixed } from '../../storage/prefixed.ts';
import { DraftLog, draftTable } from '../../table/draft/draft-log.ts';
import type { Table, View } from '../../table/table.ts';

/** Temporary names are in this schema, as in PostgreSQL. DuckDB keeps `temp` for itself. */
export const TEMPORARY_SCHEMA = 'pg_temp';
/** A connection that goes unused for this long may lose all that it stored. */
export const CONNECTION_LIFETIME_MS = 86_400_000;

const FOLDER = '.silt/temporary/';
const TOUCH_INTERVAL_MS = 3_600_000;

export interface Temporary {
  name: string;
  folder: string;
  /** These are the keys of its draft's entries. */
  entries: string[];
  view?: View;
}

/** Gives the store for all that one connection keeps beside the tables. */
export function temporaryStore({ storage }: Resolver, connectionId: string): ObjectStore {
  return prefixed(storage.tables, `${FOLDER}${connectionId}/`);
}

/** Deletes what connections left that were never closed. */
export async function expireTemporaries(resolver: Resolver): Promise<void> {
  const beforeMs = resolver.services.runtime.now() - CONNECTION_LIFETIME_MS - TOUCH_INTERVAL_MS;
  for (const id of await resolver.storage.tables.listFolders(FOLDER)) {
    const store = temporaryStore(resolver, id);
    const objects = await toArray(store.list(''));
    // An empty folder may be about to get its first file.
    if (objects.length > 0 && objects.every(({ modifiedMs }) => modifiedMs < beforeMs))
      await deleteAll(store);
  }
}

export class Temporaries {
  #all: readonly Temporary[];
  readonly #resolver: Resolver;
  readonly #store: ObjectStore;
  readonly #tables = new Map<string, Promise<{ table: Table; log: DraftLog }>>();
  /** This is undefined as long as nothing may be stored. */
  #touchedMs: number | undefined;

  constructor(resolver: Resolver, connectionId: string, all: readonly Temporary[] = [], touchedMs?: number) {
    this.#resolver = resolver;
    this.#store = temporaryStore(resolver, connectionId);
    this.#all = all;
    this.#touchedMs = touchedMs;
  }

  get all(): readonly Temporary[] {
    return this.#all;
  }

  get touchedMs(): number | undefined {
    return this.#touchedMs;
  }

  /** Goes back, or forward, to a state that `all` gave. */
  restore(all: readonly Temporary[]): void {
    if (all.length > 0) this.#touchedMs ??= 0;
    this.#all = all;
    this.#tables.clear();
  }

  named(name: string): Temporary | undefined {
    return this.#all.find((one) => one.name === plainName(name));
  }

  find({ schema, table }: TableName): Temporary | undefined {
    return plainName(schema) === TEMPORARY_SCHEMA ? this.named(table) : undefined;
  }

  /** Gives the name to a view, or to a table that has yet to be created. */
  add(name: string, view?: View): void {
    if (plainName(name) === '')
      throw new SiltError('invalid_name', `The name ${name} needs a letter or digit.`);
    const { runtime } = this.#resolver.services;
    this.#touchedMs ??= runtime.now();
    const others = this.#all.filter((one) => one.name !== plainName(name));
    this.#all = [...others, { name: plainName(name), folder: runtime.uuid(), entries: [], view }];
  }

  /** With `keepsFiles`, a rollback can still bring it back. */
  async drop(temporary: Temporary, keepsFiles: boolean): Promise<void> {
    this.#all = this.#all.filter((one) => one !== temporary);
    this.#tables.delete(temporary.folder);
    if (!keepsFiles && !temporary.view) await deleteAll(prefixed(this.#store, `${temporary.folder}/`));
  }

  async table(temporary: Temporary): Promise<Table> {
    const opening = this.#tables.get(temporary.folder) ?? this.#open(temporary);
    this.#tables.set(temporary.folder, opening);
    return (await opening).table;
  }

  /** Takes in what a statement has written to the table. */
  async keepWrites({ folder }: Temporary): Promise<void> {
    const entries = (await this.#tables.get(folder))?.log.keys;
    if (entries) this.#all = this.#all.map((one) => (one.folder === folder ? { ...one, entries } : one));
  }

  /** Shows `expireTemporaries` that the connection is in use. A caller that may only read cannot, and need not fail. */
  async touch(): Promise<void> {
    const nowMs = this.#resolver.services.runtime.now();
    if (this.#all.length === 0 || nowMs - (this.#touchedMs ?? 0) < TOUCH_INTERVAL_MS) return;
    await this.#store.put('used', Buffer.alloc(0)).then(
      () => (this.#touchedMs = nowMs),
      () => undefined,
    );
  }

  /** What cannot be deleted now expires. */
  async close(): Promise<void> {
    this.restore([]);
    if (this.#touchedMs !== undefined) await deleteAll(this.#store).catch(() => undefined);
  }

  async #open({ name: own, folder, entries, view }: Temporary): Promise<{ table: Table; log: DraftLog }> {
    const { services } = this.#resolver;
    const [name, home] = [`${TEMPORARY_SCHEMA}.${own}`, prefixed(this.#store, `${folder}/`)];
    const real = new DeltaLog(name, home, services.runtime, async () => []);
    const log = await DraftLog.open(real, services.runtime, undefined, entries);
    return {
      log,
      table: draftTable(
        {
          ...services,
          name,
          home,
          view,
          sources: () => [...log.sources],
          assertNameIsFree: async () => undefined,
        },
        log,
      ),
    };
  }
}
