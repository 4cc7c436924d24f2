// Moves the objects of a table's folder to its new name's folder. Each function can be repeated after a crash.
import { batchesOf, present, toArray } from '../../../base/collections.ts';
import { inParallel } from '../../../base/concurrency.ts';
import type { Resolver } from '../../../catalog/resolver.ts';
import { INDEX_FOLDER, resetIndex, SUMMARY_KEY } from '../../../ingest/receipt-index/stored-index.ts';
import type { Ledger } from '../../../jobs/ledger.ts';
import { JobRecords } from '../../../jobs/records.ts';
import { mendHint, writeCheckpoint } from '../../../log/checkpoint.ts';
import { purgedAt } from '../../../log/horizon.ts';
import { LATEST_PUBLISH_MS } from '../../../log/paused-writer.ts';
import type { Snapshot } from '../../../log/snapshot.ts';
import { copiesOf } from '../../../maintenance/vacuum/clones.ts';
import { retirePlan } from '../../../maintenance/vacuum/job-files.ts';
import { serializeActions } from '../../../protocol/actions.ts';
import {
  checkpointName,
  commitName,
  LAST_CHECKPOINT,
  LOG_FOLDER,
  parseLogFileName,
} from '../../../protocol/log-files.ts';
import { firstVersion, PLACEHOLDER_ID } from '../../../protocol/properties/properties.ts';
import { CHANGE_FLAGS } from '../../../receipts/change-flags.ts';
import {
  FILE_RECEIPTS,
  fileReceipts,
  receiptKeyUnder,
  Receipts,
  REQUEST_RECEIPTS,
} from '../../../receipts/receipts.ts';
import { rootOf, tidyFolder } from '../../../storage/folder-or-bucket.ts';
import { type ObjectInfo, type ObjectStore, putOver } from '../../../storage/object-store.ts';
import { PUBLISHERS } from '../../../table/publish/publishers.ts';
import { FORWARDING_KEY } from '../../../table/scan/forwarding.ts';
import type { Table } from '../../../table/table.ts';
import { DEPENDENTS, dependentHints } from '../../../table/versions/dependents.ts';
import { blank, CLOSED_PROTOCOL, type Places } from './marks.ts';
import type { LeasedRename } from './record.ts';
import type { ReceiptEntry } from '../../../receipts/receipt.ts';

const NOTES = '_silt/';
const KEYS_AT_ONCE = 1000;
/** These name receipts by their keys, which a rename changes. */
const REMADE = [INDEX_FOLDER, CHANGE_FLAGS];
/** These notes are about the name or its folder, and not about the table. */
const STAYING = [FORWARDING_KEY, '_silt/view', '_silt/location', '_silt/lease', '_silt/creating/'];

/** This takes the place of an entry that has left a folder. It changes the metadata, and so conflicts with any write. */
const PLACEHOLDER = Buffer.from(
  serializeActions([
    { commitInfo: { timestamp: 0, operation: 'RENAME TABLE' } },
    { protocol: CLOSED_PROTOCOL },
    { metaData: blank(PLACEHOLDER_ID, 0).metadata },
  ]),
);

function startsWithAny(key: string, prefixes: readonly string[]): boolean {
  return prefixes.some((prefix) => key.startsWith(prefix));
}

function isData(key: string): boolean {
  return (
    !startsWithAny(key, [LOG_FOLDER, NOTES, ...PUBLISHERS.map(({ folder }) => folder)]) && !key.endsWith('/')
  );
}

function entryVersion(key: string): number | undefined {
  const name = parseLogFileName(key.slice(LOG_FOLDER.length));
  return name?.kind === 'commit' ? name.version : undefined;
}

async function keysIn(store: ObjectStore, prefix = ''): Promise<string[]> {
  const keys: string[] = [];
  for await (const { key } of store.list(prefix)) keys.push(key);
  return keys;
}

async function deleteKeys(store: ObjectStore, keys: readonly string[], leased: LeasedRename): Promise<void> {
  for (const batch of batchesOf(keys, KEYS_AT_ONCE)) await leased.delete(store, batch);
}

