// Sends files to their tables: those that landed, those handed in, and those that were rejected before.
import { compareText, groupBy, toArray } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { hasCode } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { type ReceiptEntry, orderOf } from '../../receipts/receipt.ts';
import { fileReceipts } from '../../receipts/receipts.ts';
import type { ObjectInfo, ObjectStore } from '../../storage/object-store.ts';
import type { Table } from '../../table/table.ts';
import type { Delivery } from './delivery.ts';
import { dispatch, dispatchNow, type Dispatched, tableNamed } from './dispatch.ts';
import { manifestsFor } from './exports.ts';
import { isIgnored, isPassedOver } from './landing-path.ts';
import type { LoadOptions } from '../load/load.ts';
import { deliverable } from './markers.ts';
import { endMovedRejections, isLandedRejection, type Stores } from '../moves/moved-rejections.ts';
import { quarantinedFile, retriesOf } from '../quarantine/quarantine.ts';
import { type FileReceipt, receiptsOf } from '../load/receipt-view.ts';
import { IndexedReceipts } from '../receipt-index/indexed-receipts.ts';
import { readRouter } from '../routing/routes.ts';
import { settingsAt } from '../settings.ts';
import { type Held, holdIfUnfinished } from './unfinished.ts';
import type { EntryFilter } from '../../catalog/rights/namesakes.ts';

/** The time of an upload and that of a receipt may come from two clocks. */
const CLOCK_SKEW_MS = 60_000;

export interface Landed extends Dispatched {
  /** Files that may still be being written. Each is answered `pending`, and is to be delivered again after `waitMs`. */
  unfinished?: Omit<Held, 'entry'>[];
}

export type LandingObject = ObjectInfo &
  Pick<Delivery, 'uploader' | 'refusal' | 'isSwept'> & {
    /** `done`: no more will come, whatever its end looks like. `slow`: it keeps changing and is never finished. */
    writer?: 'done' | 'slow';
  };

/** Loads landing objects, oldest first. */
export async function land(
  resolver: Resolver,
  store: ObjectStore,
  objects: readonly LandingObject[],
  options: LoadOptions,
): Promise<Landed> {
  const deliveryOf = ({ uploader, refusal, isSwept, writer: _, ...object }: LandingObject): Delivery => ({
    file: object.key,
    store,
    object,
    origin: 'landing',
    uploader,
    refusal,
    isSwept,
  });
  const deliveries = objects
    .filter(({ key }) => !isPassedOver(key))
    .toSorted(
      (a, b) => (a.placedMs ?? a.modifiedMs) - (b.placedMs ?? b.modifiedMs) || compareText(a.key, b.key),
    )
    .map(deliveryOf);
  try {
    const router = await readRouter(resolver);
    const isWanted = deliverable(resolver, router);
    // The load reads the table anyway, and passes over whatever else its settings ignore.
    const verdicts = await inParallel(deliveries, async ({ file }) => !isIgnored(file) || isWanted(file));
    const writers = new Map(objects.map(({ key, writer }) => [key, writer]));
    const sorted = await inParallel(
      deliveries.filter((_, index) => verdicts[index]),
      async (delivery): ReturnType<typeof holdIfUnfinished> => {
        const writer = writers.get(delivery.file);
        if (writer === 'done') return { delivery };
        const verdict = await holdIfUnfinished(delivery, resolver.services.runtime.now(), writer === 'slow');
        return verdict.held && !(await isWanted(delivery.file)) ? {} : verdict;
      },
    );
    const ready = sorted.flatMap(({ delivery }) => delivery ?? []);
    const manifests = (await manifestsFor(store, objects)).map((object) =>
      deliveryOf({ ...object, isSwept: true }),
    );
    const landed = await dispatch(resolver, router, [...ready, ...manifests], options);
    const held = sorted.flatMap((one) => one.held ?? []);
    if (held.length === 0) return landed;
    const pending = held.flatMap(({ file, entry }) =>
      receiptsOf(router.destinationOf(file), entry, undefined),
    );
    return {
      ...landed,
      receipts: [...landed.receipts, ...pending],
      unfinished: held.map(({ file, waitMs }) => ({ file, waitMs })),
    };
  } catch (error) {
    if (hasCode(error, 'cancelled')) throw error;
    return { receipts: [], failures: [{ files: deliveries.map(({ file }) => file), error }] };
  }
}

