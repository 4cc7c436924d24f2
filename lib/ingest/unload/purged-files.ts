// The landing and quarantined files that hold what PURGE erases. They are the user's to delete, and ours not to load again.
import { present } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import type { EntryFilter } from '../../catalog/rights/namesakes.ts';
import type { Session } from '../../engine/session.ts';
import type { Evidence, Holders } from '../../receipts/evidence.ts';
import type { ReceiptEntry, ReadReceipt } from '../../receipts/receipt.ts';
import { fileReceipts } from '../../receipts/receipts.ts';
import type { LakeStorage } from '../../storage/lake-storage.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import type { Table } from '../../table/table.ts';
import { ContentIndex, type Erased, erasedIn } from '../moves/content-index.ts';
import { type Content, ignoreUnreadable, readFileAt, unpackedStarts } from '../load/content.ts';
import { plainContentOf } from '../moves/fingerprint.ts';
import { resetIndex } from '../receipt-index/stored-index.ts';
import { amendReceipt } from '../moves/move-loads.ts';
import { quarantineKey, reasonKey } from '../quarantine/quarantine.ts';
import { FileSearch } from './file-search.ts';

const ERASED = 'The reason was erased by PURGE.';
const REFUSAL =
  'This file holds rows that PURGE erased from its table. Send it without them, or load it as it is with silt ingest --force.';

/** The refusal of a file that a purge named, or that has grown from one. */
export async function purgedRefusal(
  { purged = [] }: ReadReceipt,
  { parts, isErased }: Content,
): Promise<SiltError | undefined> {
  if (isErased) return new SiltError('purged_file', REFUSAL);
  for (const part of purged.length > 0 ? parts : []) {
    const sizes = purged.flatMap(({ size }) => (size > 0 ? size : []));
    const hashes = new Set([
      part.sha256,
      ...(await part.hashStarts(sizes.filter((size) => size < part.object.size))).values(),
      ...(await unpackedStarts(part, sizes)).values(),
    ]);
    if (purged.some((file) => hashes.has(file.sha256))) return new SiltError('purged_file', REFUSAL);
  }
  return undefined;
}

function filesOf(
  receipt: ReadReceipt,
  entry: ReceiptEntry,
): { file: string; sha256: string; size: number }[] {
  const { parts, file = receipt.file, sha256, size, movedTo } = entry;
  if (movedTo) return [];
  return parts?.map((part) => ({ ...part, size: 0 })) ?? [{ file, sha256, size }];
}

/** For each of the names that a file has been moved from, the files whose rows have it. A rotated log has several. */
function movedNames(receipts: readonly ReadReceipt[], names: ReadonlySet<string>): Map<string, Set<string>> {
  const entries = receipts
    .flatMap((receipt) => receipt.entries)
    .filter(({ status }) => status === 'committed');
  const bearers = new Map<string, Set<string>>();
  for (const { file = '', formerly = [], loadedAs = [] } of entries)
    for (const { file: name } of [formerly, loadedAs].flat().filter((origin) => names.has(origin.file)))
      bearers.set(name, (bearers.get(name) ?? new Set<string>()).add(file));
  for (const { file = '', loadedAs } of entries) if (!loadedAs) bearers.get(file)?.add(file);
  return bearers;
}

/** Receipts do not say how a file starts, nor what a folder's part or a rejected file holds once it is unpacked. */
async function erasedAt(session: Session, store: ObjectStore, key: string): Promise<Erased[]> {
  const part = await readFileAt(session, store, key);
  if (!part) return [];
  const { sha256, size, start, isStartFinal } = await plainContentOf(part, store);
  // What ends within its first row may be no more than the header that every file has.
  return [isStartFinal ? { sha256, size, start } : { sha256, size: 0 }];
}