/** Copies an object within the lake. One that is gone is passed over: its writer lost a race, and took it back. */
export async function copyKey(
  tables: ObjectStore,
  { source, target }: Places,
  key: string,
  beforeWrite?: () => Promise<void>,
): Promise<void> {
  const inLake = ({ home }: Table): string => rootOf(home).slice(rootOf(tables).length) + key;
  const [from, to] = [inLake(source), inLake(target)];
  if (await tables.copy?.(from, to, beforeWrite)) return;
  await source.engine.scratch.withPath(async (path) => {
    if (!(await tables.download(from, path))) return;
    await beforeWrite?.();
    await tables.putFrom(to, path);
  });
}

/** Once another process has taken over, the old folder may have other bytes under the same name. So the lease is checked after the read. */
function copyLogFile(places: Places, key: string, leased: LeasedRename): Promise<void> {
  return copyKey(leased.resolver.storage.tables, places, key, () => leased.hold());
}

/** Works through a listing, and records how far it has come, so that a process that dies loses little. */
async function resumably(
  leased: LeasedRename,
  store: ObjectStore,
  prefix: string,
  work: (object: ObjectInfo) => Promise<void>,
): Promise<void> {
  const folder = store.url(prefix);
  const objects = await toArray(store.list(prefix, leased.rename.doneUpTo?.[folder]));
  for (const batch of batchesOf(objects, KEYS_AT_ONCE)) {
    await inParallel(batch, (object) => leased.hold().then(() => work(object)));
    if (batch.length === KEYS_AT_ONCE)
      await leased.save({ doneUpTo: { ...leased.rename.doneUpTo, [folder]: present(batch.at(-1)).key } });
  }
}

/** Copies into a folder's open receipts what its log shows of them, since that log is about to go. `next` has the log that follows. */
async function settleReceipts(
  { log, runtime }: Table,
  next: Table,
  kind: 'files' | 'requests',
  leased: LeasedRename,
): Promise<void> {
  const [before, after] = await Promise.all([log.latest(), next.log.latest()]);
  const receipts = new Receipts(log, runtime, before?.version, kind);
  const open = (await receipts.list(0, () => undefined)).filter(({ isOpen }) => isOpen);
  await inParallel(open, async (receipt) => {
    const settled = await receipts.settle(receipt);
    await leased.hold();
    await new Receipts(log, runtime, after?.version, kind).save(settled);
  });
}

/** Marks the files that came to the new name and were not loaded as its old log's, so that the renamed table's users do not see them. */
async function markUnloaded({ source, target }: Places, leased: LeasedRename): Promise<void> {
  const [before, after] = await Promise.all([target.log.latest(), source.log.latest()]);
  const sentTo = before?.metadata.id;
  const isUnmarked = (entry: ReceiptEntry): boolean => (entry.tableId ?? entry.sentTo) === undefined;
  const receipts = fileReceipts(target, after?.version);
  const listed = await fileReceipts(target, before?.version).list(0, () => undefined);
  await inParallel(
    listed.filter(({ entries }) => entries.some(isUnmarked)),
    async (receipt) => {
      const entries = receipt.entries.map((entry) => (isUnmarked(entry) ? { ...entry, sentTo } : entry));
      await leased.hold();
      await receipts.save({ ...receipt, entries });
    },
  );
}

/** Deletes what a dropped table has left under the new name. If it has clones, vacuum decides about its data files. */
export async function clearTarget(places: Places, leased: LeasedRename): Promise<void> {
  const { source, target } = places;
  // The files and requests that the new name has had stay dealt with.
  for (const kind of ['files', 'requests'] as const) await settleReceipts(target, source, kind, leased);
  await markUnloaded(places, leased);
  const kept = [LOG_FOLDER, FILE_RECEIPTS, REQUEST_RECEIPTS, DEPENDENTS, FORWARDING_KEY];
  const keys = (await keysIn(target.home)).filter((key) => !startsWithAny(key, kept));
  const isLent = keys.some(isData) && (await copiesOf(leased.resolver, target, undefined)).length > 0;
  const incoming = new Set(isLent ? await keysIn(source.home) : []);
  await deleteKeys(
    target.home,
    keys.filter((key) => !isLent || !isData(key) || incoming.has(key)),
    leased,
  );
}

