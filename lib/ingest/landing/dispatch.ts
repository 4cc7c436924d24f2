// Sends deliveries to their tables by the routes. Receipts live with tables, so after a change of routes
// the table that a file goes to knows nothing of it: the tables that it went to before are asked first.
import pLimit from 'p-limit';
import { groupBy, memoized } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { hasCode, SiltError } from '../../base/errors.ts';
import { sha256OfFile } from '../../base/hash.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { parseTableName, type TableName } from '../../catalog/names.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { type ReceiptEntry, isLive, type ReadReceipt } from '../../receipts/receipt.ts';
import { fileReceipts, Receipts } from '../../receipts/receipts.ts';
import { isEditedInPlace } from '../../storage/folder-or-bucket.ts';
import type { Table } from '../../table/table.ts';
import { isHandled, isOldFile } from '../load/decide.ts';
import type { Delivery } from './delivery.ts';
import { reviewCopy } from '../moves/equal-copies.ts';
import { loadFiles, type LoadOptions } from '../load/load.ts';
import type { FollowUps } from '../moves/screening.ts';
import { releaseRejected, retriesOf } from '../quarantine/quarantine.ts';
import type { FileReceipt } from '../load/receipt-view.ts';
import { isChanging, pinTable } from '../routing/route-pins.ts';
import { readRouter, type Router } from '../routing/routes.ts';
import { takingBack } from '../moves/take-back.ts';
import { lastHandled } from '../load/touched.ts';
import { unload } from '../unload/unload.ts';

/** A wait is cut into naps, so that it can be cancelled. */
const NAP_MS = 250;

export interface Dispatched {
  receipts: FileReceipt[];
  /** Files that met a passing fault or a damaged table. They are not rejected, and can be delivered again. */
  failures: { files: string[]; error: unknown }[];
  /** Copies whose originals may yet go. Each is to be delivered again after its pause, as a sweep does. */
  watched?: { file: string; pauseMs: number }[];
}

interface FormerTable {
  name: string;
  latest: Snapshot | undefined;
  receipts: Receipts;
}

/** A path's receipt in a table that it no longer goes to. */
interface FormerReceipt extends FormerTable {
  receipt: ReadReceipt;
}

/** A file whose path names no table still needs a receipt, and receipts live with tables. */
function nameOf(name: string): TableName {
  return parseTableName(name || '_unrouted');
}

export function tableNamed(resolver: Resolver, name: string): Promise<Table> {
  return resolver.resolve(nameOf(name), 'write');
}

/** Finds a path's receipts in the tables that it went to under earlier routes. It opens each table once. */
function formerReceipts(resolver: Resolver, router: Router): (file: string) => Promise<FormerReceipt[]> {
  const open = memoized(async (name: string): Promise<FormerTable> => {
    const table = await tableNamed(resolver, name);
    const latest = await table.log.latest();
    return { name, latest, receipts: fileReceipts(table, latest?.version) };
  });
  return async (file) => {
    const found = await inParallel(router.formerDestinationsOf(file), async (name) => {
      const table = await open(name);
      return { ...table, receipt: await table.receipts.peek(file) };
    });
    return found.filter(({ receipt }) => receipt.stored);
  };
}

function hasBytesOf(resolver: Resolver, { store, object }: Delivery, entry: ReceiptEntry): Promise<boolean> {
  return resolver.services.engine.withSession(
    undefined,
    async (session) => (await sha256OfFile(await session.localPath(store, object))) === entry.sha256,
  );
}

/** Whether the file is that table's to finish or to answer for. */
async function belongsTo(resolver: Resolver, former: FormerReceipt, delivery: Delivery): Promise<boolean> {
  if (delivery.origin !== 'landing') return false;
  if (isHandled(former.receipt, delivery)) return true;
  const receipt = await former.receipts.settle(former.receipt);
  if (isHandled(receipt, delivery)) return true;
  const last = receipt.entries.at(-1);
  if (last?.size !== delivery.object.size) return false;
  const isIn = isLive(last, former.latest);
  const isTouched = !isIn && isEditedInPlace(delivery.store) && lastHandled(receipt, delivery.file) === last;
  const isOld = (delivery.isSwept && isIn) || isTouched || isOldFile(delivery, receipt, last);
  const isCandidate = last.status === 'pending' || (last.status !== 'rejected' && isOld);
  return !!isCandidate && hasBytesOf(resolver, delivery, last);
}

