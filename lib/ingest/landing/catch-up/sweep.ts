// Finds the files in landing whose events were missed, by comparing a listing with the receipts.
import { groupBy, memoized } from '../../../base/collections.ts';
import { inParallel } from '../../../base/concurrency.ts';
import type { Resolver } from '../../../catalog/resolver.ts';
import { fileReceipts } from '../../../receipts/receipts.ts';
import type { ObjectInfo, ObjectStore } from '../../../storage/object-store.ts';
import { isHandled } from '../../load/decide.ts';
import type { Delivery } from '../delivery.ts';
import { tableNamed } from '../dispatch.ts';
import { isIgnored, isPassedOver } from '../landing-path.ts';
import type { LandingObject } from '../landing.ts';
import { deliverable } from '../markers.ts';
import { readRouter } from '../../routing/routes.ts';

const BATCH_OBJECTS = 1000;
/** Daily sweeps have read the receipt of an older object more than once, so the listings can speak for it. */
const TRUSTED_AGE_MS = 7 * 24 * 60 * 60 * 1000;

type Judge = (delivery: Delivery) => Promise<boolean>;

async function judgeFor(resolver: Resolver, name: string): Promise<Judge> {
  const table = await tableNamed(resolver, name);
  const receipts = fileReceipts(table);
  const writtenMs = await receipts.writeTimes();
  return async (delivery) => {
    const { object } = delivery;
    const receiptMs = writtenMs(object.key);
    if (receiptMs === undefined) return true;
    if (receiptMs >= object.modifiedMs && table.runtime.now() - object.modifiedMs > TRUSTED_AGE_MS)
      return false;
    return !isHandled(await receipts.peek(object.key), delivery);
  };
}

/** The landing objects that no receipt accounts for. It writes nothing, and reads no file. */
export async function* unannounced(
  resolver: Resolver,
  store: ObjectStore,
  folder: string,
): AsyncGenerator<LandingObject[]> {
  const judgeOf = memoized((name: string) => judgeFor(resolver, name));
  const router = await readRouter(resolver);
  const isWanted = deliverable(resolver, router);
  const isUnhandled = async (object: ObjectInfo): Promise<boolean> => {
    const file = object.key;
    if (isIgnored(file) && !(await isWanted(file))) return false;
    for (const name of [router.destinationOf(file), ...router.formerDestinationsOf(file)]) {
      if (!(await (await judgeOf(name))({ file, store, object, origin: 'landing' }))) return false;
    }
    // Last, since it reads the table's log.
    return isWanted(file);
  };
  async function* judge(objects: ObjectInfo[]): AsyncGenerator<LandingObject[]> {
    for (const group of groupBy(objects, ({ key }) => router.destinationOf(key)).values()) {
      // Delivering a file whose receipt cannot be read brings the fault to the alarms, and holds up no other.
      const verdicts = await inParallel(group, (object) => isUnhandled(object).catch(() => true));
      yield group.filter((_, index) => verdicts[index]).map((object) => ({ ...object, isSwept: true }));
    }
  }
  const batch: ObjectInfo[] = [];
  for await (const object of store.list(folder)) {
    if (!isPassedOver(object.key) && batch.push(object) === BATCH_OBJECTS) yield* judge(batch.splice(0));
  }
  yield* judge(batch);
}
