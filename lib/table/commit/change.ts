// Turns a change into a log entry, stores its files, and commits it.
import { present, sum } from '../../base/collections.ts';
import { hasCode, SiltError } from '../../base/errors.ts';
import { VERSION } from '../../base/version.ts';
import type { Session } from '../../engine/session.ts';
import { commit, type CommitResult, type Transaction } from '../../log/commit.ts';
import { liveFiles } from '../../log/file-list.ts';
import type { Contention } from '../../log/lease.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Action, Add, Cdc, CommitInfo, Load } from '../../protocol/actions.ts';
import { isBlindAppend, isWriteSerializable } from '../../protocol/conflicts.ts';
import { assertWritable, type Definition, hasFeature, protocolFor } from '../../protocol/features.ts';
import { DERIVATION, isDropped, isEnabled } from '../../protocol/properties/properties.ts';
import { assignsRowIds, freshRowIds, ROW_TRACKING_DOMAIN } from '../../protocol/row-tracking.ts';
import { typeName } from '../../protocol/schema/schema.ts';
import { tidyFolder } from '../../storage/folder-or-bucket.ts';
import { enabledPublishers } from '../publish/publishers.ts';
import { announceCreation, endCreation } from './creators.ts';
import { recordsOf, removeLines, removeOf } from './file-actions.ts';
import { live, type Table } from '../table.ts';
import { discardFiles, upload, uploadsOf } from '../write/uploads.ts';
import type { StagedFile } from '../write/write.ts';

const ROW_OPERATIONS = new Set(['DELETE', 'UPDATE', 'MERGE', 'WRITE', 'TRANSACTION']);

/** A change describes what one commit does to a table. */
export interface Change {
  operation: string;
  parameters?: Record<string, string>;
  /** This is the table as it will be. Its protocol is raised as far as it needs. */
  definition: Definition;
  files?: StagedFile[];
  /** These files are stored already, or are live ones with a new deletion vector. */
  adds?: Add[];
  /** These are the add actions of the live files that it takes out. */
  removes?: Add[];
  changeFiles?: Cdc[];
  /** This is false where rows only move between files. */
  dataChange?: boolean;
  /** The rows that it copies take their row ids along. */
  keepsRowIds?: boolean;
  removesAll?: boolean;
  /** These file actions stay as the engine wrote them, since there may be too many to make objects of. */
  lines?: Buffer;
  /** It was worked out from the table's rows, or from its exact version. */
  readsFiles?: boolean;
  /** No append may get past it, whatever the table's isolation level. */
  isSerializable?: boolean;
  actions?: Action[];
  loads?: Load[];
  /** These are the versions of the tables that its rows came from. */
  sources?: string[];
  /** Only a refresh may write the rows of a derived table. */
  isRefresh?: boolean;
  /** These are its `operationMetrics`, where the sizes of its new files do not say enough. */
  metrics?: Record<string, number>;
  /** It turned out to change nothing, and so makes no commit. */
  isEmpty?: boolean;
  /** Makes the same change again from a later version that differs only in its files. Undefined gives up. */
  catchUp?(latest: Snapshot): Promise<Change | undefined>;
  /** Deletes what was stored for it, once that is proven to be in no commit. */
  discard?(): Promise<void>;
}

export interface Committed {
  version: number;
  /** This is the change as it went in, after any catching up. */
  change: Change;
}

export interface CommitOptions {
  /** None of the change's new files is older than this. */
  beganMs: number;
  deadlineMs: number;
  contention: Contention;
  /** The history shows this as who asked for the change. */
  userName?: string;
}

/** The name in one of a change's `sources`, which are written `name@version`. */
export function tableOfSource(source: string): string {
  return source.replace(/@[\d.]+$/, '');
}

/** Replaces some parts of a change, and does so again each time that it catches up. */
export function amended(change: Change, partsOf: (change: Change) => Partial<Change>): Change {
  return {
    ...change,
    ...partsOf(change),
    async catchUp(latest) {
      const next = await change.catchUp?.(latest);
      return next && amended(next, partsOf);
    },
  };
}

function definitionActions(base: Snapshot | undefined, definition: Definition): Action[] {
  const protocol = protocolFor(definition);
  const differs = (a: unknown, b: unknown): boolean => a !== b && JSON.stringify(a) !== JSON.stringify(b);
  return [
    ...(differs(protocol, base?.protocol) ? [{ protocol }] : []),
    ...(differs(definition.metadata, base?.metadata) ? [{ metaData: definition.metadata }] : []),
  ];
}

