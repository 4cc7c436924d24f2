// Lists a table's log, and picks the checkpoint and the entries that make up one version.
import { groupBy, toArray } from '../base/collections.ts';
import {
  checkpointOf,
  commitName,
  LAST_CHECKPOINT,
  LOG_FOLDER,
  type LogFileName,
  parseLogFileName,
  versionPrefix,
} from '../protocol/log-files.ts';
import { listsFromKey } from '../storage/folder-or-bucket.ts';
import type { ObjectInfo, ObjectStore, StoredObject } from '../storage/object-store.ts';

export type LogFile = ObjectInfo & LogFileName;

export interface Checkpoint {
  version: number;
  parts: LogFile[];
}

/** The log files that make up one version: a checkpoint, if any, and the commits after it. */
export interface Segment {
  version: number;
  checkpoint?: Checkpoint;
  commits: LogFile[];
}

export function filesOf({ checkpoint, commits }: Segment): LogFile[] {
  return [...(checkpoint?.parts ?? []), ...commits];
}

export async function listLog(store: ObjectStore, fromVersion: number): Promise<LogFile[]> {
  const objects = await toArray(store.list(LOG_FOLDER, LOG_FOLDER + versionPrefix(fromVersion)));
  return objects.flatMap((object) => {
    const name = parseLogFileName(object.key.slice(LOG_FOLDER.length));
    return name && (name.kind === 'commit' || object.size > 0) ? [{ ...object, ...name }] : [];
  });
}

/**
 * Lists the log from a version that is known to have existed. A folder cannot be listed from the middle, so
 * this first checks whether there is a next entry at all. Without a hint, nothing rules out a gap.
 */
export async function listLogFromKnown(store: ObjectStore, version: number): Promise<LogFile[]> {
  if (listsFromKey(store) || version < 0) return listLog(store, Math.max(0, version));
  // Cleanup deletes the oldest first, so an entry that is still there cannot have lost the next before.
  const next = await store.head(LOG_FOLDER + commitName(version + 1));
  const known = next ? undefined : await store.head(LOG_FOLDER + commitName(version));
  // A rename leaves a gap before the log that it brings, but only after it has pointed the hint past that gap.
  const hint = known ? await lastCheckpointHint(store) : 0;
  return known && hint > 0 && hint <= version
    ? [{ ...known, kind: 'commit', version }]
    : listLog(store, version);
}

export interface LastCheckpoint {
  /** Where to start listing. */
  version: number;
  stored: StoredObject | undefined;
  /** Whether we wrote it for this table, which proves that the version existed. */
  isProofFor(tableId: string): boolean;
}

/** `_last_checkpoint` is only a hint, so an unreadable one is no error. */
export async function readHint(store: ObjectStore): Promise<LastCheckpoint> {
  const stored = await store.get(LOG_FOLDER + LAST_CHECKPOINT);
  const text = stored?.bytes.toString() ?? '';
  const version = Number(/"version"\s*:\s*(\d{1,15})\b/.exec(text)?.[1] ?? 0);
  return {
    version,
    stored,
    isProofFor: (tableId) => text.includes(JSON.stringify(checkpointOf(version, tableId))),
  };
}

export async function lastCheckpointHint(store: ObjectStore): Promise<number> {
  return (await readHint(store)).version;
}

export function completeCheckpoints(files: readonly LogFile[]): Checkpoint[] {
  const groups = groupBy(files, (file) => (file.kind === 'checkpoint' ? file.group : ''));
  return [...groups.values()].flatMap((parts) => {
    const [first] = parts;
    return first?.kind === 'checkpoint' && first.parts === parts.length
      ? [{ version: first.version, parts }]
      : [];
  });
}

export function latestVersion(files: readonly LogFile[]): number {
  const commit = files.findLast(({ kind }) => kind === 'commit');
  return Math.max(commit?.version ?? -1, completeCheckpoints(files).at(-1)?.version ?? -1);
}

/** The segment for `version`, or the number of the first commit that it lacks. */
export function segmentAt(files: readonly LogFile[], version: number): Segment | { missing: number } {
  const checkpoint = completeCheckpoints(files).findLast((candidate) => candidate.version <= version);
  const first = (checkpoint?.version ?? -1) + 1;
  const commits = files.filter(
    (file) => file.kind === 'commit' && file.version >= first && file.version <= version,
  );
  if (commits.length === version - first + 1) return { version, checkpoint, commits };
  const gap = commits.findIndex((commit, index) => commit.version !== first + index);
  return { missing: first + (gap < 0 ? commits.length : gap) };
}
