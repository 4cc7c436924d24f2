// Another engine, which appends. It knows nothing of receipts, leases or the horizon.
import { parquetWriteBuffer } from 'hyparquet-writer';
import { toArray } from '../../../lib/base/collections.ts';
import type { CommitLock } from '../../../lib/storage/commit-lock.ts';
import type { ObjectStore } from '../../../lib/storage/object-store.ts';
import { prefixed } from '../../../lib/storage/prefixed.ts';
import type { Attempt } from '../checker.ts';
import { parseEntry, type Row } from '../delta-reader.ts';
import { logKey } from '../history.ts';
import type { World } from '../world.ts';

const LOG = '_delta_log/';
const MAX_TRIES = 10;

/** Tries for one version. */
type Publish = (version: number, bytes: Buffer) => Promise<unknown>;

/** Spark's S3DynamoDBLogStore: whoever finds a claim open copies its entry into place. */
async function finishClaim(store: ObjectStore, lock: CommitLock): Promise<void> {
  const claim = await lock.newest(store.url(''));
  if (!claim || claim.isComplete) return;
  const waiting = await store.get(LOG + claim.tempPath);
  if (waiting) await store.create(LOG + claim.fileName, waiting.bytes);
  if (await store.head(LOG + claim.fileName)) await lock.complete(store.url(''), claim);
}

function withLock(store: ObjectStore, lock: CommitLock, uuid: () => string): Publish {
  return async (version, bytes) => {
    const fileName = logKey(version).slice(LOG.length);
    const claim = { fileName, tempPath: `.tmp/${fileName}.${uuid()}`, isComplete: false };
    await store.put(LOG + claim.tempPath, bytes);
    await lock.claim(store.url(''), claim);
    await finishClaim(store, lock);
  };
}

export function parquetOf(rows: Row[], columns: string[]): Buffer {
  const columnData = columns.map((name) => ({
    name,
    type: 'INT64' as const,
    data: rows.map((row) => BigInt(row[name]!)),
  }));
  return Buffer.from(parquetWriteBuffer({ columnData }));
}

export async function foreignAppend(world: World): Promise<void> {
  const { checker, cloud, random, settings } = world;
  const process = world.newProcess('foreign');
  // Other engines take no care of a pause that outlasts a vacuum.
  process.freezesLong = false;
  const { now, uuid } = process.runtime;
  const store = prefixed(cloud.storeFor(process), 'tables/main/t/');
  const publish: Publish =
    settings.hasLock && random.chance(0.7)
      ? withLock(store, cloud.lockFor(process), uuid)
      : (version, bytes) => store.create(logKey(version), bytes);
  const added = world.newRows().map((row) => ({ ...row, part: 0 }));
  const write = { name: process.name, apply: (rows: Row[]) => [...rows, ...added], since: 0 };
  const attempt: Attempt = { name: process.name, write };
  checker.attempts.set(attempt.name, attempt);

  const data = parquetOf(added, settings.isPartitioned ? ['id', 'n'] : ['id', 'part', 'n']);
  const path = `${settings.isPartitioned ? 'part=0/' : ''}part-${uuid()}.parquet`;
  const partitionValues = settings.isPartitioned ? { part: '0' } : {};
  const startMs = now();
  const actions = [
    { commitInfo: { timestamp: startMs, operation: 'foreign', userName: attempt.name } },
    { add: { path, partitionValues, size: data.length, modificationTime: startMs, dataChange: true } },
  ];
  const bytes = Buffer.from(actions.map((action) => `${JSON.stringify(action)}\n`).join(''));
  await process
    .run(async () => {
      const entries = (await toArray(store.list(LOG))).flatMap(
        ({ key }) => /^_delta_log\/(\d+)\.json$/.exec(key)?.[1] ?? [],
      );
      await store.put(path, data);
      for (let tries = 1; tries <= MAX_TRIES; tries++) {
        const version = Number(entries.at(-1)) + tries;
        await publish(version, bytes);
        const standing = await store.get(logKey(version));
        if (!standing || standing.bytes.equals(bytes)) return;
        // By the protocol, a change of the metadata fails every write that began before it.
        if (parseEntry(standing.bytes).some(({ metaData }) => metaData)) return;
      }
    })
    .catch((error: unknown) => world.assertExcusable(process.name, error));
}