/** The path has had its answer elsewhere, so its old rejections wait for nothing. */
async function supersede(former: FormerReceipt, answer: FileReceipt, options: LoadOptions): Promise<void> {
  const { receipts, receipt } = former;
  if (!receipt.entries.some(({ status }) => status === 'rejected')) return;
  const settled = await receipts.settle(receipt);
  const entries = settled.entries.map((entry): ReceiptEntry =>
    entry.status === 'rejected' ? { ...entry, status: 'superseded' } : entry,
  );
  await receipts.save({ ...settled, entries });
  if (answer.sha256 && answer.status !== 'rejected')
    await releaseRejected(options.quarantine, answer.file, answer.sha256);
}

interface Placed {
  delivery: Delivery;
  name: string;
  /** Its receipts in the tables that it has left. */
  left: FormerReceipt[];
}

function placer(resolver: Resolver, router: Router): (delivery: Delivery) => Promise<Placed> {
  const formerReceiptsOf = formerReceipts(resolver, router);
  return async (delivery) => {
    const left = await formerReceiptsOf(delivery.file);
    const destination = router.destinationOf(delivery.file);
    let name = destination;
    for (const former of left) {
      if (!(await belongsTo(resolver, former, delivery))) continue;
      if (isHandled(former.receipt, delivery)) return { delivery, name: former.name, left: [] };
      name = former.name;
      break;
    }
    name = await pinTable(resolver, router, delivery, name);
    return { delivery, name, left: name === destination ? left : [] };
  };
}

/** One pass over some deliveries. What they leave to do is gathered for the next. */
class Round {
  readonly next: Delivery[] = [];
  /** The next pass must not start before this. */
  dueMs = 0;
  readonly #resolver: Resolver;
  readonly #router: Router;
  readonly #options: LoadOptions;
  readonly #landed: Dispatched;

  constructor(resolver: Resolver, router: Router, options: LoadOptions, landed: Dispatched) {
    this.#resolver = resolver;
    this.#router = router;
    this.#options = options;
    this.#landed = landed;
  }

  /** One table's trouble does not hold up another's files. */
  async run(deliveries: readonly Delivery[]): Promise<void> {
    const fail = (failed: readonly Delivery[], error: unknown): undefined => {
      if (hasCode(error, 'cancelled')) throw error;
      this.#landed.failures.push({ files: failed.map(({ file }) => file), error });
      return undefined;
    };
    const place = placer(this.#resolver, this.#router);
    const placed = await inParallel(deliveries, (delivery) =>
      place(delivery).catch((error: unknown) => fail([delivery], error)),
    );
    for (const [name, group] of groupBy(
      placed.filter((item) => item !== undefined),
      (item) => item.name,
    ))
      await this.#load(name, group).catch((error: unknown) =>
        fail(
          group.map(({ delivery }) => delivery),
          error,
        ),
      );
  }

