// The resolver is the only way from a name to a table, for SQL, HTTP, the library and ingest.
import { inParallel } from '../base/concurrency.ts';
import { hasCode, SiltError } from '../base/errors.ts';
import type { CommitGuard } from '../log/commit-guard.ts';
import type { LakeStorage } from '../storage/lake-storage.ts';
import {
  latestOf,
  live,
  type LiveTable,
  mustExist,
  type Resolved,
  type Services,
  type Table,
} from '../table/table.ts';
import type { Catalog, CatalogEntry, TableAddress } from './catalog.ts';
import { parseTableName, type TableName } from './names.ts';
import type { ReadVersions } from './read-versions.ts';
import { renameIdOf } from '../protocol/properties.ts';
import { BeingRenamed } from '../table/commit/renaming.ts';

/**
 * What a request means to do with a name. `append` adds rows, and creates the table if there is none. `define` acts
 * on the name itself, as a view or a registration does, and so gets the name's own folder whatever it stands for.
 */
export type Access = 'read' | 'append' | 'write' | 'create' | 'alter' | 'drop' | 'maintain' | 'define';

export interface Requester {
  /** This is who is asking. By default it is whoever opened the lake. */
  userName?: string;
  /** Work that can be stopped, such as a job, has the last word on each of its commits. */
  guard?: CommitGuard;
}

/** This is a connection's own view of the lake: its temporary names, and the tables of its transaction. */
export interface Overlay {
  /** Undefined leaves the name to the lake. `below` is the same request's resolver without the overlay. */
  resolve(name: TableName, access: Access, below: Resolver): Promise<Table | undefined>;
  /** Tells whether it has a view of its own of this table of the lake. */
  holds(name: string): boolean;
}

/** Sees the rename `id` to its end. False means that it goes on elsewhere, and that a reader can use the table meanwhile. */
export type RenameFinisher = (
  resolver: Resolver,
  table: Table,
  id: string,
  isReading: boolean,
) => Promise<boolean>;

interface Scope extends Requester {
  /** A rename's own resolver has none, and so sees the names that the rename has marked. */
  finishRename?: RenameFinisher;
  overlay?: Overlay;
  /** This is the lake's own resolver, from which the others are made. */
  root?: Resolver;
  /** Callers compare tables by identity, so a request has one object for each. */
  tables: WeakMap<CatalogEntry, Table>;
  pins?: Map<string, Promise<Resolved>>;
  versions?: ReadVersions;
}

/** A registered table's log is someone else's, and no rename here marks it. */
function renameOf({ renameId, location, log }: CatalogEntry): string | undefined {
  return renameId ?? (location === undefined ? renameIdOf(log.held?.metadata) : undefined);
}

function nameOf(name: TableName | string): TableName {
  return typeof name === 'string' ? parseTableName(name) : name;
}

/** Each request has its own resolver. They share one catalog, and with it what is known of each table's log. */
export class Resolver {
  readonly services: Services;
  readonly storage: LakeStorage;
  readonly userName: string | undefined;
  readonly #catalog: Catalog;
  readonly #scope: Scope;

  constructor(catalog: Catalog, services: Services, scope: Scope = { tables: new WeakMap() }) {
    this.services = services;
    this.storage = catalog.storage;
    this.userName = scope.userName ?? services.userName;
    this.#catalog = catalog;
    this.#scope = { root: this, ...scope };
  }

