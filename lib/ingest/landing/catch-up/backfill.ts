// Loads all the files under a prefix. Receipts make each load happen once, so each task commits for itself.
import { posix } from 'node:path';
import { sum, toArray } from '../../../base/collections.ts';
import { shown, SiltError } from '../../../base/errors.ts';
import { MIB } from '../../../base/limits.ts';
import type { Resolver } from '../../../catalog/resolver.ts';
import type { Job, JobKind, JobOptions, OrHandedOver } from '../../../jobs/job.ts';
import { packTasks, runJob } from '../../../jobs/run.ts';
import type { ObjectInfo, ObjectStore } from '../../../storage/object-store.ts';
import type { Table } from '../../../table/table.ts';
import type { Delivery } from '../delivery.ts';
import { dispatch, type Dispatched, tableNamed } from '../dispatch.ts';
import { assertFileName, folderOf, partFoldersOf } from '../landing-path.ts';
import { land } from '../landing.ts';
import type { LoadOptions } from '../../load/load.ts';
import { roleTest } from '../markers.ts';
import { type Fate, fatesOf, whyNothing } from './passed-over.ts';
import { readRouter } from '../../routing/routes.ts';

/** A file's receipt takes about as long as loading this much. */
const FILE_WEIGHT_BYTES = MIB / 2;

export interface Backfill {
  /** A folder under landing/, or nothing for all of it. */
  folder: string;
  /** A folder or bucket whose files load as if they were copied into `folder`. */
  source?: string;
}

export interface Backfilled {
  files: number;
  committed: number;
  rows: number;
  rejected: number;
  /** Handed to jobs of their own, or still being written. */
  pending: number;
  /** Set where it committed no file. */
  why?: string;
}

/** `fates` is set where the task committed no file. */
type TaskResult = Omit<Backfilled, 'why'> & { fates?: Partial<Record<Fate, number>> };

/** A file; or a marker, which brings the files of its folder. */
interface Item {
  object: ObjectInfo;
  files: number;
  bytes: number;
}

function pathOf({ folder, source }: Backfill, { key }: ObjectInfo): string {
  return source === undefined ? key : posix.join(folder, key);
}

export class Backfiller implements JobKind<{ table: Table }, Backfill, Item[], TaskResult, Backfilled> {
  readonly name = 'backfill';
  readonly #resolver: Resolver;
  readonly #landing: ObjectStore;
  readonly #optionsFor: (source: string | undefined) => LoadOptions;

  constructor(
    resolver: Resolver,
    landing: ObjectStore,
    optionsFor: (source: string | undefined) => LoadOptions,
  ) {
    this.#resolver = resolver;
    this.#landing = landing;
    this.#optionsFor = optionsFor;
  }

