// Sends deliveries to their tables by the routes. Receipts live with tables, so after a change of routes
// the table that a file goes to knows nothing of it: the tables that it went to before are asked first.
import { groupBy } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { hasCode, SiltError } from '../base/errors.ts';
import { sha256OfFile } from '../base/hash.ts';
import type { Catalog } from '../catalog/catalog.ts';
import { parseTableName, type TableName } from '../catalog/names.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { type Entry, isLive, type ReadReceipt } from '../receipts/receipt.ts';
import { Receipts } from '../receipts/receipts.ts';
import type { Table } from '../table/table.ts';
import { badRowsName } from './bad-rows.ts';
import { isHandled, isOldFile } from './decide.ts';
import type { Delivery } from './delivery.ts';
import { loadFiles, type LoadOptions } from './load.ts';
import { releaseRejected } from './quarantine.ts';
import type { FileReceipt } from './receipt-view.ts';
import type { Router } from './routes.ts';
import { lastHandled } from './touched.ts';

export interface Landed {
  receipts: FileReceipt[];
  /** Files that met a passing fault or a damaged table. They are not rejected, and can be delivered again. */
  failures: { files: string[]; error: unknown }[];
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

export function tableNamed(catalog: Catalog, name: string): Promise<Table> {
  return catalog.locate(nameOf(name));
}

/** What the tables that paths went to under earlier routes know of them. */
class FormerTables {
  readonly #catalog: Catalog;
  readonly #router: Router;
  readonly #tables = new Map<string, Promise<FormerTable>>();

  constructor(catalog: Catalog, router: Router) {
    this.#catalog = catalog;
    this.#router = router;
  }

  async receiptsOf(file: string): Promise<FormerReceipt[]> {
    const found = await inParallel(this.#router.formerDestinationsOf(file), async (name) => {
      const opening = this.#tables.get(name) ?? this.#open(name);
      this.#tables.set(name, opening);
      const table = await opening;
      return { ...table, receipt: await table.receipts.peek(file) };
    });
    return found.filter(({ receipt }) => receipt.stored);
  }

  async #open(name: string): Promise<FormerTable> {
    const { log, runtime } = await tableNamed(this.#catalog, name);
    const latest = await log.latest();
    return { name, latest, receipts: new Receipts(log, runtime, latest?.version, 'files') };
  }
}

function hasBytesOf(catalog: Catalog, { store, object }: Delivery, entry: Entry): Promise<boolean> {
  return catalog.services.engine.withSession(
    undefined,
    async (session) => (await sha256OfFile(await session.localPath(store, object))) === entry.sha256,
  );
}

/** Whether the file is that table's to finish or to answer for. */
async function belongsTo(catalog: Catalog, former: FormerReceipt, delivery: Delivery): Promise<boolean> {
  if (delivery.origin !== 'landing') return false;
  if (isHandled(former.receipt, delivery)) return true;
  const receipt = await former.receipts.settle(former.receipt);
  if (isHandled(receipt, delivery)) return true;
  const last = receipt.entries.at(-1);
  if (last?.size !== delivery.object.size) return false;
  const isIn = isLive(last, former.latest);
  const isTouched =
    !isIn && delivery.store.folder !== undefined && lastHandled(receipt, delivery.file) === last;
  const isOld = (delivery.isSwept && isIn) || isTouched || isOldFile(delivery, receipt, last);
  const isCandidate = last.status === 'pending' || (last.status !== 'rejected' && isOld);
  return !!isCandidate && hasBytesOf(catalog, delivery, last);
}

/** The path has had its answer elsewhere, so its old rejections wait for nothing. */
async function supersede(former: FormerReceipt, answer: FileReceipt, options: LoadOptions): Promise<void> {
  const { receipts, receipt } = former;
  if (!receipt.entries.some(({ status }) => status === 'rejected')) return;
  const settled = await receipts.settle(receipt);
  const entries = settled.entries.map((entry): Entry =>
    entry.status === 'rejected' ? { ...entry, status: 'superseded' } : entry,
  );
  await receipts.save({ ...settled, entries });
  if (answer.sha256 && answer.status !== 'rejected')
    await releaseRejected(options.quarantine, answer.file, answer.sha256);
}

/** One table's trouble does not hold up another's files. */
export async function dispatch(
  catalog: Catalog,
  router: Router,
  deliveries: readonly Delivery[],
  options: LoadOptions,
): Promise<Landed> {
  const landed: Landed = { receipts: [], failures: [] };
  const fail = (files: string[], error: unknown): void => {
    if (hasCode(error, 'cancelled')) throw error;
    landed.failures.push({ files, error });
  };
  const formerTables = new FormerTables(catalog, router);
  const place = async (
    delivery: Delivery,
  ): Promise<{ delivery: Delivery; name: string; left: FormerReceipt[] }> => {
    const left = await formerTables.receiptsOf(delivery.file);
    for (const former of left)
      if (await belongsTo(catalog, former, delivery)) return { delivery, name: former.name, left: [] };
    return { delivery, name: router.destinationOf(delivery.file), left };
  };
  const placed = await inParallel(deliveries, (delivery) =>
    place(delivery).catch((error: unknown) => fail([delivery.file], error)),
  );
  const refusal = new SiltError(
    'invalid_name',
    'Its path gives no table name. Put it in a folder named with letters and digits, or CREATE ROUTE for it.',
  );
  for (const [name, group] of groupBy(
    placed.filter((item) => item !== undefined),
    (item) => item.name,
  )) {
    const sent = group.map(({ delivery }) => (name ? delivery : { ...delivery, refusal }));
    const locateBadRows = (): Promise<Table> => tableNamed(catalog, badRowsName(name));
    const belongs = (file: string): boolean => router.destinationOf(file) === name;
    try {
      const answers = await catalog.writeTo(nameOf(name), (table) =>
        loadFiles(table, sent, { ...options, belongs, locateBadRows }),
      );
      landed.receipts.push(...answers);
      const leftBy = new Map(group.map(({ delivery, left }) => [delivery.file, left]));
      await inParallel(
        answers.filter(({ status }) => status !== 'pending'),
        (answer) => inParallel(leftBy.get(answer.file) ?? [], (former) => supersede(former, answer, options)),
      );
    } catch (error) {
      fail(
        sent.map(({ file }) => file),
        error,
      );
    }
  }
  return landed;
}

/** The same for files that someone asks for now, who is told of a fault at once. */
export async function dispatchNow(
  catalog: Catalog,
  router: Router,
  deliveries: readonly Delivery[],
  options: LoadOptions,
): Promise<FileReceipt[]> {
  const { receipts, failures } = await dispatch(catalog, router, deliveries, options);
  if (failures[0]) throw failures[0].error;
  return receipts;
}
