// Makes the manifests of a new snapshot from those of its parent. A manifest is reused, unless it names a file
// that the commit touched, or is small and due to be merged.
import { groupBy, present } from '../../../base/collections.ts';
import { inParallel } from '../../../base/concurrency.ts';
import type { Table } from '../../table.ts';
import { keyOf, LostFile, readFile, writeFile } from './folder.ts';
import {
  ADDED,
  type DataFile,
  DELETED,
  EXISTING,
  liveCount,
  type Manifest,
  MANIFEST_FILES,
  manifestCodec,
  type ManifestEntry,
  pathHash,
  PathIndex,
  summaryOf,
} from './manifest-file.ts';
import type { Shape } from './schema.ts';

/** This many manifests of a like size are merged, so a file is copied about four times on its way to a full one. */
const MERGE_FACTOR = 8;

/** By its path, the index of each manifest of a table's newest snapshot. */
const indexes = new WeakMap<Table['log'], Map<string, PathIndex>>();

export interface FileChanges {
  /** The URIs of the files that were added or removed. An add of a file that is live takes its place. */
  touched: ReadonlySet<string>;
  added: AsyncIterable<DataFile[]> | DataFile[][];
}

export interface NewSnapshot {
  id: bigint;
  sequenceNumber: bigint;
  shape: Shape;
  schemaId: number;
}

export interface Totals {
  files: number;
  rows: bigint;
  bytes: bigint;
}

async function readIndex({ log }: Table, manifest: Manifest): Promise<PathIndex> {
  const key = keyOf(manifest.manifest_path);
  try {
    return new PathIndex(await log.store.getRange(key, 0, PathIndex.bytesOf(manifest)));
  } catch (error) {
    throw (await log.store.head(key))?.size === Number(manifest.manifest_length) ? error : new LostFile(key);
  }
}

function dueForMerge(manifests: Manifest[]): Manifest[] {
  const small = manifests.filter((manifest) => liveCount(manifest) < MANIFEST_FILES / 2);
  const tierOf = (manifest: Manifest): string => String(liveCount(manifest).toString(MERGE_FACTOR).length);
  return [...groupBy(small, tierOf).values()].filter((tier) => tier.length >= MERGE_FACTOR).flat();
}

function totalsOf(entries: readonly ManifestEntry[], status: number, start?: Totals): Totals {
  const totals = { files: 0, rows: 0n, bytes: 0n, ...start };
  for (const { data_file: file } of entries.filter((entry) => entry.status === status)) {
    totals.files++;
    totals.rows += file.record_count;
    totals.bytes += file.file_size_in_bytes;
  }
  return totals;
}

function described(uri: string, size: number, entries: ManifestEntry[], snapshot: NewSnapshot): Manifest {
  const [added, existing, deleted] = [
    totalsOf(entries, ADDED),
    totalsOf(entries, EXISTING),
    totalsOf(entries, DELETED),
  ];
  return {
    manifest_path: uri,
    manifest_length: BigInt(size),
    partition_spec_id: 0,
    content: 0,
    sequence_number: snapshot.sequenceNumber,
    min_sequence_number: entries.reduce(
      (least, { status, sequence_number: own }) => (status !== DELETED && own < least ? own : least),
      snapshot.sequenceNumber,
    ),
    added_snapshot_id: snapshot.id,
    added_files_count: added.files,
    existing_files_count: existing.files,
    deleted_files_count: deleted.files,
    added_rows_count: added.rows,
    existing_rows_count: existing.rows,
    deleted_rows_count: deleted.rows,
    partitions: snapshot.shape.partitions.map(({ primitive }, index) =>
      summaryOf(
        primitive,
        entries.map(({ data_file }) => data_file.partition[`p${index}`] ?? null),
      ),
    ),
  };
}

export async function nextManifests(
  table: Table,
  parent: readonly Manifest[],
  { touched, added }: FileChanges,
  snapshot: NewSnapshot,
): Promise<{ manifests: Manifest[]; added: Totals; deleted: Totals }> {
  const live = parent.filter((manifest) => liveCount(manifest) > 0);
  const cached = indexes.get(table.log);
  const known = new Map(
    await inParallel(live, async (manifest) => {
      const path = manifest.manifest_path;
      return [path, cached?.get(path) ?? (await readIndex(table, manifest))] as const;
    }),
  );
  indexes.set(table.log, known);
  const hashes = [...touched].map(pathHash);
  const rewritten = new Set([
    ...live.filter(({ manifest_path: path }) => hashes.some((hash) => present(known.get(path)).has(hash))),
    ...dueForMerge(live),
  ]);

  const codec = manifestCodec(snapshot.shape, snapshot.schemaId);
  const manifests = live.filter((manifest) => !rewritten.has(manifest));
  const totals = { added: totalsOf([], ADDED), deleted: totalsOf([], DELETED) };
  const pending: ManifestEntry[] = [];
  const flush = async (atLeast: number): Promise<void> => {
    while (pending.length >= atLeast) {
      const entries = pending.splice(0, MANIFEST_FILES);
      const bytes = codec.write(entries);
      const uri = await writeFile(table, (uuid) => `${uuid}-m0.avro`, bytes);
      known.set(uri, new PathIndex(bytes));
      manifests.push(described(uri, bytes.length, entries, snapshot));
      totals.added = totalsOf(entries, ADDED, totals.added);
      totals.deleted = totalsOf(entries, DELETED, totals.deleted);
    }
  };

  for (const { manifest_path: uri } of rewritten) {
    for (const entry of await readFile(table, uri, codec.read)) {
      if (entry.status === DELETED) continue;
      const isGone = touched.has(entry.data_file.file_path);
      pending.push(
        isGone ? { ...entry, status: DELETED, snapshot_id: snapshot.id } : { ...entry, status: EXISTING },
      );
    }
    await flush(MANIFEST_FILES);
  }
  const { id, sequenceNumber } = snapshot;
  for await (const files of added) {
    const numbers = {
      snapshot_id: id,
      sequence_number: sequenceNumber,
      file_sequence_number: sequenceNumber,
    };
    pending.push(...files.map((file): ManifestEntry => ({ status: ADDED, ...numbers, data_file: file })));
    await flush(MANIFEST_FILES);
  }
  await flush(1);
  return { manifests, ...totals };
}
