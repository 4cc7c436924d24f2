import { readFile } from 'node:fs/promises';
import { present } from '../base/collections.ts';
import { fileListLiteral, literal } from '../base/quote.ts';
import type { Session } from '../engine/session.ts';
import type { Action } from '../protocol/actions.ts';
import { assertWritable, hasFeature } from '../protocol/features.ts';
import {
  CHECKPOINT_OF,
  checkpointName,
  checkpointOf,
  LAST_CHECKPOINT,
  LOG_FOLDER,
} from '../protocol/log-files.ts';
import { checkpointInterval, deletedFileRetentionMs } from '../protocol/properties/properties.ts';
import { packed } from '../values/sql-types.ts';
import { deleteHadoopChecksums } from '../storage/folder-or-bucket.ts';
import { putOver } from '../storage/object-store.ts';
import { checkpointAdd } from './checkpoint-statistics.ts';
import { FILE_ACTION_FIELDS, replayed, TEXT_MAP, tombstones } from './file-list.ts';
import { purgedAt } from './horizon.ts';
import { lastCheckpointHint, readHint } from './segment.ts';
import type { Snapshot } from './snapshot.ts';

/** Actions are wide, and the writer holds a row group for each thread. */
const ROW_GROUP_ACTIONS = 16_384;

/** Each lost try means that another writer has just raised the hint. */
const HINT_TRIES = 8;

const HEAD_ACTION_TYPES = {
  protocol: {
    minReaderVersion: 'INTEGER',
    minWriterVersion: 'INTEGER',
    readerFeatures: 'VARCHAR[]',
    writerFeatures: 'VARCHAR[]',
  },
  metaData: {
    id: 'VARCHAR',
    name: 'VARCHAR',
    description: 'VARCHAR',
    format: { provider: 'VARCHAR', options: TEXT_MAP },
    schemaString: 'VARCHAR',
    partitionColumns: 'VARCHAR[]',
    configuration: TEXT_MAP,
    createdTime: 'BIGINT',
  },
  txn: { appId: 'VARCHAR', version: 'BIGINT', lastUpdated: 'BIGINT' },
  checkpointMetadata: { version: 'BIGINT' },
  domainMetadata: { domain: 'VARCHAR', configuration: 'VARCHAR', removed: 'BOOLEAN' },
};

/** The version that should have a checkpoint and has none, if any. */
export function dueCheckpoint({ version, metadata, segment }: Snapshot): number | undefined {
  const due = version - (version % checkpointInterval(metadata.configuration));
  return due > (segment.checkpoint?.version ?? 0) ? due : undefined;
}

function headActions({ version, protocol, metadata, txns, domains }: Snapshot): Action[] {
  return [
    ...(hasFeature(protocol, 'v2Checkpoint') ? [{ checkpointMetadata: { version } }] : []),
    { protocol },
    { metaData: { ...metadata, format: { provider: 'parquet', options: metadata.format?.options ?? {} } } },
    ...[...txns.values()].map((txn) => ({ txn })),
    ...[...domains.values()].map((domainMetadata) => ({ domainMetadata })),
  ];
}

