import { allSettled, inParallel } from '../base/concurrency.ts';
import { hasCode, SiltError } from '../base/errors.ts';
import type { CommitGuard } from '../log/commit-guard.ts';
import { DeltaLog } from '../log/delta-log.ts';
import type { Snapshot } from '../log/snapshot.ts';
import type { LakeStorage } from '../storage/lake-storage.ts';
import { isUnreadableNote } from '../storage/notes.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { prefixed } from '../storage/prefixed.ts';
import { latestOf, live, type Services, type Table } from '../table/table.ts';
import { readLocation } from './locations.ts';
import { parseTableName, plainName, qualified, type TableName } from './names.ts';
import { readView } from './view-notes.ts';

const REMEMBERED_TABLES = 1000;

export interface Found {
  table: Table;
  /** Undefined where there is no log yet. */
  latest: Snapshot | undefined;
}

function isNameOf(folder: string, name: string): boolean {
  return !folder.startsWith('.') && plainName(folder) !== '' && plainName(folder) === plainName(name);
}

/** A damaged table is there all the same, and says so when it is used. */
async function stateOf({ log }: Table): Promise<'live' | 'dropped' | 'none'> {
  try {
    const latest = await log.latest();
    return live(latest) ? 'live' : latest ? 'dropped' : 'none';
  } catch (error) {
    if (hasCode(error, 'damaged_table')) return 'live';
    throw error;
  }
}

function withFault(place: Table, error: unknown): Table {
  if (!isUnreadableNote(error)) throw error;
  return { ...place, fault: new SiltError('damaged_table', error.message, { cause: error }) };
}

/** The folder is the catalog: `<schema>/<table>/` holds the table of that name, in whatever case it is spelled. */
export class Catalog {
  readonly services: Services;
  readonly storage: LakeStorage;
  readonly #tables = new Map<string, Table>();
  readonly #twins = new WeakMap<Table, Table>();
  readonly #guarded: { parent: Catalog; guard: CommitGuard } | undefined;

  constructor(storage: LakeStorage, services: Services, guarded?: { parent: Catalog; guard: CommitGuard }) {
    this.storage = storage;
    this.services = services;
    this.#guarded = guarded;
  }

  /** The same tables, with what is known of their logs, where `guard` has the last word on each commit. */
  guardedBy(guard: CommitGuard): Catalog {
    return new Catalog(this.storage, this.services, { parent: this, guard });
  }

  /** A name's own folder in the lake, whatever is in it. */
  place(name: TableName): Table {
    const [schema, table] = [plainName(name.schema), plainName(name.table)];
    if (schema === '' || table === '')
      throw new SiltError('invalid_name', `The name ${qualified(name)} needs a letter or digit.`);
    return this.at(schema, table);
  }

