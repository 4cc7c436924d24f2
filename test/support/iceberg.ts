// Reads a published table as an Iceberg reader would, with avsc's own decoder.
import { Readable } from 'node:stream';
import avro from 'avsc';
import { parquetReadObjects } from 'hyparquet';
import { toArray } from '../../lib/base/collections.ts';
import type { Lake } from '../../lib/lake/lake.ts';
import type { ObjectStore } from '../../lib/storage/object-store.ts';

export const ON = `'silt.iceberg' = 'true'`;

export function icebergReader({ lake, store }: { lake: Lake; store: ObjectStore }) {
  const bytesAt = async (uri: string) => {
    const stored = await store.get(uri.slice(uri.lastIndexOf('/tables/') + 1));
    if (!stored) throw new Error(`${uri} is not there.`);
    return stored.bytes;
  };
  const records = async (uri: string): Promise<any[]> =>
    Readable.from([await bytesAt(uri)])
      .pipe(new avro.streams.BlockDecoder())
      .toArray();
  const metadata = async (table = 't') => JSON.parse((await lake.iceberg.load(table)).metadata);
  const manifests = async (table = 't', id?: number) => {
    const { snapshots, 'current-snapshot-id': current } = await metadata(table);
    return records(
      snapshots.find((snapshot: any) => snapshot['snapshot-id'] === (id ?? current))['manifest-list'],
    );
  };
  const files = async (table = 't', id?: number) => {
    const entries = await Promise.all(
      (await manifests(table, id)).map(({ manifest_path }) => records(manifest_path)),
    );
    return entries.flat().flatMap(({ status, data_file }) => (status === 2 ? [] : [data_file]));
  };
  return {
    records,
    metadata,
    manifests,
    files,
    /** The Delta version of each snapshot. */
    versions: async (table = 't') =>
      (await metadata(table)).snapshots.map((snapshot: any) => snapshot['sequence-number'] - 1),
    /** The sorted values of the first column of the snapshot's files. */
    async ids(table = 't', id?: number) {
      const values: number[] = [];
      for (const { file_path } of await files(table, id)) {
        const rows = await parquetReadObjects({ file: new Uint8Array(await bytesAt(file_path)).buffer });
        values.push(...rows.map((row) => Number(Object.values(row)[0])));
      }
      return values.toSorted((a, b) => a - b);
    },
    /** The keys in the table's `_iceberg/` folder. */
    stored: async (table = 't') =>
      (await toArray(store.list(`tables/main/${table}/_iceberg/`))).map(({ key }) => key),
  };
}
