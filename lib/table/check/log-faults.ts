// What is wrong with a table's log. Each fault is one sentence.
import { groupBy, toArray } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { ignoring, messageOf, SiltError } from '../../base/errors.ts';
import { readCheckpointHead } from '../../log/checkpoint-head.ts';
import { horizonOf } from '../../log/horizon.ts';
import { completeCheckpoints, lastCheckpointHint, listLog, type LogFile } from '../../log/segment.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { parseAction, summarizeCommit } from '../../protocol/actions.ts';
import { commitName, LAST_CHECKPOINT, LOG_FOLDER, versionPrefix } from '../../protocol/log-files.ts';
import { isPlaceholder } from '../../protocol/properties/properties.ts';
import { isLive } from '../../receipts/receipt.ts';
import { Receipts } from '../../receipts/receipts.ts';
import type { Table } from '../table.ts';

/** Runs one check, and turns a failure that is about the table into a fault. */
export async function faultsOf(check: () => Promise<string[]>, subject = ''): Promise<string[]> {
  try {
    return await check();
  } catch (error) {
    if (error instanceof SiltError && error.kind === 'transient') throw error;
    return [subject + messageOf(error)];
  }
}

/** Whether no kept version needs the log before `version`. A bucket's cleanup may leave gaps there, as may a late request. */
async function isExpired(log: Table['log'], files: LogFile[], version: number): Promise<boolean> {
  const latest = await log.latest().catch(ignoring('damaged_table'));
  const horizon = latest ? horizonOf(latest) : 0;
  return completeCheckpoints(files).some(
    (checkpoint) => checkpoint.version >= version && checkpoint.version <= horizon,
  );
}

/** The gaps among the entries from `from` on, and those that are not whole. `readsAll` parses file actions too. */
export async function entryFaults({ log }: Table, from: number, readsAll = false): Promise<string[]> {
  const files = await listLog(log.store, from);
  const commits = files.filter(({ kind }) => kind === 'commit');
  // A checkpoint is written after its entry, and cleanup keeps that of the oldest kept version.
  const newest = completeCheckpoints(files).at(-1)?.version ?? -1;
  const versions = commits.map(({ version }) => version);
  if (newest > (versions.at(-1) ?? -1)) versions.push(newest + 1);
  const gaps = versions.map((version, index) => ({
    version,
    first: (versions[index - 1] ?? version - 1) + 1,
  }));
  const missing = await inParallel(
    gaps.filter(({ version, first }) => version !== first),
    // A listing may miss an entry that appears while it runs, or be overtaken by cleanup.
    async ({ first, version }) => {
      if (await isExpired(log, files, version)) return [];
      const [before, own] = await inParallel([first - 1, first], (at) =>
        log.store.head(LOG_FOLDER + commitName(at)),
      );
      // The log that a rename brings need not start where the folder's placeholders end.
      const isLost =
        before && !own && !isPlaceholder(await log.readCommit(first - 1).catch(ignoring('damaged_table')));
      return isLost ? [`The log entry ${commitName(first)} is missing.`] : [];
    },
  );
  const broken = await inParallel(commits, ({ key, version }) =>
    faultsOf(
      async () => {
        const entry = await log.store.get(key);
        for (const line of entry && readsAll ? entry.bytes.toString().split('\n') : [])
          if (line.trim() !== '') parseAction(line);
        if (entry) summarizeCommit(entry.bytes);
        return [];
      },
      `The log entry ${commitName(version)} cannot be read: `,
    ),
  );
  return [...missing.flat(), ...broken.flat()];
}

export async function checkpointFaults({ log }: Table, parts: readonly LogFile[]): Promise<string[]> {
  const faults = await inParallel(parts, (part) =>
    faultsOf(
      () => readCheckpointHead(log.store, part).then(() => []),
      `The checkpoint ${part.key} cannot be read: `,
    ),
  );
  return faults.flat();
}

/** Files that readers pass over, since the entries can stand in for them. */
export async function hintFaults({ log: { store } }: Table): Promise<string[]> {
  const hint = await store.get(LOG_FOLDER + LAST_CHECKPOINT);
  const version = await lastCheckpointHint(store);
  const empty = (await toArray(store.list(LOG_FOLDER))).filter(
    ({ key, size }) => size === 0 && /\/\d{20}\.checkpoint\./.test(key),
  );
  const faults = empty.map(({ key }) => `The checkpoint ${key} is empty. Delete it.`);
  if (!hint) return faults;
  const remedy = `Readers do without ${LAST_CHECKPOINT}, so it can be deleted.`;
  const unread = await faultsOf(async () =>
    (JSON.parse(hint.bytes.toString()) as { version: number }).version >= 0 ? [] : ['no version'],
  );
  if (unread.length > 0) return [...faults, `${LAST_CHECKPOINT} cannot be read. ${remedy}`];
  const isThere = completeCheckpoints(await listLog(store, version)).length > 0;
  return isThere
    ? faults
    : [
        ...faults,
        `The checkpoint of version ${version}, which ${LAST_CHECKPOINT} names, is missing. ${remedy}`,
      ];
}

/** The log's end leaves no gap when it is lost, but other files may tell of later versions. */
export async function lostEndFaults({ log, runtime }: Table, seen: Snapshot, sinceMs = 0): Promise<string[]> {
  const later = await toArray(log.store.list(LOG_FOLDER, LOG_FOLDER + versionPrefix(seen.version + 1)));
  const receipts = await inParallel(['files', 'requests'] as const, (kind) =>
    new Receipts(log, runtime, seen.version, kind).list(sinceMs),
  );
  const witnesses = [
    { name: LAST_CHECKPOINT, version: await lastCheckpointHint(log.store) },
    ...later.map(({ key }) => ({
      name: key,
      version: Number(/^_delta_log\/(\d{20})\.(crc$|checkpoint\.)/.exec(key)?.[1] ?? -1),
    })),
    ...receipts
      .flat()
      .flatMap(({ file, entries }) =>
        entries
          .filter(({ status, tableId }) => status === 'committed' && tableId === seen.metadata.id)
          .map(({ version = -1 }) => ({ name: `the receipt of ${file}`, version })),
      ),
  ];
  // Each was written after its version, and read before this look.
  const { version } = (await log.latest()) ?? seen;
  const witness = witnesses.find((one) => one.version > version);
  return witness
    ? [
        `The log entry ${commitName(version + 1)} is missing: ${witness.name} tells of version ${witness.version}.`,
      ]
    : [];
}

/** Once other commits have taken the place of lost ones, only the receipts tell. */
export async function lostLoadFaults({ log, runtime }: Table, latest: Snapshot): Promise<string[]> {
  const loads = (await new Receipts(log, runtime, latest.version, 'files').list()).flatMap(
    ({ file, entries }) =>
      entries
        .filter((entry) => isLive(entry, latest) && entry.rows && !entry.isMerged)
        .map(({ sha256, loadedAs, version = -1 }) => ({ file, sha256: loadedAs?.sha256 ?? sha256, version })),
  );
  const faults = await inParallel(
    groupBy(loads, ({ version }) => String(version)),
    async ([version, own]) => {
      const commit = await log.readCommit(Number(version));
      const named = new Set(commit?.commitInfo?.siltLoads?.map(({ sha256 }) => sha256));
      return (commit ? own : [])
        .filter(({ sha256 }) => !named.has(sha256))
        .map(
          ({ file }) =>
            `The rows of ${file} are lost: its receipt names version ${version}, which does not hold it. Load it again with silt ingest --force.`,
        );
    },
  );
  return faults.flat();
}
