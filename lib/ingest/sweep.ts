import { groupBy, present } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import type { Catalog } from '../catalog/catalog.ts';
import { Receipts } from '../receipts/receipts.ts';
import type { ObjectInfo, ObjectStore } from '../storage/object-store.ts';
import { isHandled } from './decide.ts';
import { isIgnored } from './landing-path.ts';
import { destinationOf, tableFor } from './landing.ts';

const BATCH_OBJECTS = 1000;
/** Daily sweeps have read the receipt of an older object more than once, so the listings can speak for it. */
const TRUSTED_AGE_MS = 7 * 24 * 60 * 60 * 1000;

type Judge = (object: ObjectInfo) => Promise<boolean>;

async function judgeFor(catalog: Catalog, store: ObjectStore, file: string): Promise<Judge> {
  const { log, runtime } = await tableFor(catalog, file);
  const receipts = new Receipts(log, runtime, undefined, 'files');
  const writtenMs = await receipts.writeTimes();
  return async (object) => {
    const receiptMs = writtenMs(object.key);
    if (receiptMs === undefined) return true;
    if (receiptMs >= object.modifiedMs && runtime.now() - object.modifiedMs > TRUSTED_AGE_MS) return false;
    return !isHandled(await receipts.peek(object.key), {
      file: object.key,
      store,
      object,
      origin: 'landing',
    });
  };
}

/** The landing objects that no receipt accounts for. It writes nothing, and reads no file. */
export async function* unannounced(catalog: Catalog, store: ObjectStore): AsyncGenerator<ObjectInfo[]> {
  const judges = new Map<string, Promise<Judge>>();
  async function* judge(objects: ObjectInfo[]): AsyncGenerator<ObjectInfo[]> {
    for (const [table, group] of groupBy(objects, ({ key }) => destinationOf(key))) {
      const judging = judges.get(table) ?? judgeFor(catalog, store, present(group[0]).key);
      judges.set(table, judging);
      // Delivering a file whose receipt cannot be read brings the fault to the alarms, and holds up no other.
      const verdicts = await inParallel(group, (object) =>
        judging.then((isNews) => isNews(object)).catch(() => true),
      );
      yield group.filter((_, index) => verdicts[index]);
    }
  }
  const batch: ObjectInfo[] = [];
  for await (const object of store.list('')) {
    if (!isIgnored(object.key) && batch.push(object) === BATCH_OBJECTS) yield* judge(batch.splice(0));
  }
  yield* judge(batch);
}