/** Lists the ledgers of the jobs' plans that store files in a table's folder. */
async function plansWriting(jobs: JobRecords, table: Table): Promise<Ledger[]> {
  return (await jobs.ledgers.list()).filter(
    ({ targets, isPassedOn }) =>
      !isPassedOn && targets.some(({ name, location }) => name === table.name && location === undefined),
  );
}

/** A job's uncommitted files must not move: a purge of their source looks for them under the old name. The job plans again. */
export async function retireWriters({ source }: Places, { resolver }: LeasedRename): Promise<void> {
  const jobs = new JobRecords(resolver.storage.tables, source.runtime);
  for (const { planId } of await plansWriting(jobs, source)) await retirePlan(resolver, jobs, planId);
}

export async function uncopiedData(
  { storage }: Resolver,
  { source, target }: Places,
): Promise<{ data: ObjectInfo[]; others: number }> {
  const [objects, copied] = [await toArray(source.home.list('')), new Set(await keysIn(target.home))];
  const data = objects.filter(({ key }) => isData(key));
  // A task may have stored a file after its plan was retired. The table is sealed, so no commit will name that.
  const plans = await plansWriting(new JobRecords(storage.tables, source.runtime), source);
  const uncommitted = plans.filter(({ commits }) => commits.length === 0);
  const isDue = (key: string): boolean =>
    !copied.has(key) && !uncommitted.some(({ planId }) => key.includes(planId));
  return { data: data.filter(({ key }) => isDue(key)), others: objects.length - data.length };
}

/** Notes change once the table is open again, so a copy that was held up must not replace a newer one. */
async function putNote(
  store: ObjectStore,
  key: string,
  bytes: Uint8Array,
  leased: LeasedRename,
): Promise<void> {
  for (;;) {
    const previous = await store.get(key);
    await leased.hold();
    if (await putOver(store, key, previous, bytes)) return;
  }
}

/** Has the index of receipts made again under the new name, if the table had one. */
async function remakeIndex({ source, target }: Places, leased: LeasedRename): Promise<void> {
  if (await source.log.store.head(SUMMARY_KEY)) await leased.hold().then(() => resetIndex(target));
}

export async function copyNotes({ source, target }: Places, leased: LeasedRename): Promise<void> {
  await resumably(leased, source.home, NOTES, async ({ key }) => {
    const stored = startsWithAny(key, [...STAYING, ...REMADE]) ? undefined : await source.home.get(key);
    if (!stored) return;
    // A receipt's key depends on its table's name.
    const renamed = key.startsWith(FILE_RECEIPTS) ? receiptKeyUnder(stored, source.name, target.name) : key;
    await putNote(target.home, renamed, stored.bytes, leased);
  });
  if (source.location === undefined) await remakeIndex({ source, target }, leased);
}

/** A registered table's receipts lie at its location, and stay there under their new keys. */
export async function rekeyReceipts(places: Places, leased: LeasedRename): Promise<void> {
  const { store } = places.source.log;
  await resumably(leased, store, FILE_RECEIPTS, async ({ key }) => {
    const stored = await store.get(key);
    const renamed = stored && receiptKeyUnder(stored, places.source.name, places.target.name);
    if (!renamed || renamed === key) return;
    await putNote(store, renamed, stored.bytes, leased);
    await leased.hold();
    await store.delete([key]);
  });
  await remakeIndex(places, leased);
}

/** Writes a checkpoint of the newest version. One written at the end of time has no tombstones. */
async function checkpoint(table: Table, nowMs: number): Promise<Snapshot> {
  const latest = present(await table.log.latest());
  await table.engine.withSession(undefined, async (session) => {
    await writeCheckpoint(session, latest, nowMs);
    // Older checkpoints are about to go, and in a folder only the hint tells a writer of a gap in the log.
    await mendHint(session, latest);
  });
  return latest;
}

