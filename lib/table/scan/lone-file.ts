// Most small tables are one file. In a folder, a query then has nothing to skip or fetch, and needs no plan.
import type { Session } from '../../engine/session.ts';
import { hasLongLog } from '../../log/file-list.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Add } from '../../protocol/actions.ts';
import { isReadInPlace } from '../../storage/folder-or-bucket.ts';
import { addsOf } from '../commit/file-actions.ts';

const known = new WeakMap<Snapshot['metadata'], { version: number; file: Add | undefined }>();

/** `files` is the snapshot's `liveFiles`. */
export async function loneFileOf(
  session: Session,
  snapshot: Snapshot,
  files: string,
): Promise<Add | undefined> {
  const { store, metadata, version } = snapshot;
  if (!isReadInPlace(store) || metadata.partitionColumns.length > 0 || hasLongLog(snapshot)) return undefined;
  const last = known.get(metadata);
  if (last?.version === version) return last.file;
  const [first, second] = await addsOf(session, `FROM ${files} LIMIT 2`);
  const file = second ? undefined : first;
  known.set(metadata, { version, file });
  return file;
}
