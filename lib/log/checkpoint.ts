import { packed } from '../values/sql-types.ts';
import { checkpointAdd } from './checkpoint-statistics.ts';
import { literal } from '../base/quote.ts';
import type { Session } from '../engine/session.ts';
import type { Action } from '../protocol/actions.ts';
import { assertWritable, hasFeature } from '../protocol/features.ts';
import { checkpointName, LAST_CHECKPOINT, LOG_FOLDER } from '../protocol/log-files.ts';
import { checkpointInterval, deletedFileRetentionMs } from '../protocol/properties.ts';
import { FILE_ACTION_FIELDS, replayed, TEXT_MAP } from './file-list.ts';
import { lastCheckpointHint } from './segment.ts';
import type { Snapshot } from './snapshot.ts';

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

/** Writes one Parquet file under the classic name, which the v2 spec allows too. Its head actions come first, and so share a row group. */
export async function writeCheckpoint(session: Session, snapshot: Snapshot, nowMs: number): Promise<void> {
  const { name, store, version, metadata } = snapshot;
  assertWritable(name, snapshot);
  const { checkpointMetadata: _, ...classicTypes } = HEAD_ACTION_TYPES;
  const types = hasFeature(snapshot.protocol, 'v2Checkpoint') ? HEAD_ACTION_TYPES : classicTypes;
  const head = `from_json(${literal(JSON.stringify(headActions(snapshot)))}, ${literal(JSON.stringify([types]))})`;
  const expiredBeforeMs = nowMs - deletedFileRetentionMs(metadata.configuration);
  const path = session.newPath();
  const written = await session.row<{ count: bigint; file_size_bytes: bigint }>(`
    COPY (
      SELECT unnest(${head}, max_depth := 2)
      UNION ALL BY NAME
      SELECT ${packed('path', checkpointAdd(snapshot, Object.keys(FILE_ACTION_FIELDS.add)))} AS "add" FROM (${await replayed(session, snapshot, 'add')})
      UNION ALL BY NAME
      SELECT struct_update(tombstone, dataChange := false) AS "remove" FROM (${await replayed(session, snapshot, 'remove')}) AS tombstone
      WHERE deletionTimestamp >= ${literal(expiredBeforeMs)}
    ) TO ${literal(path)} (FORMAT parquet, COMPRESSION snappy, WRITE_BLOOM_FILTER false, RETURN_STATS)`);
  const key = LOG_FOLDER + checkpointName(version);
  // A second copy would change the file under a reader that has already seen its footer.
  if (!(await store.createFrom(key, path))) return;
  if ((await lastCheckpointHint(store)) > version) return;
  const hint = { version, size: Number(written.count), sizeInBytes: Number(written.file_size_bytes) };
  // In a folder, Hadoop keeps a checksum beside Spark's pointer, which ours would fail.
  if (store.folder !== undefined) await store.delete([`${LOG_FOLDER}.${LAST_CHECKPOINT}.crc`]);
  await store.put(LOG_FOLDER + LAST_CHECKPOINT, Buffer.from(JSON.stringify(hint)));
}
