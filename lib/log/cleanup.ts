// Log cleanup, as the protocol's "Metadata Cleanup" has it.
import { toArray } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { SiltError } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Session } from '../engine/session.ts';
import { checkpointName, LAST_CHECKPOINT, LOG_FOLDER, parseLogFileName } from '../protocol/log-files.ts';
import { listsFromKey } from '../storage/folder-or-bucket.ts';
import type { ObjectInfo, ObjectStore } from '../storage/object-store.ts';
import { readCheckpointHead } from './checkpoint-head.ts';
import { keepCheckpoint } from './checkpoint.ts';
import type { DeltaLog } from './delta-log.ts';
import { liveFiles } from './file-list.ts';
import { horizonOf } from './horizon.ts';
import { pauseMs } from './paused-writer.ts';
import { lastCheckpointHint, listLog, type LogFile } from './segment.ts';
import { sidecarKey, type Snapshot } from './snapshot.ts';

/** Entries, checkpoints, checksums, log compactions and waiting commits, and Hadoop's checksums of them. */
const VERSIONED = /\/\.?(\d{20})\.([^/]*)$/;
const DELETES_PER_REQUEST = 1000;

export interface Cut {
  /** The oldest version to keep. It has a checkpoint, and is not above the committed horizon. */
  version: number;
  /** Older versions that stay readable, each from a checkpoint of its own. */
  pinned: number[];
}

function isExpired(key: string, { version: cut, pinned }: Cut): boolean {
  const [, digits, ending = ''] = VERSIONED.exec(key) ?? [];
  const version = Number(digits);
  if (version === cut) return /compacted|^json\.[\da-f-]{36}$/.test(ending);
  return version < cut && !(pinned.includes(version) && key === LOG_FOLDER + checkpointName(version));
}

/** A writer in a folder checks only whether the next entry exists, so entries must be deleted oldest first. */
async function deleteOldestFirst(store: ObjectStore, entries: readonly LogFile[]): Promise<void> {
  const step = listsFromKey(store) ? DELETES_PER_REQUEST : 1;
  for (let start = 0; start < entries.length; start += step)
    await store.delete(entries.slice(start, start + step).map(({ key }) => key));
}

async function deleteOldHint(store: ObjectStore, cut: Cut): Promise<void> {
  if ((await lastCheckpointHint(store)) < cut.version)
    await store.delete([LOG_FOLDER + LAST_CHECKPOINT, `${LOG_FOLDER}.${LAST_CHECKPOINT}.crc`]);
}

/** A sidecar from before the cut belongs to no checkpoint that is still being written. */
async function unusedSidecars(store: ObjectStore, kept: ObjectInfo[], cut: number): Promise<string[]> {
  const sidecars = kept.filter(({ key }) => key.startsWith(`${LOG_FOLDER}_sidecars/`));
  if (sidecars.length === 0) return [];
  const files = await listLog(store, 0);
  const cutMs = files.find(({ kind, version }) => kind === 'commit' && version === cut)?.modifiedMs ?? 0;
  const heads = await inParallel(
    files.filter(({ kind }) => kind === 'checkpoint'),
    (part) => readCheckpointHead(store, part),
  );
  const used = new Set(heads.flatMap((head) => head.sidecars.map(sidecarKey)));
  return sidecars.filter(({ key, modifiedMs }) => modifiedMs < cutMs && !used.has(key)).map(({ key }) => key);
}

/**
 * Checks again before anything is deleted: the plan may be hours old, and deleted entries cannot be brought
 * back.
 */
async function assertStandsAlone(
  session: Session,
  log: DeltaLog,
  latest: Snapshot,
  version: number,
): Promise<void> {
  const oldest = version <= horizonOf(latest) ? await log.at(version, latest) : undefined;
  if (oldest?.segment.checkpoint?.version !== version)
    throw new SiltError(
      'storage_failed',
      `The log of ${log.name} was not cleaned, since it no longer has the checkpoint of version ${version}. Try again.`,
    );
  await session.run(`SELECT max(hash(*COLUMNS(*))) FROM ${await liveFiles(session, oldest)}`);
}

/** The files of the log that a cut would delete. */
export async function expiredLogFiles(store: ObjectStore, cut: Cut): Promise<ObjectInfo[]> {
  return (await toArray(store.list(LOG_FOLDER))).filter(({ key }) => isExpired(key, cut));
}

/** Deletes the log before the cut, and counts the files. `settle` is first given the entries that will go. */
export async function cleanLog(
  session: Session,
  { log, runtime }: { log: DeltaLog; runtime: Runtime },
  latest: Snapshot,
  cut: Cut,
  settle: (entries: LogFile[]) => Promise<void>,
): Promise<number> {
  const { store } = log;
  const expired = await expiredLogFiles(store, cut);
  if (expired.length === 0) return 0;
  const entries = expired.flatMap((file): LogFile[] => {
    const name = parseLogFileName(file.key.slice(LOG_FOLDER.length));
    return name?.kind === 'commit' ? [{ ...file, ...name }] : [];
  });
  if (entries.length > 0) await session.step(() => assertStandsAlone(session, log, latest, cut.version));
  for (const version of cut.pinned.filter((pin) => pin < cut.version))
    await session.step(async () => keepCheckpoint(session, await log.at(version, latest), latest));
  await settle(entries);
  // A reader that only probes the log goes by the hint (probe.ts).
  await deleteOldHint(store, cut);
  // Let writes in flight finish. One that takes longer than this checks its own entry (paused-writer.ts).
  await runtime.sleep(2 * pauseMs(store));
  await deleteOldHint(store, cut);
  await deleteOldestFirst(store, entries);
  // List again, to catch new checkpoints. The writer of a still later one finds its entry gone, and deletes it.
  const left = await toArray(store.list(LOG_FOLDER));
  const others = left.map(({ key }) => key).filter((key) => isExpired(key, cut));
  await store.delete(others);
  const sidecars = await unusedSidecars(store, left, cut.version);
  await store.delete(sidecars);
  return entries.length + others.length + sidecars.length;
}
