// The landing and quarantined files that hold what PURGE erases. They are the user's to delete, and ours not to load again.
import { SiltError } from '../base/errors.ts';
import type { Session } from '../engine/session.ts';
import { searchable, textFinder } from '../formats/search.ts';
import type { Evidence, Holders } from '../receipts/evidence.ts';
import type { Entry, ReadReceipt } from '../receipts/receipt.ts';
import { Receipts } from '../receipts/receipts.ts';
import type { LakeStorage } from '../storage/lake-storage.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import type { Table } from '../table/table.ts';
import { type Content, unpackedStarts } from './content.ts';
import { hasLineage } from './lineage.ts';
import { quarantineKey, reasonKey } from './quarantine.ts';

const ERASED = 'The reason was erased by PURGE.';
const REFUSAL =
  'This file holds rows that PURGE erased from its table. Send it without them, or load it as it is with silt ingest --force.';

/** The refusal of a file that a purge named, or that has grown from one. */
export async function purgedRefusal(
  { purged = [] }: ReadReceipt,
  { parts }: Content,
): Promise<SiltError | undefined> {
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

function filesOf(receipt: ReadReceipt, entry: Entry): { file: string; sha256: string; size: number }[] {
  const { parts, file = receipt.file, sha256, size } = entry;
  return parts?.map((part) => ({ ...part, size: 0 })) ?? [{ file, sha256, size }];
}

/** Only a change of a receipt that nobody else has changed is stored, so it is made again until it is. */
async function amend(
  receipts: Receipts,
  file: string,
  change: (receipt: ReadReceipt) => ReadReceipt,
): Promise<void> {
  while (!(await receipts.save(change(await receipts.settle(await receipts.peek(file))))));
}

export async function findHolders(
  table: Table,
  { landing, quarantine }: Pick<LakeStorage, 'landing' | 'quarantine'>,
  { sourceFiles, clues, quotedFields, isResumed }: Evidence,
  { dryRun, signal }: { dryRun: boolean; signal?: AbortSignal },
): Promise<Holders> {
  const latest = await table.log.latest();
  const receipts = new Receipts(table.log, table.runtime, latest?.version, 'files');
  const all = [...clues.values()];
  const find = textFinder(new Set(all.flat()));

  /** Where a table's rows name their files, a bare number is too weak a sign to add one. */
  const holds = (session: Session, store: ObjectStore, key: string, isTraced: boolean): Promise<boolean> =>
    session.step(async () => {
      const telling = isTraced ? all.filter((clue) => clue.some((text) => Number.isNaN(Number(text)))) : all;
      const object = telling.length > 0 ? await store.head(key) : undefined;
      if (!object) return false;
      const content = await searchable(session, await session.localPath(store, object));
      const found = content && (await find(content));
      return found ? telling.some((clue) => clue.every((text) => found.has(text))) : !isTraced;
    });

  const holders = { landing: new Set(sourceFiles), quarantined: new Set<string>() };
  await table.engine.withSession(signal, async (session) => {
    for (const receipt of await receipts.list()) {
      const { entries } = receipt;
      const isTraced =
        !!latest && hasLineage(latest.schema) && entries.every(({ status }) => status === 'committed');
      const files = entries.flatMap((entry) => filesOf(receipt, entry));
      for (const { file, sha256 } of isResumed ? files : [])
        if (receipt.purged?.some((named) => named.sha256 === sha256)) holders.landing.add(file);
      for (const file of new Set(files.map((each) => each.file)))
        if (!holders.landing.has(file) && (await holds(session, landing, file, isTraced)))
          holders.landing.add(file);
      const named = files.filter(({ file }) => holders.landing.has(file));
      const reasons: string[] = [];
      for (const copy of entries.flatMap((entry) =>
        entry.error === undefined ? [] : filesOf(receipt, entry),
      )) {
        const key = quarantineKey(copy.file, copy.sha256);
        if (!(await holds(session, quarantine, key, false))) continue;
        holders.quarantined.add(key);
        named.push(copy);
        reasons.push(reasonKey(copy.file, copy.sha256));
      }
      const said = entries.flatMap(({ error = '', notes = [] }) => [error, ...notes]).join('\n');
      const quoted = await find([Buffer.from(said)]);
      const isTelling =
        named.length > 0 ||
        quotedFields.some((text) => said.includes(text)) ||
        all.some((clue) => clue.some((text) => quoted.has(text) && Number.isNaN(Number(text))));
      if (dryRun || !isTelling) continue;
      for (const key of reasons) await quarantine.put(key, Buffer.from(`${REFUSAL}\n`));
      for (const entry of entries.filter(({ error }) => quotedFields.some((text) => error?.includes(text))))
        for (const key of filesOf(receipt, entry).map(({ file, sha256 }) => reasonKey(file, sha256)))
          if (!reasons.includes(key)) await quarantine.put(key, Buffer.from(`${ERASED}\n`));
      const unpacked = entries.flatMap((entry) =>
        entry.unpacked && named.some(({ sha256 }) => sha256 === entry.sha256) ? entry.unpacked : [],
      );
      await amend(receipts, receipt.file, (current) => ({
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
          error: entry.error && (named.length > 0 ? REFUSAL : ERASED),
        })),
      }));
    }
  });
  return {
    landing: [...holders.landing].toSorted(),
    quarantined: [...holders.quarantined].toSorted(),
  };
}