/**
 * Takes the log up to `last` out of a folder. A writer may still be on its way to the version after a recent entry,
 * so such an entry's name is never free: the entry becomes a placeholder, unless `isReplaced` says that another comes.
 */
async function retireLog(
  { home, runtime }: Table,
  last: Snapshot,
  leased: LeasedRename,
  isReplaced: (key: string) => boolean,
): Promise<void> {
  const spared = [LOG_FOLDER + checkpointName(last.version), LOG_FOLDER + LAST_CHECKPOINT];
  const objects = (await toArray(home.list(LOG_FOLDER))).filter(({ key }) => !spared.includes(key));
  const entries = objects.filter(({ key }) => entryVersion(key) !== undefined);
  const firstRecent = entries.findIndex(({ modifiedMs }) => modifiedMs > runtime.now() - LATEST_PUBLISH_MS);
  // Entries from before a purge would pass for a sign that it is unfinished.
  const recent = entries.slice(firstRecent).filter(({ key }) => present(entryVersion(key)) >= purgedAt(last));
  const kept = new Set([...recent, ...entries.filter(({ key }) => isReplaced(key))].map(({ key }) => key));
  await deleteKeys(
    home,
    objects.flatMap(({ key }) => (kept.has(key) ? [] : key)),
    leased,
  );
  await inParallel(
    recent.filter(({ key, size }) => !isReplaced(key) && size !== PLACEHOLDER.length),
    async ({ key, etag }) => {
      const entry = await home.get(key);
      await leased.hold();
      if (entry?.etag === etag) await home.swap(entry, PLACEHOLDER);
    },
  );
}

function isOldPlaceholder({ key, size }: ObjectInfo, { metadata }: Snapshot): boolean {
  return (
    size === PLACEHOLDER.length && (entryVersion(key) ?? Number.POSITIVE_INFINITY) < firstVersion(metadata)
  );
}

/** The checkpoint of the sealed version is newer than all in the new folder, so with it the whole table appears there at once. */
export async function switchLog(places: Places, leased: LeasedRename): Promise<void> {
  const { source, target } = places;
  await leased.hold();
  const sealed = await checkpoint(source, source.runtime.now());
  for (const name of [checkpointName(sealed.version), commitName(sealed.version), LAST_CHECKPOINT])
    await copyLogFile(places, LOG_FOLDER + name, leased);
  const incoming = (await toArray(source.home.list(LOG_FOLDER))).filter(
    (object) => !isOldPlaceholder(object, sealed),
  );
  const keys = new Set(incoming.map(({ key }) => key));
  await retireLog(target, sealed, leased, (key) => keys.has(key));
}

export async function copyLog(places: Places, leased: LeasedRename): Promise<void> {
  const sealed = present(await places.source.log.latest());
  const copied = [checkpointName(sealed.version), commitName(sealed.version), LAST_CHECKPOINT, '.tmp/'];
  await resumably(leased, places.source.home, LOG_FOLDER, async (object) => {
    if (!isOldPlaceholder(object, sealed) && !startsWithAny(object.key.slice(LOG_FOLDER.length), copied))
      await copyLogFile(places, object.key, leased);
  });
}

/** Leaves nothing of the table's rows at its old path, nor the statistics that its log has of them. */
export async function deleteSource({ source }: Places, leased: LeasedRename): Promise<void> {
  // A request that is sent again still has the old name, and must not write its rows to that name's next table.
  await settleReceipts(source, source, 'requests', leased);
  await leased.hold();
  await retireLog(source, await checkpoint(source, Number.MAX_SAFE_INTEGER), leased, () => false);
  // A derived table may still reach the name through a view.
  const hints = (await dependentHints(source, ['derived']).catch(() => [])).map(({ key }) => key);
  const kept = [LOG_FOLDER, FORWARDING_KEY, REQUEST_RECEIPTS, ...hints];
  await deleteKeys(
    source.home,
    (await keysIn(source.home)).filter((key) => !startsWithAny(key, kept)),
    leased,
  );
  await tidyFolder(source.home, source.runtime.now());
}
