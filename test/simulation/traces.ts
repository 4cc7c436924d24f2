// Searches the whole bucket for an id, in every form in which an object can hold one.
import { toArray } from '../../lib/base/collections.ts';
import type { ObjectStore } from '../../lib/storage/object-store.ts';
import { parquetRows } from './delta-reader.ts';
import { avroBlocks } from './iceberg-reader.ts';

/** Where rows are purged, their ids start here. No count, size, time or hash is then taken for one. */
export const FIRST_TELLING_ID = 739_146_820_000_000;

async function formsOf(bytes: Buffer): Promise<Buffer[]> {
  const magic = bytes.toString('latin1', 0, 4);
  if (magic === 'Obj\x01') return avroBlocks(bytes).blocks.map(({ data }) => data);
  if (magic !== 'PAR1') return [bytes];
  const rows = JSON.stringify(await parquetRows(bytes), (_, value) =>
    typeof value === 'bigint' ? String(value) : value,
  );
  return [bytes, Buffer.from(rows)];
}

/** Gives the keys of the objects that hold the id as text, or in the eight bytes of Parquet's and Iceberg's bounds. */
export async function holdersOf(bucket: ObjectStore, id: number): Promise<string[]> {
  const binary = Buffer.alloc(8);
  binary.writeBigInt64LE(BigInt(id));
  // All are fetched first, so that they are of one moment.
  const objects = await Promise.all((await toArray(bucket.list(''))).map(({ key }) => bucket.get(key)));
  const holders: string[] = [];
  for (const { key, bytes } of objects.filter((object) => object !== undefined))
    if ((await formsOf(bytes)).some((form) => form.includes(String(id)) || form.includes(binary)))
      holders.push(key);
  return holders;
}
