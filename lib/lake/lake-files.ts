import pLimit from 'p-limit';
import { present, toArray } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { hasCode, SiltError } from '../base/errors.ts';
import { sha256, sha256OfFile } from '../base/hash.ts';
import type { Access, Resolver } from '../catalog/resolver.ts';
import { qualified, shortName } from '../catalog/names.ts';
import type { Listing } from '../formats/output/result.ts';
import { dryRun, type LoadPreview } from '../ingest/dry-run/dry-run.ts';
import type { Delivery } from '../ingest/landing/delivery.ts';
import { Departures } from '../ingest/moves/originals.ts';
import { dispatchNow } from '../ingest/landing/dispatch.ts';
import { awaitReceipts, unanswered } from '../ingest/landing/drop/drop-wait.ts';
import { copyToLanding, expectUpload } from '../ingest/landing/drop/drop.ts';
import { isIgnored, tableForFolder } from '../ingest/landing/landing-path.ts';
import {
  land,
  type Landed,
  type LandingObject,
  landUnfinished,
  type Rejection,
  retryRejected,
  sweepRejections,
} from '../ingest/landing/landing.ts';
import type { LoadOptions } from '../ingest/load/load.ts';
import { localFiles } from '../ingest/landing/local-files.ts';
import { sendable } from '../ingest/landing/markers.ts';
import { type FileReceipt, receiptListing } from '../ingest/load/receipt-view.ts';
import { listLoads, type LoadQuery } from '../ingest/receipt-index/list-loads.ts';
import { divertedNote } from '../ingest/routing/renamed.ts';
import { readRouter, type Router } from '../ingest/routing/routes.ts';
import { type Attempt, landAlone } from '../ingest/landing/crash-count.ts';
import { unannounced } from '../ingest/landing/catch-up/sweep.ts';
import { unload, type Unloaded, type UnloadOptions } from '../ingest/unload/unload.ts';
import { backdate } from '../storage/folder/folder-store.ts';
import type { ObjectInfo, ObjectStore } from '../storage/object-store.ts';
import { latestOf, live, mustExist, type Table } from '../table/table.ts';
import { assertMayLand, noteUploader } from './rights/landing.ts';
import { type FileContent, spool } from './table/rows-body.ts';
import { visibleEntries } from '../catalog/rights/namesakes.ts';

export type FileOptions = Omit<LoadOptions, 'quarantine' | 'splitLater' | 'departures' | 'job'>;

export interface IngestOptions extends FileOptions {
  /** Loads one file or folder under this name. */
  as?: string;
  /** Loads whatever the receipts say, and so can load rows twice. */
  force?: boolean;
  onIgnored?: (path: string) => void;
}

export interface DropOptions extends Pick<IngestOptions, 'as' | 'onIgnored' | 'onProgress' | 'signal'> {
  /** Waits this long for the receipts of these very bytes. */
  waitMs?: number;
}

export interface LoadFilter extends LoadQuery {
  table?: string;
}

async function isInReach(table: Table): Promise<boolean> {
  return latestOf(table).then(
    () => true,
    (error: unknown) => !hasCode(error, 'location_unreachable', 'damaged_table'),
  );
}

/** Takes files into a lake, and lists their receipts. */
export class LakeFiles {
  readonly landing: ObjectStore;
  /** Whoever watches landing says here what leaves it, which tells a move from an equal new batch. */
  readonly departures: Departures;
  readonly #resolver: Resolver;
  readonly #quarantine: ObjectStore;
  readonly #splitLater: LoadOptions['splitLater'];
  readonly #overwrites = pLimit(1);

  constructor(resolver: Resolver, splitLater: LoadOptions['splitLater']) {
    this.#splitLater = splitLater;
    this.#resolver = resolver;
    this.landing = resolver.storage.landing;
    this.departures = new Departures(resolver.services.runtime);
    this.#quarantine = resolver.storage.quarantine;
  }