/** Waits once for the files that `landed` left unfinished, and delivers them as they then are. */
export async function landUnfinished(
  { receipts, failures, watched, unfinished = [] }: Landed,
  { store, runtime }: { store: ObjectStore; runtime: Runtime },
  deliver: (objects: ObjectInfo[]) => Promise<Landed>,
): Promise<Landed> {
  if (unfinished.length === 0) return { receipts, failures, watched };
  // A timer may fire a little early.
  await runtime.sleep(unfinished.reduce((most, { waitMs }) => Math.max(most, waitMs), 0) + 5);
  const objects = await inParallel(unfinished, ({ file }) => store.head(file));
  const later = await deliver(objects.filter((object) => object !== undefined));
  const waited = new Set(unfinished.map(({ file }) => file));
  return {
    ...later,
    receipts: [
      ...receipts.filter(({ file, status }) => status !== 'pending' || !waited.has(file)),
      ...later.receipts,
    ],
    failures: [...failures, ...later.failures],
    watched: (watched ?? later.watched) && [...(watched ?? []), ...(later.watched ?? [])],
  };
}

/** Ends the rejections of files that have moved, and returns the other entries that may need attention. */
async function standingEntries(index: IndexedReceipts, stores: Stores): Promise<ReceiptEntry[]> {
  // A damaged receipt must hide no other. `silt status` names it.
  const all = (await index.needingAttention()).flatMap(({ receipt }) => receipt?.entries ?? []);
  const entries = await index.withoutAwaited(all);
  const rejected = entries.filter(isLandedRejection);
  const isGone = await inParallel(rejected, async ({ file = '' }) => !(await stores.landing.head(file)));
  const gone = rejected.filter((_, at) => isGone[at]);
  if (gone.length === 0) return entries;
  const sinceMs = gone.reduce((first, entry) => Math.min(first, orderOf(entry) / 1000), Infinity);
  const later = await index.outlinesSince(sinceMs - CLOCK_SKEW_MS);
  const ended = await endMovedRejections(index.table, gone, later, stores);
  return entries.filter((entry) => !ended.has(entry));
}

/** Ends the rejections of files that have moved. `listed` is all that lies in landing. */
export async function sweepRejections(resolver: Resolver, listed: ReadonlySet<string>): Promise<void> {
  const { landing, quarantine } = resolver.storage;
  const kept = (await toArray(quarantine.list(''))).flatMap(({ key }) => quarantinedFile(key) ?? []);
  const gone = [...new Set(kept)].filter((file) => !listed.has(file));
  if (gone.length === 0) return;
  const router = await readRouter(resolver);
  for (const [name, files] of groupBy(gone, (file) => router.destinationOf(file))) {
    try {
      const table = await tableNamed(resolver, name);
      const receipts = fileReceipts(table);
      const read = await inParallel(files, (file) => receipts.peek(file));
      if (read.some(({ entries }) => entries.some(isLandedRejection)))
        await standingEntries(await IndexedReceipts.open(table), { landing, quarantine });
    } catch (error) {
      // A damaged table holds up no other. `silt status` names it.
      if (!hasCode(error, 'damaged_table', 'location_unreachable')) throw error;
    }
  }
}

/** Picks rejections by what their receipts say. */
export interface Rejection {
  file?: string;
  sha256?: string;
}

/** Loads a table's rejected files again, from their quarantined copies or else from landing, by today's routes. */
export async function retryRejected(
  resolver: Resolver,
  table: Table,
  landing: ObjectStore,
  isVisible: EntryFilter,
  { file: wanted, sha256: hash, ...options }: LoadOptions & Rejection,
): Promise<FileReceipt[]> {
  const { quarantine } = options;
  const router = await readRouter(resolver);
  const index = await IndexedReceipts.open(table);
  const { latest } = index;
  const { marker } = settingsAt(latest);
  const rejected = (await standingEntries(index, { landing, quarantine }))
    .filter(isVisible)
    .filter(({ status, awaitsMarker }) => status === 'rejected' || (awaitsMarker && marker === undefined))
    .filter((entry) =>
      [entry, ...(entry.parts ?? [])].some(
        ({ file, sha256 }) => file === (wanted ?? file) && sha256 === (hash ?? sha256),
      ),
    )
    .filter(({ file = '' }) => router.destinationOf(file) !== '')
    .toSorted((a, b) => orderOf(a) - orderOf(b));
  const found = (
    await inParallel(rejected, async (entry): Promise<(Delivery | FileReceipt)[]> => {
      const retries = await retriesOf(entry, landing, quarantine);
      if (retries.length > 0) return retries;
      const notes = ['Neither its quarantined copy nor the landing file is there. Send it again.'];
      return receiptsOf(table.name, entry, latest).map((receipt) => ({ ...receipt, notes }));
    })
  ).flat();
  const deliveries = found.filter((item) => 'origin' in item);
  return [
    ...(await dispatchNow(resolver, router, deliveries, options)),
    ...found.filter((item) => 'status' in item),
  ];
}
