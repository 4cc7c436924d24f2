// Sends files to their tables: those that landed, those handed in, and those that were rejected before.
import { compareText, groupBy, present } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { hasCode, SiltError } from '../base/errors.ts';
import type { Catalog } from '../catalog/catalog.ts';
import { qualified } from '../catalog/names.ts';
import { Receipts } from '../receipts/receipts.ts';
import type { ObjectInfo, ObjectStore } from '../storage/object-store.ts';
import type { Table } from '../table/table.ts';
import type { Delivery } from './delivery.ts';
import { isIgnored, tableForFile } from './landing-path.ts';
import { loadFiles, type LoadOptions } from './load.ts';
import { quarantineKey } from './quarantine.ts';
import { type FileReceipt, receiptOf } from './receipt-view.ts';

export type LandingObject = ObjectInfo & Pick<Delivery, 'uploader' | 'refusal' | 'isSwept'>;

export interface Landed {
  receipts: FileReceipt[];
  /** Files that met a passing fault or a damaged table. They are not rejected, and can be delivered again. */
  failures: { files: string[]; error: unknown }[];
}

/** The name of the table that a landing file is for. Empty where its path gives none. */
export function destinationOf(file: string): string {
  try {
    return qualified(tableForFile(file));
  } catch (error) {
    if (hasCode(error, 'invalid_name')) return '';
    throw error;
  }
}

/** A file whose path names no table still needs a receipt, and receipts live with tables. */
export function tableFor(catalog: Catalog, file: string): Promise<Table> {
  return catalog.locate(destinationOf(file) ? tableForFile(file) : { schema: 'main', table: '_unrouted' });
}

/** Loads landing objects, oldest first. One table's trouble does not hold up another's files. */
export async function land(
  catalog: Catalog,
  store: ObjectStore,
  objects: readonly LandingObject[],
  options: LoadOptions,
): Promise<Landed> {
  const deliveries = objects
    .filter(({ key }) => !isIgnored(key))
    .toSorted((a, b) => a.modifiedMs - b.modifiedMs || compareText(a.key, b.key))
    .map(({ uploader, refusal, isSwept, ...object }): Delivery => ({
      file: object.key,
      store,
      object,
      origin: 'landing',
      uploader,
      refusal,
      isSwept,
    }));
  const landed: Landed = { receipts: [], failures: [] };
  for (const [name, group] of groupBy(deliveries, ({ file }) => destinationOf(file))) {
    try {
      const table = await tableFor(catalog, present(group[0]).file);
      const refusal = new SiltError(
        'invalid_name',
        'Its path gives no table name. Put it in a folder named with letters and digits.',
      );
      landed.receipts.push(
        ...(await loadFiles(
          table,
          name ? group : group.map((delivery) => ({ ...delivery, refusal })),
          options,
        )),
      );
    } catch (error) {
      if (hasCode(error, 'cancelled')) throw error;
      landed.failures.push({ files: group.map(({ file }) => file), error });
    }
  }
  return landed;
}

/** Every receipt of a table, oldest first. */
export async function listReceipts(table: Table): Promise<FileReceipt[]> {
  const latest = await table.log.latest();
  const receipts = await new Receipts(table.log, table.runtime, latest?.version, 'files').list();
  return receipts
    .flatMap(({ file, entries }) =>
      entries.map((entry) => receiptOf(table.name, entry.file ?? file, entry, latest)),
    )
    .toSorted((a, b) => compareText(a.at, b.at) || compareText(a.file, b.file));
}

/** Loads a table's rejected files again, from their quarantined copies or else from landing. */
export async function retryRejected(
  table: Table,
  landing: ObjectStore,
  options: LoadOptions,
): Promise<FileReceipt[]> {
  const { quarantine } = options;
  const rejected = (await listReceipts(table)).filter(
    ({ status, code }) => status === 'rejected' && code !== 'invalid_name',
  );
  const found = await inParallel(rejected, async (receipt): Promise<Delivery | FileReceipt> => {
    const { file, sha256 } = receipt;
    const copy = sha256 ? await quarantine.head(quarantineKey(file, sha256)) : undefined;
    const object = copy ?? (await landing.head(file));
    if (!object)
      return {
        ...receipt,
        notes: ['Neither its quarantined copy nor the landing file is there. Send it again.'],
      };
    return { file, store: copy ? quarantine : landing, object, origin: 'retry' };
  });
  const deliveries = found.filter((item) => 'origin' in item);
  return [...(await loadFiles(table, deliveries, options)), ...found.filter((item) => 'status' in item)];
}