/**
 * Whether WriteSerializable applies to a change. By Delta's rule it never does to one that alters the metadata. Nor
 * does it where an append's rows must not be left out: to an overwrite, a restore, a purge or a refresh.
 */
function mayPassAppends(
  base: Snapshot,
  { operation, definition, removesAll, isSerializable }: Change,
): boolean {
  if (isSerializable) return false;
  return ROW_OPERATIONS.has(operation) && !removesAll && definitionActions(base, definition).length === 0;
}

function assertAllowed(table: Table, base: Snapshot | undefined, change: Change): void {
  const { definition, removesAll, removes = [], dataChange = true } = change;
  if (base) assertWritable(table.name, base);
  // A restore, which gives its files as lines, takes the table's positions back with its rows.
  const isExempt = change.isRefresh ?? (change.lines !== undefined || isDropped(definition.metadata));
  const writesRows = dataChange && (change.files ?? change.adds ?? removesAll);
  if (
    base &&
    !isExempt &&
    (writesRows ||
      (definition.schema !== base.schema && typeName(definition.schema) !== typeName(base.schema)))
  )
    assertNotDerived(table.name, definition);
  if ((removesAll || (dataChange && removes.length > 0)) && live(base))
    assertMayRemove(table.name, definition);
}

export function assertNotDerived(name: string, { metadata }: Definition): void {
  if (!(DERIVATION in metadata.configuration)) return;
  throw new SiltError(
    'unsupported',
    `${name} is derived from other tables, and takes no writes of its own. Change its sources, or its definition with CREATE OR REPLACE.`,
  );
}

export function assertMayRemove(name: string, { metadata }: Definition): void {
  if (!isEnabled(metadata.configuration, 'delta.appendOnly')) return;
  throw new SiltError(
    'append_only',
    `${name} only takes appends. Set 'delta.appendOnly' to 'false' to change or remove its rows.`,
  );
}

/** Gives the add actions, with fresh row ids for the files that need them. */
function addActions(base: Snapshot | undefined, definition: Definition, adds: Add[]): Action[] {
  const fresh = assignsRowIds(definition) ? adds.filter(({ baseRowId }) => baseRowId === undefined) : [];
  if (fresh.length === 0) return adds.map((add) => ({ add }));
  const { baseRowIds, domainMetadata } = freshRowIds(
    base?.domains.get(ROW_TRACKING_DOMAIN),
    fresh.map((add) => present(recordsOf(add))),
  );
  const defaultRowCommitVersion = (base?.version ?? -1) + 1;
  return [
    { domainMetadata },
    ...adds.filter(({ baseRowId }) => baseRowId !== undefined).map((add) => ({ add })),
    ...fresh.map((add, index) => ({
      add: { ...add, baseRowId: baseRowIds[index], defaultRowCommitVersion },
    })),
  ];
}

function infoOf(change: Change, userName: string | undefined): CommitInfo {
  const { files, removes = [] } = change;
  const metrics =
    change.metrics ??
    (files && {
      numFiles: files.length,
      numOutputRows: sum(files.map(({ rows }) => rows)),
      numOutputBytes: sum(files.map(({ size }) => size)),
    });
  return {
    userName,
    operation: change.operation,
    operationParameters: change.parameters ?? {},
    operationMetrics: Object.fromEntries(
      Object.entries(metrics ?? {}).map(([name, value]) => [name, String(value)]),
    ),
    engineInfo: `Siltlake/${VERSION}`,
    siltLoads: change.loads,
    siltSources: change.sources?.length ? change.sources : undefined,
    // A row that is copied or updated gets a new id.
    tags: assignsRowIds(change.definition)
      ? { 'delta.rowTracking.preserved': String(!!change.keepsRowIds || removes.length === 0) }
      : undefined,
  };
}

