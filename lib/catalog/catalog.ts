// Finds what a name stands for in the store. Everything else asks the resolver, which asks this.
import { allSettled, inParallel } from '../base/concurrency.ts';
import { hasCode, SiltError } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import { DeltaLog } from '../log/delta-log.ts';
import type { LakeStorage } from '../storage/lake-storage.ts';
import { isUnreadableDocument } from '../storage/document.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { prefixed } from '../storage/prefixed.ts';
import { live, type Services, type Table } from '../table/table.ts';
import { readLocation, readView } from './name-documents.ts';
import { parseTableName, plainName, qualified, type TableName } from './names.ts';

const REMEMBERED_TABLES = 1000;

/** This is the part of a table that is the same for every request. */
export type CatalogEntry = Omit<Table, keyof Services | 'guard' | 'beside'>;

/** An event or a job's record says exactly where a table is: in these folders of the lake, or at a URL. */
export type TableAddress = { folders: TableName } | { name: string; location: string };

function isNameOf(folder: string, name: string): boolean {
  return !folder.startsWith('.') && plainName(folder) !== '' && plainName(folder) === plainName(name);
}

/** A damaged table is there all the same, and says so when it is used. */
async function stateOf({ log }: CatalogEntry): Promise<'live' | 'dropped' | 'none'> {
  try {
    const latest = await log.latest();
    return live(latest) ? 'live' : latest ? 'dropped' : 'none';
  } catch (error) {
    if (hasCode(error, 'damaged_table')) return 'live';
    throw error;
  }
}

function withFault(home: CatalogEntry, error: unknown): CatalogEntry {
  if (!isUnreadableDocument(error)) throw error;
  return { ...home, fault: new SiltError('damaged_table', error.message, { cause: error }) };
}

/** The folder is the catalog: `<schema>/<table>/` holds the table of that name, in whatever case it is spelled. */
export class Catalog {
  readonly storage: LakeStorage;
  readonly #runtime: Runtime;
  readonly #entries = new Map<string, CatalogEntry>();

  constructor(storage: LakeStorage, runtime: Runtime) {
    this.storage = storage;
    this.#runtime = runtime;
  }

  /** Gives a name's own folder in the lake, whatever is in it. This makes no request. */
  home(name: TableName): CatalogEntry {
    const [schema, table] = [plainName(name.schema), plainName(name.table)];
    if (schema === '' || table === '')
      throw new SiltError('invalid_name', `The name ${qualified(name)} needs a letter or digit.`);
    return this.#inFolders({ schema, table });
  }

  /** Finds the table or view that has this name now. If none has, it gives the name's own folder. */
  async holder(name: TableName): Promise<CatalogEntry> {
    const home = this.home(name);
    const state = await stateOf(home);
    if (state === 'live') return home;
    const viewOrExternal = await this.#viewOrExternal(home);
    if (viewOrExternal) return viewOrExternal;
    if (state === 'dropped') return home;
    // A table that was copied in may have a folder such as `Sales-2026`.
    for (const other of await this.#folders(name))
      if (other !== home && (await stateOf(other)) !== 'none') return other;
    return home;
  }

  /** Lists what each folder stands for. A document that cannot be read hides no other name. */
  async all(): Promise<CatalogEntry[]> {
    return inParallel(await this.#folders(undefined), async (home) =>
      (await stateOf(home)) === 'live'
        ? home
        : ((await this.#viewOrExternal(home).catch((error: unknown) => withFault(home, error))) ?? home),
    );
  }

  async open(address: TableAddress): Promise<CatalogEntry> {
    if ('folders' in address) return this.#inFolders(address.folders);
    const { name, location } = address;
    return this.#entry(name, await this.storage.elsewhere(location), location);
  }

  #inFolders({ schema, table }: TableName): CatalogEntry {
    const name = qualified({ schema: plainName(schema), table: plainName(table) });
    return this.#entry(name, prefixed(this.storage.tables, `${schema}/${table}/`));
  }

  async #assertNameIsFree(name: string): Promise<void> {
    const holder = await this.#viewOrExternal(this.home(parseTableName(name)));
    if (!holder) return;
    throw new SiltError(
      'name_changed',
      `${name} has meanwhile become ${holder.view ? 'a view' : `the name of the table at ${holder.location}`}. Nothing was written; try again.`,
    );
  }

  /** A folder with no table of its own may hold a document that makes its name a view's or an external table's. */
  async #viewOrExternal(home: CatalogEntry): Promise<CatalogEntry | undefined> {
    const [external, view] = await allSettled([this.#external(home), readView(home.log.store)]);
    return external ?? (view && { ...home, view, renameId: view.renameId });
  }

  async #external({ name, log }: CatalogEntry): Promise<CatalogEntry | undefined> {
    const location = await readLocation(log.store);
    if (!location || location.isDropped) return undefined;
    const entry = await this.open({ name, location: location.url });
    return location.renameId === undefined ? entry : { ...entry, renameId: location.renameId };
  }

  async #folders(only: TableName | undefined): Promise<CatalogEntry[]> {
    const list = async (prefix: string, name: string | undefined): Promise<string[]> =>
      (await this.storage.tables.listFolders(prefix)).filter((folder) => isNameOf(folder, name ?? folder));
    const entries = await inParallel(await list('', only?.schema), async (schema) =>
      (await list(`${schema}/`, only?.table)).map((table) => this.#inFolders({ schema, table })),
    );
    return entries.flat();
  }

  /** A table's absolute paths may lead into the lake, or into an external table's folder. */
  readonly #neighbours = async (): Promise<ObjectStore[]> => {
    const externals = await inParallel(await this.#folders(undefined), (home) =>
      this.#external(home).catch((error: unknown) => {
        if (!isUnreadableDocument(error)) throw error;
        return undefined;
      }),
    );
    return [this.storage.tables, ...externals.flatMap((entry) => entry?.log.store ?? [])];
  };

  /** The entries that were used last are kept, since each holds what has been read of its log. */
  #entry(name: string, store: ObjectStore, location?: string): CatalogEntry {
    const key = `${name}\n${store.url('')}`;
    const entry = this.#entries.get(key) ?? {
      name,
      location,
      log: new DeltaLog(name, store, this.#runtime, this.#neighbours),
      home: location === undefined ? store : this.home(parseTableName(name)).log.store,
      assertNameIsFree: async () => (location === undefined ? this.#assertNameIsFree(name) : undefined),
    };
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    const [oldest] = this.#entries.keys();
    if (this.#entries.size > REMEMBERED_TABLES && oldest) this.#entries.delete(oldest);
    return entry;
  }
}