  forRequest({ userName = this.#scope.userName, guard = this.#scope.guard }: Requester): Resolver {
    const { root, overlay, finishRename } = this.#scope;
    const scope = { userName, guard, root, overlay, finishRename, tables: new WeakMap() };
    return new Resolver(this.#catalog, this.services, scope);
  }

  /** A rename that has begun is the lake's own work, which no guard stops. */
  forRename(): Resolver {
    return new Resolver(this.#catalog, this.services, { root: this.#scope.root, tables: new WeakMap() });
  }

  withOverlay(overlay: Overlay | undefined): Resolver {
    return new Resolver(this.#catalog, this.services, {
      ...this.#scope,
      overlay,
      pins: undefined,
      versions: undefined,
    });
  }

  /**
   * Gives a resolver for the same request that reads each name only once, and so sees one version of each table.
   * The `given` tables are pinned already, and `versions` may take the others back to an earlier version.
   */
  pinning(given: readonly Resolved[] = [], versions?: ReadVersions): Resolver {
    const pins = new Map(this.#scope.pins);
    for (const pin of given) pins.set(pin.table.name, Promise.resolve(pin));
    return new Resolver(this.#catalog, this.services, { ...this.#scope, pins, versions });
  }

  /** Gives the table or view that has this name or address now, or else the place where a table would be created. */
  async resolve(target: TableName | string | TableAddress, access: Access): Promise<Table> {
    const catalog = this.#catalog;
    if (typeof target !== 'string' && !('schema' in target)) return this.#tableOf(await catalog.open(target));
    const name = nameOf(target);
    if (access === 'define') {
      // A name whose document is damaged can still be dropped or defined anew.
      await this.#holder(name, access).catch((error: unknown) => {
        if (!(error instanceof SiltError) || error.kind === 'transient') throw error;
      });
      return this.#tableOf(catalog.home(name));
    }
    const { overlay } = this.#scope;
    const own = overlay && (await overlay.resolve(name, access, this.withOverlay(undefined)));
    return own ?? this.#tableOf(await this.#holder(name, access));
  }

  /** Resolves a name together with the version to read: the pinned one, or else the newest. */
  async read(name: TableName | string, access: Access = 'read'): Promise<Resolved> {
    const { pins, versions } = this.#scope;
    const key = this.#catalog.home(nameOf(name)).name;
    const reading =
      pins?.get(key) ?? this.#newest(name, access).then((found) => versions?.apply(found) ?? found);
    pins?.set(key, reading);
    return reading;
  }

  /** Does the same as `read`, for a name that must stand for a table. */
  async readTable(name: TableName | string, access?: Access): Promise<LiveTable> {
    const { table, latest } = await this.read(name, access);
    return { table, latest: mustExist(table, latest) };
  }

  /** Runs a write on the table of this name. If the name changes hands under it, it runs again on the new holder. */
  async write<T>(name: TableName, access: Access, write: (table: Table) => Promise<T>): Promise<T> {
    const first = await (access === 'append' ? this.#presume(name, access) : this.resolve(name, access));
    try {
      return await write(first);
    } catch (error) {
      const waits = this.#scope.finishRename && !this.#scope.overlay?.holds(first.name);
      if (error instanceof BeingRenamed && waits && first.location === undefined)
        return this.write(name, access, write);
      // A refusal may come from the dropped table, where the name's new holder would take the write.
      const isRefusal = error instanceof SiltError && error.kind !== 'transient';
      if (!(isRefusal || hasCode(error, 'name_changed')) || live(first.log.held)) throw error;
      const holder = await this.resolve(name, access);
      if (holder.log === first.log && holder.view?.id === first.view?.id) throw error;
      return write(holder);
    }
  }

  /** Lists every table and view, and every folder that may hold the receipts of one. */
  async all(): Promise<Table[]> {
    const entries = await this.#catalog.all();
    const marked = entries.find((entry) => renameOf(entry) !== undefined);
    if (marked && (await this.#finishedRename(marked, true))) return this.all();
    const tables = entries.map((entry) => this.#tableOf(entry));
    const { overlay } = this.#scope;
    if (!overlay) return tables;
    return inParallel(tables, async (table) =>
      overlay.holds(table.name) ? this.resolve(table.name, 'read') : table,
    );
  }

  async #holder(name: TableName, access: Access): Promise<CatalogEntry> {
    const holder = await this.#catalog.holder(name);
    return (await this.#finishedRename(holder, access === 'read')) ? this.#holder(name, access) : holder;
  }

  /** Finishes the rename that has marked an entry, if any. True means that its name must be looked up again. */
  async #finishedRename(entry: CatalogEntry, isReading: boolean): Promise<boolean> {
    const [id, { root = this, finishRename }] = [renameOf(entry), this.#scope];
    return id !== undefined && !!finishRename && finishRename(root, this.#tableOf(entry), id, isReading);
  }

  async #newest(name: TableName | string, access: Access): Promise<Resolved> {
    const table = await this.#presume(name, access);
    const wasLive = live(table.log.held);
    const latest = await latestOf(table);
    const isNewlyMarked = renameIdOf(latest?.metadata) !== undefined && !renameIdOf(wasLive?.metadata);
    if (wasLive && isNewlyMarked) return this.#newest(name, access);
    // The table was dropped meanwhile, and its name may have passed to a view or to an external table.
    return wasLive && !live(latest) ? this.#newest(name, access) : { table, latest };
  }

  /** Saves a request to the store, by presuming that a table which this process has seen is still there. */
  async #presume(name: TableName | string, access: Access): Promise<Table> {
    const home = this.#catalog.home(nameOf(name));
    const isThere = live(home.log.held) && renameOf(home) === undefined;
    return isThere && !this.#scope.overlay ? this.#tableOf(home) : this.resolve(name, access);
  }

  #tableOf(entry: CatalogEntry): Table {
    const { root = this, tables, guard } = this.#scope;
    const table = tables.get(entry) ?? {
      ...this.services,
      ...entry,
      guard,
      beside: async (suffix) => this.resolve(entry.name + suffix, 'write'),
      // What follows a commit, such as a refresh, is the lake's own work, and goes on when the request has ended.
      onCommit: (_, version) => this.services.onCommit(root.#tableOf(entry), version),
    };
    tables.set(entry, table);
    return table;
  }
}