/** Tries once, from one version. Unless the change is or may be committed, the files that it stored are deleted. */
async function tryCommit(
  session: Session,
  table: Table,
  base: Snapshot | undefined,
  change: Change,
  { beganMs, deadlineMs, contention, userName = table.userName }: CommitOptions,
): Promise<Exclude<CommitResult, { isLeased: true }>> {
  const { log, runtime } = table;
  const { definition, files = [], readsFiles = false, dataChange = true } = change;
  assertAllowed(table, base, change);
  if (definition.metadata !== base?.metadata)
    for (const publisher of enabledPublishers(definition))
      await publisher.assertSupports(session, table, definition, base, !change.removesAll);
  session.throwIfStopped();

  // Scans go by this time, so it must not step back with the clock.
  const nowMs = Math.max(runtime.now(), (log.knownTimestampMs(base?.version ?? -1) ?? 0) + 1);
  const uploads = await uploadsOf(table, files, nowMs);
  const fresh = uploads.map(({ add }) => add);
  const actions = [
    ...definitionActions(base, definition),
    ...(change.actions ?? []),
    ...(change.removes ?? []).map((add) => ({ remove: removeOf(add, nowMs, dataChange) })),
    ...addActions(
      base,
      definition,
      [...(change.adds ?? []), ...fresh].map((add) => ({ ...add, dataChange })),
    ),
    ...(change.changeFiles ?? []).map((cdc) => ({ cdc })),
  ];
  const stored = upload(table, uploads);
  const storing = Promise.allSettled([stored]);
  let creationId: string | undefined;
  const transaction: Transaction = {
    hasInCommitTimestamp:
      hasFeature(definition.protocol, 'inCommitTimestamp') &&
      isEnabled(definition.metadata.configuration, 'delta.enableInCommitTimestamps'),
    base,
    info: infoOf(change, userName),
    actions,
    lines: change.lines,
    removeAll: change.removesAll
      ? async (snapshot) => removeLines(session, await liveFiles(session, snapshot), nowMs)
      : undefined,
    readsFiles,
    isWriteSerializable: !!base && isWriteSerializable(base.metadata) && mayPassAppends(base, change),
    stored,
    beganMs,
    deadlineMs,
    mustWait: async () => runtime.now() < deadlineMs && contention.mustWait(),
    async beforePublish(version, txnId) {
      if (!live(base) && !isDropped(definition.metadata))
        await announceCreation(table, (creationId ??= runtime.uuid()));
      const { name, location } = table;
      return table.guard?.({ table: name, location, version, txnId, operation: change.operation });
    },
  };
  const discard = async (): Promise<void> => {
    await storing;
    await discardFiles(table, fresh);
    // No vacuum comes to the folder of a table that was never made, and a partition folder's name is a value.
    if (!base && definition.metadata.partitionColumns.length > 0) await tidyFolder(log.store, 0);
  };
  try {
    for (;;) {
      const result = await commit(log, table, transaction);
      if ('conflict' in result) await discard();
      if (!('isLeased' in result)) return result;
      await session.whileIdle(() => contention.wait(log, deadlineMs));
      session.throwIfStopped();
    }
  } catch (error) {
    // An entry that may yet land keeps its files, and its marker.
    if (hasCode(error, 'commit_unknown')) creationId = undefined;
    else await discard();
    throw error;
  } finally {
    if (creationId !== undefined) await endCreation(table, creationId);
  }
}

/** Stores the change's files and commits it. Undefined means that it lost to a conflict, and left nothing behind. */
export async function commitChange(
  session: Session,
  table: Table,
  first: Snapshot | undefined,
  planned: Change,
  options: CommitOptions,
): Promise<Committed | undefined> {
  const { runtime } = table;
  let [base, change, mayBeIn] = [first, planned, false];
  try {
    for (;;) {
      if (change.isEmpty) return { version: base?.version ?? -1, change };
      const result = await tryCommit(session, table, base, change, options);
      if ('version' in result) {
        mayBeIn = true;
        table.onCommit(table, result.version);
        return { version: result.version, change };
      }
      const { contention, deadlineMs } = options;
      if (base && change.readsFiles && !isWriteSerializable(base.metadata) && mayPassAppends(base, change))
        contention.hasLostToAppends ||= result.winners?.some(isBlindAppend) ?? false;
      if (runtime.now() >= deadlineMs) return undefined;
      await session.whileIdle(() => contention.lose(table.log, result.winners ?? [], deadlineMs));
      if (!result.rebase || !change.catchUp) return undefined;
      const latest = await result.rebase();
      const next = latest && (await change.catchUp(latest));
      if (!next) return undefined;
      [base, change] = [latest, next];
    }
  } catch (error) {
    mayBeIn ||= hasCode(error, 'commit_unknown');
    throw error;
  } finally {
    if (!mayBeIn) await change.discard?.();
  }
}

export type WriteMode = 'append' | 'overwrite';

/** Adds `files` to the table's rows, or puts them in their place. */
export function writeChange(definition: Definition, files: StagedFile[], mode: WriteMode): Change {
  return {
    operation: 'WRITE',
    parameters: {
      mode: mode === 'append' ? 'Append' : 'Overwrite',
      partitionBy: JSON.stringify(definition.metadata.partitionColumns),
    },
    definition,
    files,
    removesAll: mode === 'overwrite',
  };
}