  /** Loads local files and folders, as if they were copied into `landing/<table>/`. */
  async ingest(table: string, paths: readonly string[], options: IngestOptions = {}): Promise<FileReceipt[]> {
    const router = await this.router();
    const deliveries = await this.#deliveries(router, table, paths, options);
    const loading = { ...options, quarantine: this.#quarantine };
    const resolver = this.#resolver.forRequest(options).asOwner();
    return this.#notingRoute(table, await dispatchNow(resolver, router, deliveries, loading));
  }

  /** Tells what `ingest` would do with local files and folders, or with the bytes of a file named `as`. It writes nothing. */
  async dryRun(
    table: string,
    files: readonly string[] | Pick<FileContent, 'content'>,
    options: IngestOptions = {},
  ): Promise<LoadPreview[]> {
    const { engine, limits } = this.#resolver.services;
    if ('content' in files) {
      if (options.as === undefined) throw new SiltError('invalid_argument', "Give the file's name in `as`.");
      return engine.scratch.withPath(async (path) => {
        await spool(files, path, limits);
        return this.dryRun(shortName(tableForFolder(table)), [path], options);
      });
    }
    const [resolver, router] = [this.#resolver.forRequest(options), await this.router()];
    const deliveries = await this.#deliveries(router, table, files, options);
    // The answer shows the table's columns, and under a key the values that its rows keep.
    for (const name of new Set(resolver.user && deliveries.map(({ file }) => router.destinationOf(file))))
      await resolver.resolve(name, 'write');
    return dryRun(resolver.asOwner(), router, deliveries, options);
  }

  /** Copies local files and folders into `landing/<table>/`. Their receipts are `pending`, unless it waits for them. */
  async drop(table: string, paths: readonly string[], options: DropOptions = {}): Promise<FileReceipt[]> {
    const router = await this.router();
    const found = await this.#localFiles(router, table, paths, options);
    for (const { file, store, object } of this.#resolver.user ? found : [])
      await noteUploader(this.#resolver, file, { sha256: await sha256OfFile(store.url(object.key)) });
    const dropped = await copyToLanding(
      this.#resolver.asOwner(),
      router,
      this.landing,
      found,
      options.signal,
    );
    const receipts =
      options.waitMs === undefined
        ? dropped.map((file) => unanswered(file))
        : await awaitReceipts(this.#resolver.asOwner(), dropped, { ...options, timeoutMs: options.waitMs });
    return this.#notingRoute(table, receipts);
  }

  /** Puts the local file `path`, whose hash is `hash`, in landing as an upload of `file`. */
  async receive(file: string, path: string, hash: string): Promise<void> {
    const announce = async (): Promise<void> => expectUpload(this.#resolver, await this.router(), file, hash);
    if (!(await this.landing.head(file))) {
      await announce();
      await backdate(path);
      if (await this.landing.createFrom(file, path)) return;
    }
    await this.#overwrites(async () => {
      // What lies there may be the only copy of an upload that has no receipt yet.
      const earlier = isIgnored(file) ? undefined : await this.landing.head(file);
      const failure =
        earlier && (await this.land([{ ...earlier, isSwept: true, writer: 'done' }])).failures[0];
      if (failure) throw failure.error;
      await announce();
      await this.landing.putFrom(file, path);
    });
  }

  /** Reads the routes as they are now. */
  router(): Promise<Router> {
    return readRouter(this.#resolver);
  }

  /** Loads these objects of the landing store, unless they have been dealt with. */
  land(objects: readonly LandingObject[], options: FileOptions = {}): Promise<Landed> {
    return land(this.#resolver.forRequest(options), this.landing, objects, {
      ...options,
      quarantine: this.#quarantine,
      splitLater: this.#splitLater,
      departures: this.departures,
    });
  }

  /** Loads by itself an object that may be what killed the process. After two such deaths it is rejected. */
  landAlone(object: LandingObject, attempt: Attempt, options: FileOptions = {}): Promise<Landed> {
    return landAlone(this.#quarantine, object, attempt, (suspect) => this.land([suspect], options));
  }

  /** Lists, in batches, the objects in a landing bucket, or in a folder of it, that have not been dealt with. */
  unannounced(folder = ''): AsyncIterable<LandingObject[]> {
    return unannounced(this.#resolver, this.landing, this.landing.list(folder), {});
  }

  /** The same for a listing of one's own. It also brings the tables' indexes of receipts up to date. */
  unhandled(listing: Iterable<ObjectInfo>, signal?: AbortSignal): AsyncIterable<LandingObject[]> {
    return unannounced(this.#resolver, this.landing, listing, { updatesIndex: true, signal });
  }

  /** Loads all that lies in landing and has not been dealt with. It gives a file that looks unfinished time to be still. */
  async sweep(options: FileOptions = {}): Promise<Landed> {
    const deliver = (objects: ObjectInfo[]): Promise<Landed> =>
      this.land(
        objects.map((object) => ({ ...object, isSwept: true })),
        options,
      );
    const listed = await toArray(this.landing.list(''));
    this.departures.noteListing(listed.map(({ key }) => key));
    const landed = await deliver((await toArray(this.unhandled(listed, options.signal))).flat());
    const all = await landUnfinished(
      landed,
      { store: this.landing, runtime: this.#resolver.services.runtime },
      deliver,
    );
    await this.sweepRejections(new Set(listed.map(({ key }) => key)));
    return all;
  }

  /** Given all that lies in landing, ends the rejections of files that have moved. */
  sweepRejections(listed: ReadonlySet<string>): Promise<void> {
    return sweepRejections(this.#resolver, listed);
  }

  /** Oldest first. */
  async loads({ table, ...query }: LoadFilter = {}): Promise<Listing<FileReceipt>> {
    const { user } = this.#resolver;
    const tables = await this.#tables(table);
    return receiptListing(await listLoads(tables, (found) => visibleEntries(user, found), query));
  }

  /** Loads rejected files again: all of them, or those with the `file` and `sha256` of a receipt. */
  async retry(table?: string, options: FileOptions & Rejection = {}): Promise<FileReceipt[]> {
    const receipts: FileReceipt[] = [];
    const resolver = this.#resolver.forRequest(options).asOwner();
    const loading = { ...options, quarantine: this.#quarantine };
    for (const found of await this.#tables(table, 'write')) {
      const isVisible = await visibleEntries(this.#resolver.user, found);
      receipts.push(...(await retryRejected(resolver, found, this.landing, isVisible, loading)));
    }
    return receipts;
  }

  /** Takes a file's rows out in one commit, or dismisses its rejection. `file` is its path under landing/, or the end of that. */
  async unload(
    table: string,
    file: string,
    { idempotencyKey: key, ...options }: Omit<UnloadOptions, 'request'> & { idempotencyKey?: string } = {},
  ): Promise<Unloaded> {
    const request =
      key === undefined
        ? undefined
        : { key: this.#resolver.ownKey(key), sha256: sha256(`unload ${options.version} ${file}`) };
    const found = present((await this.#tables(table, 'write'))[0]);
    const isVisible = await visibleEntries(this.#resolver.user, found);
    return unload(found, file, this.#quarantine, { ...options, request, isVisible });
  }

  /** Says why files that were meant for one table went to another, if a rename is the reason. */
  async #notingRoute(table: string, receipts: FileReceipt[]): Promise<FileReceipt[]> {
    const name = qualified(tableForFolder(table));
    if (receipts.every((receipt) => receipt.table === name)) return receipts;
    const note = await divertedNote(this.#resolver, name).catch(() => undefined);
    return receipts.map((receipt) =>
      note && receipt.table !== name ? { ...receipt, notes: [...receipt.notes, note] } : receipt,
    );
  }

  async #deliveries(
    router: Router,
    table: string,
    paths: readonly string[],
    options: IngestOptions,
  ): Promise<Delivery[]> {
    const found = await this.#localFiles(router, table, paths, options);
    const nowUs = this.#resolver.services.runtime.now() * 1000;
    return found.map((delivery, index, all) => ({
      ...delivery,
      isForced: options.force,
      uploadedUs: nowUs - all.length + index + 1,
    }));
  }

  async #localFiles(
    router: Router,
    table: string,
    paths: readonly string[],
    options: IngestOptions,
  ): Promise<Delivery[]> {
    if (options.as !== undefined && paths.length !== 1)
      throw new SiltError('invalid_argument', 'A new name can be given to one path only.');
    const name = tableForFolder(table);
    const isWanted = sendable(this.#resolver, router);
    const found = await inParallel(paths, (path) =>
      localFiles(
        this.#resolver.services.runtime,
        table.includes('/') ? shortName(name) : table,
        path,
        options.as,
        isWanted,
      ),
    );
    for (const path of found.flatMap(({ ignored }) => ignored)) options.onIgnored?.(path);
    const all = found.flatMap(({ deliveries }) => deliveries);
    await assertMayLand(
      this.#resolver,
      router,
      all.map(({ file }) => file),
    );
    return all;
  }

  /** A table that rejected its first file has receipts, but no log. */
  async #tables(name: string | undefined, access: Access = 'read'): Promise<Table[]> {
    if (name === undefined) {
      // One that is out of reach or damaged says so when it is asked for by name.
      const tables = await this.#resolver.all();
      const verdicts = await inParallel(
        tables,
        async (table) =>
          (await isInReach(table)) && (access === 'read' || this.#resolver.may(table.name, access)),
      );
      return tables.filter((_, index) => verdicts[index]);
    }
    const { table, latest } = await this.#resolver.read(tableForFolder(name), access);
    if (!live(latest) && (await table.log.store.listFolders('_silt/')).length === 0) mustExist(table, latest);
    return [table];
  }
}