  async #load(name: string, group: Placed[]): Promise<void> {
    const [resolver, options] = [this.#resolver, this.#options];
    const refusal = new SiltError(
      'invalid_name',
      'Its path gives no table name. Put it in a folder named with letters and digits, or CREATE ROUTE for it.',
    );
    const sent = group.map(({ delivery }) => (name ? delivery : { ...delivery, refusal }));
    const [copies, freed] = [new Map<string, Delivery>(), new Map<string, ReadReceipt>()];
    const followUps: FollowUps = {
      defer: (delivery, waitMs) => {
        this.next.push(delivery);
        this.dueMs = Math.max(this.dueMs, resolver.services.runtime.now() + waitMs);
      },
      hold: ({ file }, pauseMs) => (this.#landed.watched ??= []).push({ file, pauseMs }),
      watch: (delivery) => copies.set(delivery.file, delivery),
      freed: (receipt) => freed.set(receipt.file, receipt),
    };
    const answers = await resolver.write(nameOf(name), 'append', (table) =>
      loadFiles(table, sent, {
        ...options,
        belongs: (file) => this.#router.destinationOf(file) === name,
        landing: resolver.storage.landing,
        followUps,
        rerouted: (opened) => this.#rerouted(name, opened),
      }),
    );
    this.#landed.receipts.push(...answers);
    const leftBy = new Map(group.map(({ delivery, left }) => [delivery.file, left]));
    await inParallel(
      answers.filter(({ status }) => status !== 'pending'),
      (answer) => inParallel(leftBy.get(answer.file) ?? [], (former) => supersede(former, answer, options)),
    );
    if (copies.size > 0)
      await this.#review(await tableNamed(resolver, name), [...copies.values()], followUps);
    const waiting = [...freed.values()].flatMap(({ entries }) =>
      entries.filter(({ status, code }) => status === 'rejected' && code === 'changed_file'),
    );
    for (const entry of waiting)
      this.next.push(...(await retriesOf(entry, resolver.storage.landing, options.quarantine)));
  }

  async #review(table: Table, copies: Delivery[], { freed }: FollowUps): Promise<void> {
    const { quarantine, departures, signal, userName } = this.#options;
    const oneAtATime = pLimit(1);
    await table.engine.withSession(signal, (session) =>
      inParallel(copies, async (copy) => {
        const { receipts, pauseMs } = await reviewCopy(
          {
            session,
            table,
            landing: this.#resolver.storage.landing,
            departures,
            freed,
            unload: (file, version, doubling) =>
              oneAtATime(() =>
                unload(table, file, quarantine, { version, signal, userName }, (...step) =>
                  takingBack(doubling, ...step),
                ),
              ),
          },
          copy,
        );
        this.#landed.receipts.push(...receipts);
        if (pauseMs !== undefined) (this.#landed.watched ??= []).push({ file: copy.file, pauseMs });
      }),
    );
  }

  async #rerouted(name: string, opened: readonly Delivery[]): Promise<Delivery[]> {
    const uploads = opened.filter(({ origin }) => origin === 'landing');
    const router = uploads.length > 0 ? await readRouter(this.#resolver) : this.#router;
    if (router.nonce === this.#router.nonce) return [];
    const place = placer(this.#resolver, router);
    // A process that stood still for longer than pins are made cannot know that it was first.
    const tableOf = async (delivery: Delivery): Promise<string> =>
      isChanging(this.#resolver, router) ? (await place(delivery)).name : router.destinationOf(delivery.file);
    const names = await inParallel(uploads, tableOf);
    const gone = uploads.filter((_, index) => names[index] !== name);
    this.next.push(
      ...gone.map((delivery) => ({ ...delivery, refusal: name ? delivery.refusal : undefined })),
    );
    return gone;
  }
}

/** Returns when each delivery has its answer or its failure, which for an equal copy takes some seconds. */
export async function dispatch(
  resolver: Resolver,
  router: Router,
  deliveries: readonly Delivery[],
  options: LoadOptions,
): Promise<Dispatched> {
  const { runtime } = resolver.services;
  const landed: Dispatched = { receipts: [], failures: [] };
  for (let [waiting, routes] = [deliveries, router]; ; routes = await readRouter(resolver)) {
    const round = new Round(resolver, routes, options, landed);
    await round.run(waiting);
    waiting = round.next;
    if (waiting.length === 0) return landed;
    for (let leftMs = round.dueMs - runtime.now(); leftMs > 0 && !options.signal?.aborted; leftMs -= NAP_MS)
      await runtime.sleep(Math.min(leftMs, NAP_MS));
  }
}

/** The same for files that someone asks for now, who is told of a fault at once. */
export async function dispatchNow(
  resolver: Resolver,
  router: Router,
  deliveries: readonly Delivery[],
  options: LoadOptions,
): Promise<FileReceipt[]> {
  const { receipts, failures } = await dispatch(resolver, router, deliveries, options);
  if (failures[0]) throw failures[0].error;
  return receipts;
}
