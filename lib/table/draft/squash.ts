// Folds a draft's entries into the one change that takes the real table from the draft's base to its end.
import { present } from '../../base/collections.ts';
import type { Session } from '../../engine/session.ts';
import type { DeltaLog } from '../../log/delta-log.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Action, Add, Cdc, CommitInfo } from '../../protocol/actions.ts';
import { vectorKey } from '../../protocol/deletion-vectors.ts';
import type { Definition } from '../../protocol/features.ts';
import { CREATED_AT, firstVersion, isEnabled } from '../../protocol/properties/properties.ts';
import { withUndoneUpTo } from '../../receipts/ended-loads.ts';
import type { Change } from '../commit/change.ts';
import { logicalFileId } from '../rows/partial-edit.ts';
import { domainActions, withConfiguration } from '../schema/definition.ts';
import { dropping } from '../schema/drop.ts';
import { live, type Table } from '../table.ts';
import { discardFiles } from '../write/uploads.ts';
import { readEntries } from './draft-log.ts';
import { netChangeFiles } from './net-changes.ts';

/** This is what one statement did. */
export interface DraftEntry {
  key: string;
  info: CommitInfo;
  adds: Add[];
  removes: Add[];
  changeFiles: Cdc[];
}

export async function draftEntries(real: DeltaLog, keys: readonly string[]): Promise<DraftEntry[]> {
  return (await readEntries(real, keys)).map(({ key, bytes }) => {
    const lines = bytes.toString().trim().split('\n');
    const actions = lines.map((line) => JSON.parse(line) as Action);
    return {
      key,
      info: actions[0]?.commitInfo ?? {},
      adds: actions.flatMap(({ add }) => add ?? []),
      removes: actions.flatMap(({ remove }) => (remove ? { ...remove, modificationTime: 0 } : [])),
      changeFiles: actions.flatMap(({ cdc }) => cdc ?? []),
    };
  });
}

function vectorPaths(adds: readonly Add[]): string[] {
  return adds.flatMap(({ deletionVector: vector }) => (vector ? vectorKey(vector.pathOrInlineDv) : []));
}

/** Deletes the entries and the files that they brought, but for those that the `committed` change names. */
export function discardDraft(table: Table, entries: DraftEntry[], committed?: Change): Promise<void> {
  const { adds = [], changeFiles = [] } = committed ?? {};
  const kept = new Set([...[...adds, ...changeFiles].map(({ path }) => path), ...vectorPaths(adds)]);
  const stored = entries.flatMap((entry) => {
    // A file that is removed and added at once was there before, and only got a new deletion vector.
    const earlier = new Set(entry.removes.map(({ path }) => path));
    const files = [...entry.adds.filter(({ path }) => !earlier.has(path)), ...entry.changeFiles];
    return [...files.map(({ path }) => path), ...vectorPaths(entry.adds), entry.key];
  });
  return discardFiles(
    table,
    [...new Set(stored)].filter((path) => !kept.has(path)).map((path) => ({ path })),
  );
}

function netFiles(entries: DraftEntry[], baseVersion: number): Pick<Change, 'adds' | 'removes'> {
  const [adds, removes] = [new Map<string, Add>(), [] as Add[]];
  for (const entry of entries) {
    for (const file of entry.removes) if (!adds.delete(logicalFileId(file))) removes.push(file);
    for (const file of entry.adds) adds.set(logicalFileId(file), file);
  }
  // Row ids name their commit's version, so a new file gets its own when it is really committed.
  const added = [...adds.values()].map((add) =>
    (add.defaultRowCommitVersion ?? -1) > baseVersion
      ? { ...add, baseRowId: undefined, defaultRowCommitVersion: undefined }
      : add,
  );
  return { adds: added.length > 0 ? added : undefined, removes };
}

/** Some properties hold version numbers, and all the draft's versions become the one after its base. */
function renumbered(last: Definition, baseVersion: number): Definition {
  const definition = withUndoneUpTo(last, baseVersion);
  if (firstVersion(definition.metadata) <= baseVersion + 1) return definition;
  const { configuration } = definition.metadata;
  // The first version of all has no such property.
  const { [CREATED_AT]: _, ...others } = configuration;
  const own = baseVersion < 0 ? others : { ...others, [CREATED_AT]: String(baseVersion + 1) };
  return withConfiguration(definition, own);
}

/** Says what the history is to show. `own` is the table's name, whose draft versions mean nothing to others. */
function described(entries: DraftEntry[], own: string, baseVersion: number): Omit<Change, 'definition'> {
  const infos = entries.map(({ info }) => info);
  const removers = entries.flatMap(({ info, removes }) => (removes.length > 0 ? (info.operation ?? '') : []));
  const operations = infos.map(({ operation }) => operation ?? '');
  const metrics: Record<string, number> = {};
  for (const [name, value] of infos.flatMap((info) => Object.entries(info.operationMetrics ?? {})))
    metrics[name] = (metrics[name] ?? 0) + Number(value);
  const sources = infos
    .flatMap(({ siltSources = [] }) => siltSources)
    .filter((source) => !source.startsWith(`${own}@`) || Number(source.split(/[@.]/).at(-1)) <= baseVersion);
  return {
    // A streaming table that keeps deleted rows knows a delete by this name, or by `removedBy`.
    operation:
      infos.length === 1 || operations.every((one) => one === 'DELETE')
        ? present(operations[0])
        : 'TRANSACTION',
    parameters:
      infos.length === 1
        ? (infos[0]?.operationParameters as Record<string, string>)
        : { operations: JSON.stringify(operations), removedBy: JSON.stringify([...new Set(removers)]) },
    metrics,
    sources: [...new Set(sources)],
  };
}

/** `draft` is the table with its draft log. `isRead` says that more than the entries' own statements read it. */
export async function squash(
  session: Session,
  draft: Table,
  base: Snapshot | undefined,
  entries: DraftEntry[],
  isRead: boolean,
): Promise<Change> {
  const [last, baseVersion] = [present(draft.log.held), base?.version ?? -1];
  if (!live(last))
    return base && live(base) ? dropping(base) : { operation: 'DROP TABLE', definition: last, isEmpty: true };
  const dependent = entries.map(({ info }) => info).filter(({ isBlindAppend }) => !isBlindAppend);
  const needsChangeFiles =
    entries.length > 1 &&
    entries.some(({ changeFiles }) => changeFiles.length > 0) &&
    isEnabled(last.metadata.configuration, 'delta.enableChangeDataFeed') &&
    last.metadata.id === base?.metadata.id;
  const written = needsChangeFiles ? await netChangeFiles(session, draft, baseVersion + 1, last) : [];
  const txns = [...last.txns.values()].filter((txn) => base?.txns.get(txn.appId)?.version !== txn.version);
  const change: Change = {
    ...described(entries, draft.name, baseVersion),
    ...netFiles(entries, baseVersion),
    definition: renumbered(last, baseVersion),
    changeFiles: entries.length === 1 ? entries[0]?.changeFiles : written,
    actions: [...txns.map((txn) => ({ txn })), ...domainActions(base, [...last.domains.values()])],
    readsFiles: isRead || dependent.length > 0,
    isSerializable: dependent.some(({ isolationLevel }) => isolationLevel === 'Serializable'),
    discard: () => discardFiles(draft, written),
    // Blind appends lose only a version whose number their row ids held.
    catchUp: async () => (change.readsFiles ? undefined : change),
  };
  return change;
}