/** One Parquet file, whose head actions come first and so share a row group. */
async function stageCheckpoint(
  session: Session,
  snapshot: Snapshot,
  expiredBeforeMs: number,
): Promise<{ path: string; size: number; sizeInBytes: number }> {
  assertWritable(snapshot.name, snapshot);
  const { checkpointMetadata: _, ...classicTypes } = HEAD_ACTION_TYPES;
  const types = hasFeature(snapshot.protocol, 'v2Checkpoint') ? HEAD_ACTION_TYPES : classicTypes;
  const head = `from_json(${literal(JSON.stringify(headActions(snapshot)))}, ${literal(JSON.stringify([types]))})`;
  const path = session.newPath();
  const written = await session.row<{ count: bigint; file_size_bytes: bigint }>(`
    COPY (
      SELECT unnest(${head}, max_depth := 2)
      UNION ALL BY NAME
      SELECT ${packed('path', checkpointAdd(snapshot, Object.keys(FILE_ACTION_FIELDS.add)))} AS "add" FROM (${await replayed(session, snapshot, 'add')})
      UNION ALL BY NAME
      SELECT struct_update(tombstone, dataChange := false) AS "remove" FROM (${await tombstones(session, snapshot)}) AS tombstone
      WHERE deletionTimestamp >= ${literal(expiredBeforeMs)}
    ) TO ${literal(path)} (FORMAT parquet, COMPRESSION snappy, ROW_GROUP_SIZE ${ROW_GROUP_ACTIONS}, WRITE_BLOOM_FILTER false, RETURN_STATS,
      KV_METADATA {${literal(CHECKPOINT_OF)}: ${literal(checkpointOf(snapshot.version, snapshot.metadata.id))}})`);
  return { path, size: Number(written.count), sizeInBytes: Number(written.file_size_bytes) };
}

/** Writes it under the classic name, which the v2 spec allows too. False means that one was there already. */
export async function writeCheckpoint(session: Session, snapshot: Snapshot, nowMs: number): Promise<boolean> {
  const { store, version, metadata } = snapshot;
  const expiredBeforeMs = nowMs - deletedFileRetentionMs(metadata.configuration);
  const { path, ...sizes } = await stageCheckpoint(session, snapshot, expiredBeforeMs);
  const key = LOG_FOLDER + checkpointName(version);
  // A second copy would change the file under a reader that has already seen its footer.
  if (!(await store.createFrom(key, path))) return false;
  await raiseHint(snapshot, sizes);
  return true;
}

/** Points the hint at the checkpoint of a version, if its writer died before it did. */
export async function mendHint(session: Session, snapshot: Snapshot): Promise<void> {
  const { store, version } = snapshot;
  if ((await lastCheckpointHint(store)) >= version) return;
  const stored = present(await store.head(LOG_FOLDER + checkpointName(version)));
  const { size } = await session.row<{ size: number }>(
    `SELECT count(*)::INTEGER AS size FROM read_parquet(${fileListLiteral([await session.localPath(store, stored)])})`,
  );
  await raiseHint(snapshot, { size, sizeInBytes: stored.size });
}

/** Writers go by the hint, so a late one must not lower it. */
async function raiseHint(
  { store, version, metadata }: Snapshot,
  sizes: { size: number; sizeInBytes: number },
): Promise<void> {
  const key = LOG_FOLDER + LAST_CHECKPOINT;
  const tags = { [CHECKPOINT_OF]: checkpointOf(version, metadata.id) };
  const bytes = Buffer.from(JSON.stringify({ version, ...sizes, tags }));
  for (let tries = 0; tries < HINT_TRIES; tries++) {
    const hint = await readHint(store);
    if (hint.version > version || hint.stored?.bytes.equals(bytes)) return;
    await deleteHadoopChecksums(store, [key]);
    if (await putOver(store, key, hint.stored, bytes)) return;
  }
}

/** Gives an old version a checkpoint that it can be read from alone, and that names nothing which a purge erased. */
export async function keepCheckpoint(session: Session, snapshot: Snapshot, latest: Snapshot): Promise<void> {
  const { store, version, segment, sidecars } = snapshot;
  const key = LOG_FOLDER + checkpointName(version);
  const isThere = segment.checkpoint?.parts[0]?.key === key && sidecars.length === 0;
  if (isThere && version >= purgedAt(latest)) return;
  if (isThere && (await session.rows(`FROM (${await tombstones(session, snapshot)}) LIMIT 1`)).length === 0)
    return;
  const { path } = await stageCheckpoint(session, snapshot, Number.MAX_SAFE_INTEGER);
  await store.delete([`${LOG_FOLDER}.${checkpointName(version)}.crc`]);
  await store.put(key, await readFile(path));
}
