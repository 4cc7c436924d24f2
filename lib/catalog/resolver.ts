// The resolver is the only way from a name to a table, for SQL, HTTP, the library and ingest.
// So it is also where each table passes the gate that checks a user's rights.
import { inParallel } from '../base/concurrency.ts';
import { hasCode, ignoring, SiltError } from '../base/errors.ts';
import type { CommitGuard } from '../log/commit-guard.ts';
import type { LakeStorage } from '../storage/lake-storage.ts';
import {
  type AuditEvent,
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
import { renameIdOf } from '../protocol/properties/properties.ts';
import { BeingRenamed } from '../table/commit/renaming.ts';
import { type Asker, Gate } from './rights/gate.ts';
import { hiddenEntry } from './rights/hidden.ts';
import type { Access, Rights } from './rights/rights.ts';
import type { User } from './rights/users.ts';

export type { Access };

export interface Requester {
  /** The history names the owner by this. By default it is whoever opened the lake. A user goes by their own name. */
  userName?: string;
  /** Work that can be stopped, such as a job, has the last word on each of its commits. */
  guard?: CommitGuard;
  /** The data files that it stores have this in their names. */
  planId?: string;
  /** This ends its wait for a name that is being renamed. */
  signal?: AbortSignal;
}

/** This is a connection's own view of the lake: its temporary names, and the tables of its transaction. */
export interface Overlay {
  /** Undefined leaves the name to the lake. `below` is the same request's resolver without the overlay. */
  resolve(name: TableName, access: Access, below: Resolver): Promise<Table | undefined>;
  /** Tells whether it has a view of its own of this table of the lake. */
  holds(name: string): boolean;
}

/** This is a request that needs a name which is being renamed. */
export interface Waiter {
  isReading?: boolean;
  signal?: AbortSignal;
}

/** Sees the rename `id` to its end. False means that it goes on elsewhere, and that a reader can use the table meanwhile. */
export type RenameFinisher = (
  resolver: Resolver,
  table: Table,
  id: string,
  waiter: Waiter,
) => Promise<boolean>;

interface Scope extends Requester, Asker {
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

function unlessTransient(error: unknown): undefined {
  if (!(error instanceof SiltError) || error.kind === 'transient') throw error;
}

/** Looking a name up has just read its log. A connection's draft may not have been read yet. */
async function withKnownVersion(table: Table): Promise<Resolved> {
  const isReadNeeded = !table.log.held && !table.view && table.location === undefined;
  return { table, latest: isReadNeeded ? await table.log.latest().catch(unlessTransient) : table.log.held };
}

/** Each request has its own resolver. They share one catalog, and with it what is known of each table's log. */
export class Resolver {
  readonly services: Services;
  readonly storage: LakeStorage;
  readonly userName: string | undefined;
  /** It has this user's rights, or with none the owner's. Whatever is stored to run later must record this. */
  readonly user: User | undefined;
  readonly #catalog: Catalog;
  readonly #scope: Scope;
  readonly #gate: Gate;

  constructor(catalog: Catalog, services: Services, scope: Scope = { tables: new WeakMap() }) {
    this.services = services;
    this.storage = catalog.storage;
    this.userName = scope.userName ?? services.userName;
    this.user = scope.user;
    this.#catalog = catalog;
    this.#scope = { root: this, ...scope };
    this.#gate = new Gate(catalog.storage, services.audit, scope);
  }

  forRequest({
    userName = this.#scope.userName,
    guard = this.#scope.guard,
    signal = this.#scope.signal,
    planId,
  }: Requester): Resolver {
    const { root, overlay, finishRename, user, audited } = this.#scope;
    const asker = { user, audited, userName: user?.name ?? userName };
    const scope = {
      ...asker,
      guard,
      signal,
      planId,
      root,
      overlay,
      finishRename,
      tables: new WeakMap(),
      request: {},
    };
    return new Resolver(this.#catalog, this.services, scope);
  }

  /**
   * Gives a resolver for the same request, with its pins and its overlay, that has the present rights of `user`,
   * or with none the owner's. The history still names whoever asked.
   */
  actingAs(user: User | undefined): Resolver {
    if (user === this.user && this.#scope.view === undefined) return this;
    const userName = this.#scope.userName ?? (this.#scope.request ? undefined : user?.name);
    const audited = user ?? this.#scope.audited;
    // A table's commits are audited under the user for whom its object was made.
    const tables = audited?.id === this.#scope.audited?.id ? this.#scope.tables : new WeakMap();
    return this.#with({ user, userName, audited, tables, view: undefined });
  }

  /** Gives a resolver for the same request and reader, with the rights of the creator of a view. */
  through(view: string, creator: User | undefined): Resolver {
    return this.#with({ user: creator, view: this.#scope.view ?? view });
  }

  /** This is for looking at tables that the request did not name, as a listing does. */
  unaudited(): Resolver {
    return this.#scope.audited ? this.#with({ isUnaudited: true }) : this;
  }

  audit(action: string, outcome: AuditEvent['outcome'], about?: Pick<AuditEvent, 'table' | 'version'>): void {
    this.#gate.audit(action, outcome, about);
  }

  /** This is for what follows from a request that has been allowed, and must reach tables that its user cannot see. */
  asOwner(): Resolver {
    return this.actingAs(undefined);
  }

  /** The owner has every right, and gets undefined without a request to the store. */
  rights(): Promise<Rights | undefined> {
    return this.#gate.rights();
  }

  assertOwner(what: string): void {
    this.#gate.assertOwner(what);
  }

  /** Tells whether something that `creator` made, such as a job, is this caller's to see. */
  owns(creator: User | undefined): boolean {
    return this.user === undefined || this.user.id === creator?.id;
  }

  /** Each user has idempotency keys of their own, and so cannot get the answer to another's request. */
  ownKey(key: string): string {
    return this.user ? `user ${this.user.id}\n${key}` : key;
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

  /** Lists all that it has pinned, whoever's rights it was read with. */
  pinned(): Promise<Resolved[]> {
    return Promise.all((this.#scope.pins ?? new Map<string, Promise<Resolved>>()).values());
  }

  /**
   * Gives the table or view that has this name or address now, or else the place where a table would be created.
   * For what the user may not see, it gives an empty place that takes no write.
   */
  async resolve(target: TableName | string | TableAddress, access: Access): Promise<Table> {
    const isAddress = typeof target !== 'string' && !('schema' in target);
    const find = async (): Promise<Table> =>
      isAddress ? this.#tableOf(await this.#catalog.open(target)) : this.#resolve(nameOf(target), access);
    if (!this.user) return find();
    if (isAddress) return (await this.#admit(await withKnownVersion(await find()), access)).table;
    const name = nameOf(target);
    const { table } = await this.#checked(name, access, async () =>
      withKnownVersion(await (access === 'define' ? this.#holderOrHome(name) : find())),
    );
    return access === 'define' && !table.isHidden ? find() : table;
  }

  /** Tells whether this access to a table or view that exists would be allowed. */
  async may(name: TableName | string, access: Access): Promise<boolean> {
    if (!this.user) return true;
    const table = await this.withOverlay(undefined)
      .unaudited()
      .resolve(name, access)
      .catch(ignoring('access_denied', 'invalid_name'));
    return table !== undefined && !table.isHidden;
  }

  /** Leaves out the names that the user may not read. */
  async visible(names: readonly string[]): Promise<string[]> {
    const verdicts = await inParallel(names, (name) => this.may(name, 'read'));
    return names.filter((_, index) => verdicts[index]);
  }

  async #resolve(name: TableName, access: Access): Promise<Table> {
    const catalog = this.#catalog;
    if (access === 'define') {
      // A name whose document is damaged can still be dropped or defined anew.
      await this.#holder(name, access).catch(unlessTransient);
      return this.#tableOf(catalog.home(name));
    }
    const { overlay } = this.#scope;
    // A transaction has one version of a table for all its readers, who are checked afterwards.
    const below = overlay && (access === 'read' ? this.asOwner() : this).withOverlay(undefined);
    const own = below && (await overlay.resolve(name, access, below));
    return own ?? this.#tableOf(await this.#holder(name, access));
  }

  /** Resolves a name together with the version to read: the pinned one, or else the newest. */
  async read(name: TableName | string, access: Access = 'read'): Promise<Resolved> {
    const reading = (): Promise<Resolved> => this.#read(name, access);
    const isChecked = this.user !== undefined || this.#scope.view !== undefined;
    return isChecked ? this.#checked(nameOf(name), access, reading) : reading();
  }

  /** Pins are shared by all whose rights a query uses, so what they hold has not been checked. */
  #read(name: TableName | string, access: Access): Promise<Resolved> {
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
    const first = await (access === 'append' && !this.user
      ? this.#presume(name, access)
      : this.resolve(name, access));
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

  /** Lists every table and view, and every folder that may hold the receipts of one, if the user may read it. */
  async all(): Promise<Table[]> {
    const entries = await this.#catalog.all();
    const marked = entries.find((entry) => renameOf(entry) !== undefined);
    if (marked && (await this.#finishedRename(marked, true))) return this.all();
    const rights = await this.rights();
    const tables = entries
      .filter((table) => rights?.admits({ table, latest: table.log.held }, 'read') ?? true)
      .map((entry) => this.#tableOf(entry));
    const { overlay } = this.#scope;
    if (!overlay) return tables;
    return inParallel(tables, async (table) =>
      overlay.holds(table.name) ? this.resolve(table.name, 'read') : table,
    );
  }

  #with(changes: Partial<Scope>): Resolver {
    return new Resolver(this.#catalog, this.services, { ...this.#scope, ...changes });
  }

  async #checked(name: TableName, access: Access, find: () => Promise<Resolved>): Promise<Resolved> {
    let found: Resolved;
    try {
      found = await find();
    } catch (error) {
      if (!(error instanceof SiltError) || error.kind === 'transient') throw error;
      // The fault of a hidden table would show that it is there.
      const known = await this.#admit(await withKnownVersion(await this.#holderOrHome(name)), access);
      if (known.table.isHidden) return known;
      throw error;
    }
    return this.#admit(found, access);
  }

  async #admit(found: Resolved, access: Access): Promise<Resolved> {
    if (await this.#gate.admits(found, access)) return found;
    return { table: this.#tableOf(hiddenEntry(found.table.name, found.table.runtime)), latest: undefined };
  }

  /** A name whose document is damaged has only its schema's rights. */
  async #holderOrHome(name: TableName): Promise<Table> {
    return this.#tableOf(
      (await this.#holder(name, 'read').catch(unlessTransient)) ?? this.#catalog.home(name),
    );
  }

  async #holder(name: TableName, access: Access): Promise<CatalogEntry> {
    const holder = await this.#catalog.holder(name);
    return (await this.#finishedRename(holder, access === 'read')) ? this.#holder(name, access) : holder;
  }

  /** Finishes the rename that has marked an entry, if any. True means that its name must be looked up again. */
  async #finishedRename(entry: CatalogEntry, isReading: boolean): Promise<boolean> {
    const [id, { root = this, finishRename, signal }] = [renameOf(entry), this.#scope];
    return (
      id !== undefined &&
      !!finishRename &&
      finishRename(root, this.#tableOf(entry), id, { isReading, signal })
    );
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
    return isThere && !this.#scope.overlay ? this.#tableOf(home) : this.#resolve(nameOf(name), access);
  }

  #tableOf(entry: CatalogEntry): Table {
    const { root = this, tables, guard, planId } = this.#scope;
    const table = tables.get(entry) ?? {
      ...this.services,
      ...entry,
      guard,
      planId,
      userName: this.userName,
      // A side table is written for its table, whatever rights the user has on it.
      beside: async (suffix) => this.asOwner().resolve(entry.name + suffix, 'write'),
      // What follows a commit, such as a refresh, is the lake's own work, and goes on when the request has ended.
      onCommit: (_, version) => {
        this.#gate.auditCommit(entry.name, version);
        this.services.onCommit(root.#tableOf(entry), version);
      },
    };
    tables.set(entry, table);
    return table;
  }
}
