// Finds the tables that are published as Iceberg, for the REST catalog and for `silt status`.
import { inParallel } from '../base/concurrency.ts';
import { ignoring, SiltError } from '../base/errors.ts';
import { attempts } from '../base/runtime.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { keyOf } from '../table/publish/iceberg/folder.ts';
import {
  isCurrent,
  isPublished,
  lineageOf,
  type Pointer,
  pointerOf,
} from '../table/publish/iceberg/pointer.ts';
import { latestOf, mustExist, type Table } from '../table/table.ts';

/** A reader waits this long for the work after a commit. An API gateway gives up after 30 s. */
const PATIENCE_MS = 20_000;

export interface IcebergTable {
  /** The URI of its metadata file. */
  location: string;
  /** The JSON of that file. */
  metadata: string;
}

function notPublished({ name }: Table, reason: string): string {
  return `${name} is not published as Iceberg: ${reason}`;
}

export class LakeIceberg {
  readonly #resolver: Resolver;
  readonly #hasCommitEvents: boolean;

  /** Where events set off the publishing, this process may have no right to write, and so only waits for it. */
  constructor(resolver: Resolver, hasCommitEvents = false) {
    this.#resolver = resolver;
    this.#hasCommitEvents = hasCommitEvents;
  }

  /** Lists the published tables that the caller may read, as `schema.table`. */
  async tables(): Promise<string[]> {
    const names = await inParallel(await this.#resolver.forRequest({}).all(), async (table) => {
      // One damaged table must not hide the others.
      const pointer = await this.#pointer(table).catch(ignoring('damaged_table', 'location_unreachable'));
      return pointer && !pointer.fault ? [table.name] : [];
    });
    return names.flat();
  }

  /** Gives a table's metadata, which is never older than the last commit before the call. */
  async load(name: string): Promise<IcebergTable> {
    const resolver = this.#resolver.forRequest({});
    const { runtime } = resolver.services;
    let first: Snapshot | undefined;
    for await (const _ of attempts(runtime, runtime.now() + PATIENCE_MS)) {
      const { table, latest } = await resolver.read(name);
      if (!table.view) mustExist(table, latest);
      if (!isPublished(latest) || table.location !== undefined)
        throw new SiltError(
          'table_not_found',
          notPublished(table, "it is no table of the lake's own with 'silt.iceberg' set."),
        );
      // Under a stream of commits, the newest is never published yet.
      if (!first || lineageOf(first) !== lineageOf(latest)) first = latest;
      const pointer = await this.#verdict(table, first);
      if (pointer?.fault) throw new SiltError('table_not_found', notPublished(table, pointer.fault.reason));
      const location = pointer?.metadata;
      if (location === undefined) continue;
      const stored = await table.log.store.get(keyOf(location));
      if (stored) return { location, metadata: stored.bytes.toString() };
      // This blanks a pointer whose file is gone, and the next round publishes anew.
      if (!this.#hasCommitEvents)
        await (await import('../table/publish/iceberg/unneeded.ts')).deleteUnneeded(table);
    }
    throw new SiltError(
      'not_ready',
      `The newest version of ${name} is not published as Iceberg yet. Try again.`,
    );
  }

  /** Says why a table that asks to be published is not, if so. */
  async faultOf(table: Table): Promise<string | undefined> {
    const fault = (await this.#pointer(table))?.fault;
    return fault && notPublished(table, fault.reason);
  }

  /** Undefined means that the table does not ask to be published. One that is still behind has no fault. */
  async #pointer(table: Table): Promise<Pick<Pointer, 'fault'> | undefined> {
    const latest = await latestOf(table);
    if (!isPublished(latest) || table.location !== undefined) return undefined;
    if (!this.#hasCommitEvents) return this.#verdict(table, latest);
    const pointer = await pointerOf(table).read();
    return pointer?.lineage === lineageOf(latest) ? pointer : {};
  }

  /** Gives the pointer, once that has the verdict on `seen`. No event tells of another engine's commit to a folder. */
  async #verdict(table: Table, seen: Snapshot): Promise<Pointer | undefined> {
    if (!this.#hasCommitEvents)
      return (await import('../table/publish/iceberg/publish.ts')).publishIceberg(table, seen);
    const pointer = await pointerOf(table).read();
    return pointer && (await isCurrent(table, pointer, seen)) ? pointer : undefined;
  }
}
