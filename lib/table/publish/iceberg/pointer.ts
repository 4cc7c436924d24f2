// The pointer says how far a table is published, and names the metadata file. Publishers race by swapping it.
import { literal } from '../../../base/quote.ts';
import { purgedAt } from '../../../log/horizon.ts';
import type { Snapshot } from '../../../log/snapshot.ts';
import { ICEBERG_FOLDER } from '../../../protocol/paths.ts';
import { ICEBERG, isDropped, isEnabled } from '../../../protocol/properties/properties.ts';
import { StoredDocument } from '../../../storage/document.ts';
import { rootOf } from '../../../storage/folder-or-bucket.ts';
import { fileUrl } from '../../scan/file-urls.ts';
import type { Table } from '../../table.ts';

export const POINTER_KEY = `${ICEBERG_FOLDER}pointer.json`;

export interface Pointer {
  /** Makes each write differ from all before it. */
  nonce: string;
  /** See `lineageOf`. A pointer without one is blank. */
  lineage?: string;
  /** The Delta version that was last looked at. */
  version?: number;
  /** The URI of the newest metadata file. Beside a `fault`, it is of an older version, and is only built upon. */
  metadata?: string;
  /** Why `version` is not published, and the log's path of the data file at fault. */
  fault?: { reason: string; path?: string };
  /** For a shallow clone: each folder that it borrows files from, with one log path that led there. */
  borrowed?: Record<string, string>;
}

export function pointerOf({ log }: Table): StoredDocument<Pointer> {
  return new StoredDocument(log.store, POINTER_KEY, 'Delete it, and the table is published anew.');
}

/** Nothing that was published outlasts a change of this: a new table of the name, a moved lake, or a purge. */
export function lineageOf(latest: Snapshot): string {
  return JSON.stringify([latest.metadata.id, rootOf(latest.store), purgedAt(latest)]);
}

/** Whether what a pointer names is this table's, and its files are where they were. Renaming a clone's source moves them. */
export async function stillHolds(
  table: Table,
  { lineage, borrowed = {} }: Pointer,
  latest: Snapshot,
): Promise<boolean> {
  if (lineage !== lineageOf(latest)) return false;
  const samples = Object.entries(borrowed).map(([folder, path]) => `(${literal(folder)}, ${literal(path)})`);
  if (samples.length === 0) return true;
  const rows = `(VALUES ${samples.join(', ')}) AS samples(folder, path)`;
  return table.engine.withSession(undefined, async (session) => {
    const url = await fileUrl(session, latest, rows);
    return !(await session.hasRows(`FROM ${rows} WHERE NOT starts_with(${url}, folder)`));
  });
}

/** Whether `latest` or a later version has been published, or found unfit to publish. */
export async function isCurrent(table: Table, pointer: Pointer, latest: Snapshot): Promise<boolean> {
  return (pointer.version ?? -1) >= latest.version && stillHolds(table, pointer, latest);
}

export function isPublished(latest: Snapshot | undefined): latest is Snapshot {
  return !!latest && !isDropped(latest.metadata) && isEnabled(latest.metadata.configuration, ICEBERG);
}
