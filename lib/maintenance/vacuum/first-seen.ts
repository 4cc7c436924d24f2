// A table that is copied into the lake brings versions that are already older than its retention. The planner
// counts from when it first met the table, which leaves its owner the time to tag them or to keep them longer.
import { sha256 } from '../../base/hash.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { StoredDocument } from '../../storage/document.ts';
import type { Table } from '../../table/table.ts';
import { entriesFrom } from './named-files.ts';
import { recordedSteps } from '../record.ts';
import { present } from '../../base/collections.ts';

/** How long after its commit's time an entry may have been stored, by a writer that was slow or has another clock. */
const WRITTEN_WITHIN_MS = 60_000;

/** Whether this lake began the table's log. A folder that is moved in keeps its files' times, but has its record. */
async function beganHere({ log, location }: Table, latest: Snapshot): Promise<boolean> {
  const [oldest] = await entriesFrom(latest, 0);
  const commit = oldest && (await log.readCommit(oldest.version, oldest.etag));
  if (!commit || location !== undefined || commit.commitInfo?.siltActions === undefined) return false;
  if ((oldest.placedMs ?? oldest.modifiedMs) - commit.timestampMs > WRITTEN_WITHIN_MS) return false;
  return !(await recordedSteps(log.store)).some(({ action }) => action === 'vacuum');
}

/** It lies outside the table's folder, so that it goes with a copy of the lake and not with one of the table. */
function seenDocument(
  { storage }: Resolver,
  { name }: Table,
  { metadata }: Snapshot,
): StoredDocument<{ seenMs: number }> {
  const key = `.silt/seen/${sha256(`${name}\n${metadata.id}`)}`;
  return new StoredDocument(storage.tables, key, 'Delete it, and the retention starts again.');
}

/** A renamed table's files are copies, but it is not new to the lake. */
export async function carryFirstSeen(resolver: Resolver, source: Table, target: Table): Promise<void> {
  const latest = present(await source.log.latest());
  await seenDocument(resolver, target, latest).put({ seenMs: await firstSeenMs(resolver, source, latest) });
}

/** When the lake first saw a table that came from elsewhere, and 0 for one of its own. */
export async function firstSeenMs(resolver: Resolver, table: Table, latest: Snapshot): Promise<number> {
  const document = seenDocument(resolver, table, latest);
  const seen = await document.read();
  if (seen) return seen.seenMs;
  const seenMs = (await beganHere(table, latest)) ? 0 : table.runtime.now();
  await document.create({ seenMs });
  return seenMs;
}