  /** The table or view that has this name now, or the place where a table would be created. */
  async locate(name: TableName): Promise<Table> {
    const place = this.place(name);
    const state = await stateOf(place);
    if (state === 'live') return place;
    const viewOrRegistered = await this.#noted(place);
    if (viewOrRegistered) return viewOrRegistered;
    if (state === 'dropped') return place;
    // A table that was copied in may have a folder such as `Sales-2026`.
    for (const other of await this.#places(name))
      if (other !== place && (await stateOf(other)) !== 'none') return other;
    return place;
  }

  async find(name: TableName): Promise<Found> {
    const table = await this.#presume(name);
    const wasLive = live(table.log.held);
    const latest = await latestOf(table);
    // The name may have passed to a table elsewhere.
    return wasLive && !live(latest) ? this.find(name) : { table, latest };
  }

  /**
   * Runs a write on the table of this name. It saves the request that `locate` makes, by presuming that a table
   * which this process knows is still there. If the name turns out to have changed hands, the write starts again.
   */
  async writeTo<T>(name: TableName, write: (table: Table) => Promise<T>): Promise<T> {
    const presumed = await this.#presume(name);
    try {
      return await write(presumed);
    } catch (error) {
      // A refusal may come from the dropped table, where the name's new holder would take the write.
      const isRefusal = error instanceof SiltError && error.kind !== 'transient';
      if (!(isRefusal || hasCode(error, 'name_changed')) || live(presumed.log.held)) throw error;
      const holder = await this.locate(name);
      if (holder.log === presumed.log && holder.view?.id === presumed.view?.id) throw error;
      return write(holder);
    }
  }

  /** Every table and view, and every folder that may hold the receipts of one. A damaged note hides no other name. */
  async all(): Promise<Table[]> {
    return inParallel(await this.#places(undefined), async (place) =>
      (await stateOf(place)) === 'live'
        ? place
        : ((await this.#noted(place).catch((error: unknown) => withFault(place, error))) ?? place),
    );
  }

  /** The place in exactly these folders. */
  at(schemaFolder: string, tableFolder: string): Table {
    const name = qualified({ schema: plainName(schemaFolder), table: plainName(tableFolder) });
    return this.#table(name, prefixed(this.storage.tables, `${schemaFolder}/${tableFolder}/`));
  }

  /** The table at a URL outside the lake, under this name. */
  async external(name: string, url: string): Promise<Table> {
    return this.#table(name, await this.storage.elsewhere(url), url);
  }

  async #presume(name: TableName): Promise<Table> {
    const place = this.place(name);
    return live(place.log.held) ? place : this.locate(name);
  }

  async #assertNameIsFree(name: string): Promise<void> {
    const holder = await this.#noted(this.place(parseTableName(name)));
    if (!holder) return;
    throw new SiltError(
      'name_changed',
      `${name} has meanwhile become ${holder.view ? 'a view' : `the name of the table at ${holder.location}`}. Nothing was written; try again.`,
    );
  }

  /** What a note in a place with no table of its own makes of it. */
  async #noted(place: Table): Promise<Table | undefined> {
    const [registered, note] = await allSettled([this.#registered(place), readView(place.log.store)]);
    return registered ?? (note && { ...place, view: note.view });
  }

  async #registered(place: Table): Promise<Table | undefined> {
    const location = await readLocation(place.log.store);
    return location && !location.isDropped ? this.external(place.name, location.url) : undefined;
  }

  async #places(only: TableName | undefined): Promise<Table[]> {
    const folders = async (prefix: string, name: string | undefined): Promise<string[]> =>
      (await this.storage.tables.listFolders(prefix)).filter((folder) => isNameOf(folder, name ?? folder));
    const places = await inParallel(await folders('', only?.schema), async (schema) =>
      (await folders(`${schema}/`, only?.table)).map((table) => this.at(schema, table)),
    );
    return places.flat();
  }

  /** Where a table's absolute paths may lead. */
  readonly #neighbours = async (): Promise<ObjectStore[]> => {
    const registered = await inParallel(await this.#places(undefined), (place) =>
      this.#registered(place).catch((error: unknown) => {
        if (!isUnreadableNote(error)) throw error;
        return undefined;
      }),
    );
    return [this.storage.tables, ...registered.flatMap((table) => table?.log.store ?? [])];
  };

  #table(name: string, store: ObjectStore, location?: string): Table {
    const beside = async (suffix: string): Promise<Table> => this.locate(parseTableName(name + suffix));
    if (this.#guarded) {
      const { parent, guard } = this.#guarded;
      const plain = parent.#table(name, store, location);
      // Callers compare tables by identity, so each has one guarded twin.
      // What follows a commit, such as the refresh of a view, is the lake's own work, and goes on regardless.
      const twin = this.#twins.get(plain) ?? {
        ...plain,
        guard,
        beside,
        onCommit: (_, version) => plain.onCommit(plain, version),
      };
      this.#twins.set(plain, twin);
      return twin;
    }
    const key = `${name}\n${store.url('')}`;
    const table = this.#tables.get(key) ?? {
      ...this.services,
      name,
      location,
      log: new DeltaLog(name, store, this.services.runtime, this.#neighbours),
      assertNameIsFree: async () => (location === undefined ? this.#assertNameIsFree(name) : undefined),
      beside,
    };
    this.#tables.delete(key);
    this.#tables.set(key, table);
    const [oldest] = this.#tables.keys();
    if (this.#tables.size > REMEMBERED_TABLES && oldest) this.#tables.delete(oldest);
    return table;
  }
}
