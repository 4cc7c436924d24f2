// Finds the files in landing whose events were missed, by comparing a listing with the index of receipts.
import { groupBy, memoized } from '../../../base/collections.ts';
import { inParallel } from '../../../base/concurrency.ts';
import type { Resolver } from '../../../catalog/resolver.ts';
import { fileReceipts, type Receipts } from '../../../receipts/receipts.ts';
import type { ObjectInfo, ObjectStore } from '../../../storage/object-store.ts';
import { isHandled } from '../../load/decide.ts';
import { isWatched } from '../../moves/equal-copies.ts';
import { listedChanges } from '../../receipt-index/changes.ts';
import type { Row } from '../../receipt-index/rows.ts';
import { readSummary } from '../../receipt-index/stored-index.ts';
import { reconcileIndex } from '../../receipt-index/update.ts';
import { tableNamed } from '../dispatch.ts';
import { isIgnored, isPassedOver } from '../landing-path.ts';
import type { LandingObject } from '../landing.ts';
import { deliverable } from '../markers.ts';
import { readRouter } from '../../routing/routes.ts';

const BATCH_OBJECTS = 1000;

export interface SweepOptions {
  /** Brings each table's index up to date on the way. Otherwise nothing is written. */
  updatesIndex?: boolean;
  signal?: AbortSignal;
}

interface Known {
  receipts: Receipts;
  /** By path, the upload that a receipt is known to have dealt with. */
  handled: Map<string, string>;
}

async function knownOf(resolver: Resolver, name: string, options: SweepOptions): Promise<Known> {
  const table = await tableNamed(resolver, name);
  const known = { receipts: fileReceipts(table), handled: new Map<string, string>() };
  const onRow = ({ handled = {} }: Row): void => {
    for (const [file, upload] of Object.entries(handled)) known.handled.set(file, upload);
  };
  const look = async (): Promise<void> => {
    const { summary } = await readSummary(table.log.store);
    if (summary.rows.length + summary.pages.length > 0)
      await listedChanges({ table, receipts: known.receipts, summary }, onRow);
  };
  // A damaged log or a full disk stops the update, but not the sweep.
  await (options.updatesIndex
    ? reconcileIndex(table, { signal: options.signal, onRow }).catch(look)
    : look());
  return known;
}

/** Picks from a listing of landing the objects that no receipt accounts for, in batches. It reads no file. */
export async function* unannounced(
  resolver: Resolver,
  store: ObjectStore,
  listing: AsyncIterable<ObjectInfo> | Iterable<ObjectInfo>,
  options: SweepOptions,
): AsyncGenerator<LandingObject[]> {
  const knownIn = memoized((name: string) => knownOf(resolver, name, options));
  const router = await readRouter(resolver);
  const isWanted = deliverable(resolver, router);
  const isUnhandled = async (object: ObjectInfo): Promise<boolean> => {
    const file = object.key;
    if (isIgnored(file) && !(await isWanted(file))) return false;
    const tables: Known[] = [];
    for (const name of [router.destinationOf(file), ...router.formerDestinationsOf(file)]) {
      const known = await knownIn(name);
      if (known.handled.get(file) === (object.versionId ?? object.etag)) return false;
      tables.push(known);
    }
    if (!(await isWanted(file).catch(() => true))) return false;
    for (const { receipts } of tables) {
      const receipt = await receipts.peek(file);
      // A copy whose original may yet go is due for another look.
      if (isHandled(receipt, { file, store, object, origin: 'landing' }))
        return receipt.entries.some(isWatched);
    }
    return true;
  };
  async function* judge(objects: ObjectInfo[]): AsyncGenerator<LandingObject[]> {
    for (const group of groupBy(objects, ({ key }) => router.destinationOf(key)).values()) {
      // Delivering a file whose receipt cannot be read brings the fault to the alarms, and holds up no other.
      const verdicts = await inParallel(group, (object) => isUnhandled(object).catch(() => true));
      yield group.filter((_, index) => verdicts[index]).map((object) => ({ ...object, isSwept: true }));
    }
  }
  const batch: ObjectInfo[] = [];
  for await (const object of listing) {
    if (!isPassedOver(object.key) && batch.push(object) === BATCH_OBJECTS) yield* judge(batch.splice(0));
  }
  yield* judge(batch);
}
