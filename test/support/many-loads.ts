// The benchmark uses this too, so nothing here imports vitest.
import { sha256 } from '../../lib/base/hash.ts';
import type { Load } from '../../lib/protocol/actions.ts';
import { commitName } from '../../lib/protocol/log-files.ts';
import { type ReadReceipt, RECEIPT_FORMAT, withLoad } from '../../lib/receipts/receipt.ts';
import type { ObjectStore } from '../../lib/storage/object-store.ts';

const FILES_PER_COMMIT = 1000;

interface ManyLoads {
  count: number;
  /** Of `main.t`, whose log ends at `version`. */
  table: { id: string; version: number };
  /** Stores an object of the lake, and need not make it durable. */
  put(key: string, bytes: Buffer): unknown;
}

/**
 * Writes the landing files, receipts and log entries that loading so many files into `main.t` leaves, but not
 * their rows, in a fraction of the time. Like a lake of release 0.1.0, the table then has no index of them.
 */
export async function writeManyLoads(store: ObjectStore, { count, table, put }: ManyLoads) {
  const startMs = Date.now() - Math.ceil(count / FILES_PER_COMMIT);
  for (let first = 0, commit = 0; first < count; first += FILES_PER_COMMIT, commit++) {
    const [version, timestamp] = [table.version + 1 + commit, startMs + commit];
    const siltLoads: Load[] = [];
    for (let index = first; index < Math.min(count, first + FILES_PER_COMMIT); index++) {
      const [file, bytes] = [`t/file-${index}.csv`, Buffer.from(`id\n${-1 - index}\n`)];
      await put(`landing/${file}`, bytes);
      const { etag, size, modifiedMs } = (await store.head(`landing/${file}`))!;
      const uploaded = { upload: etag, uploadedUs: modifiedMs * 1000, ingestedMs: timestamp };
      const load = { file, sha256: sha256(bytes), size, rows: 1, tableId: table.id, ...uploaded };
      const empty: ReadReceipt = {
        format: RECEIPT_FORMAT,
        file,
        entries: [],
        asOf: version - 1,
        isOpen: false,
      };
      const receipt = Buffer.from(JSON.stringify(withLoad(empty, load, version, timestamp)));
      await put(`tables/main/t/_silt/receipts/${sha256(file.slice(1))}`, receipt);
      siltLoads.push(load);
    }
    const entry = JSON.stringify({ commitInfo: { timestamp, operation: 'WRITE', siltLoads } });
    await put(`tables/main/t/_delta_log/${commitName(version)}`, Buffer.from(`${entry}\n`));
  }
}