  async run(backfill: Backfill, options: JobOptions): Promise<OrHandedOver<Backfilled>> {
    // The files may go to many tables. This one only lends the job its services.
    const table = await tableNamed(this.#resolver, '');
    const taskBytes = Math.min(table.limits.taskBytes, table.limits.cacheBytes / 8);
    return runJob(this, { table }, options, async () => {
      const { folder, source } = backfill;
      const listing = (await this.#storeOf(backfill)).list(
        source === undefined && folder !== '' ? `${folder}/` : '',
      );
      const objects = await toArray(listing);
      const items = await this.#itemsOf(backfill, objects);
      const weightOf = ({ bytes, files }: Item): number => bytes + files * FILE_WEIGHT_BYTES;
      const tasks = packTasks(
        items.toSorted((a, b) => a.object.modifiedMs - b.object.modifiedMs),
        weightOf,
        taskBytes,
      );
      if (tasks.length > 0) return { plan: backfill, tasks, bytes: sum(items.map(weightOf)) };
      const place = source ?? `landing/${folder}`;
      const why = objects[0]
        ? ` All that it holds, such as ${shown(objects[0].key)}, is ignored as hidden, unfinished, a checksum or manifest, or by the table's silt.ingest.ignore.`
        : '';
      throw new SiltError('not_found', `There is no file to load in the folder ${shown(place)}.${why}`);
    });
  }

  async runTask({ plan, options }: Job<{ table: Table }, Backfill>, items: Item[]): Promise<TaskResult> {
    const objects = items.map(({ object }) => object);
    const { receipts, failures } = await this.#load(plan, objects, {
      ...this.#optionsFor(plan.source),
      signal: options.signal,
      userName: options.userName,
    });
    if (failures[0]) throw failures[0].error;
    const that = (status: string): typeof receipts => receipts.filter((receipt) => receipt.status === status);
    return {
      files: sum(items.map(({ files }) => files)),
      committed: that('committed').length,
      rows: sum(that('committed').map(({ rows }) => rows ?? 0)),
      rejected: that('rejected').length,
      pending: that('pending').length,
      fates:
        that('committed').length > 0
          ? undefined
          : await fatesOf(
              this.#resolver,
              objects.map((object) => pathOf(plan, object)),
              receipts,
            ),
    };
  }

  async finish(_: unknown, results: TaskResult[]): Promise<Backfilled> {
    const total = (name: Exclude<keyof Backfilled, 'why'>): number =>
      sum(results.map((result) => result[name]));
    return {
      files: total('files'),
      committed: total('committed'),
      rows: total('rows'),
      rejected: total('rejected'),
      pending: total('pending'),
      ...(total('committed') === 0 && {
        why: whyNothing((fate) => sum(results.map(({ fates }) => fates?.[fate] ?? 0))),
      }),
    };
  }

  async #itemsOf(backfill: Backfill, objects: ObjectInfo[]): Promise<Item[]> {
    const router = await readRouter(this.#resolver);
    const roleOf = roleTest(this.#resolver, router);
    const markers = new Map<string, Item>();
    const others: ObjectInfo[] = [];
    const placeOf = (file: string, folder: string): string => `${router.destinationOf(file)} ${folder}`;
    for (const object of objects) {
      const file = pathOf(backfill, object);
      const { isMarker, isIgnored } = await roleOf(file);
      const item = { object, files: 0, bytes: 0 };
      if (isMarker) for (const folder of partFoldersOf(file)) markers.set(placeOf(file, folder), item);
      else if (!isIgnored) others.push(object);
    }
    const items = [...new Set(markers.values())];
    for (const object of others) {
      const file = pathOf(backfill, object);
      let folder = markers.size > 0 ? folderOf(file) : '';
      while (folder !== '' && !markers.has(placeOf(file, folder))) folder = folderOf(folder.slice(0, -1));
      const marker = markers.get(placeOf(file, folder));
      if (marker) Object.assign(marker, { files: marker.files + 1, bytes: marker.bytes + object.size });
      else items.push({ object, files: 1, bytes: object.size });
    }
    return items;
  }

  async #storeOf({ source }: Backfill): Promise<ObjectStore> {
    return source === undefined ? this.#landing : this.#resolver.storage.elsewhere(source);
  }

  async #load(backfill: Backfill, objects: ObjectInfo[], options: LoadOptions): Promise<Dispatched> {
    const store = await this.#storeOf(backfill);
    if (backfill.source === undefined)
      return land(
        this.#resolver,
        store,
        objects.map((object) => ({ ...object, isSwept: true })),
        options,
      );
    const deliveries = objects.map((object): Delivery => ({
      file: pathOf(backfill, object),
      store,
      object,
      origin: 'direct',
      isBackfilled: true,
    }));
    return dispatch(this.#resolver, await readRouter(this.#resolver), deliveries, options);
  }
}

export function backfillOf(prefix: string, source: string | undefined): Backfill {
  const folder = prefix.replace(/\/+$/, '');
  if (/^(\w+:\/)?\//.test(folder))
    throw new SiltError(
      'invalid_argument',
      `Name a folder under landing/, such as orders/2025, not ${shown(prefix)}. Files that lie elsewhere follow it: silt backfill orders ${prefix}`,
    );
  if (folder !== '') assertFileName(folder);
  return { folder, source };
}