export async function findHolders(
  table: Table,
  { landing, quarantine }: Pick<LakeStorage, 'landing' | 'quarantine'>,
  evidence: Evidence,
  { dryRun, signal, isVisible }: { dryRun: boolean; signal?: AbortSignal; isVisible: EntryFilter },
): Promise<Holders> {
  const { sourceFiles, quotedFields, isResumed } = evidence;
  const latest = await table.log.latest();
  const receipts = fileReceipts(table, latest?.version);
  const search = new FileSearch(table, latest, evidence);
  const holders = { landing: new Set(sourceFiles), quarantined: new Set<string>() };
  const erased: Erased[] = [];
  const listed = await receipts.list();
  let isAmended = false;
  await table.engine.withSession(signal, async (session) => {
    const moved = movedNames(listed, sourceFiles);
    for (const name of moved.keys()) holders.landing.delete(name);
    for (const files of moved.values())
      for (const file of files)
        if (
          files.size === 1 ||
          !(await landing.head(file)) ||
          (await search.holds(session, { store: landing, key: file }))
        )
          holders.landing.add(file);
    for (const receipt of listed) {
      const { entries } = receipt;
      const files = entries.flatMap((entry) => filesOf(receipt, entry));
      for (const { file, sha256 } of isResumed ? files : [])
        if (receipt.purged?.some((named) => named.sha256 === sha256)) holders.landing.add(file);
      for (const file of new Set(files.map((each) => each.file)))
        if (
          !holders.landing.has(file) &&
          (await search.holds(session, { store: landing, key: file, loads: entries }))
        )
          holders.landing.add(file);
      const named = files.filter(({ file }) => holders.landing.has(file));
      const reasons: string[] = [];
      for (const copy of entries.flatMap((entry) =>
        entry.error === undefined ? [] : filesOf(receipt, entry),
      )) {
        const key = quarantineKey(copy.file, copy.sha256);
        if (!(await search.holds(session, { store: quarantine, key, name: copy.file }))) continue;
        holders.quarantined.add(key);
        named.push(copy);
        reasons.push(reasonKey(copy.file, copy.sha256));
      }
      const said = entries.flatMap(({ error = '', notes = [] }) => [error, ...notes]).join('\n');
      const isTelling =
        named.length > 0 ||
        quotedFields.some((text) => said.includes(text)) ||
        (await search.isQuotedIn(said));
      if (dryRun || !isTelling) continue;
      for (const key of reasons) await quarantine.put(key, Buffer.from(`${REFUSAL}\n`));
      for (const entry of entries.filter(({ error }) => quotedFields.some((text) => error?.includes(text))))
        for (const key of filesOf(receipt, entry).map(({ file, sha256 }) => reasonKey(file, sha256)))
          if (!reasons.includes(key)) await quarantine.put(key, Buffer.from(`${ERASED}\n`));
      const unpacked = entries.flatMap((entry) =>
        entry.unpacked && named.some(({ sha256 }) => sha256 === entry.sha256) ? entry.unpacked : [],
      );
      const saved = await amendReceipt(table, receipt.file, (current) => ({
        ...current,
        purged: [
          ...new Map(
            [...(current.purged ?? []), ...named, ...unpacked].map(({ sha256, size }) => [
              sha256,
              { sha256, size },
            ]),
          ).values(),
        ],
        entries: current.entries.map((entry) => ({
          ...entry,
          notes: undefined,
          remedies: undefined,
          error: entry.error && (named.length > 0 ? REFUSAL : ERASED),
        })),
      }));
      isAmended = true;
      erased.push(...erasedIn(present(saved)));
      for (const { file, sha256 } of named) {
        const copy = quarantineKey(file, sha256);
        const [store, key] = holders.quarantined.has(copy) ? [quarantine, copy] : [landing, file];
        const isNewest =
          store === quarantine || named.findLast((other) => other.file === file)?.sha256 === sha256;
        if (isNewest)
          erased.push(
            ...((await session.step(() => erasedAt(session, store, key)).catch(ignoreUnreadable)) ?? []),
          );
      }
    }
  });
  // The next index will hold no path of a file that was named.
  if (isAmended) await resetIndex(table);
  if (erased.length > 0) await new ContentIndex(table, receipts).addErased(erased);
  // The files of a dropped namesake are dealt with too, but only the owner is told their names.
  const [shown, hidden] = [new Set<string>(), new Set<string>()];
  for (const receipt of listed)
    for (const entry of receipt.entries)
      for (const { file, sha256 } of filesOf(receipt, entry))
        (isVisible(entry) ? shown : hidden).add(file).add(quarantineKey(file, sha256));
  const isTold = (key: string): boolean => shown.has(key) || !hidden.has(key);
  return {
    landing: [...holders.landing].filter(isTold).toSorted(),
    quarantined: [...holders.quarantined].filter(isTold).toSorted(),
  };
}
