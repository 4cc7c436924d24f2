import { assignsRowIds, freshRowIds, ROW_TRACKING_DOMAIN } from '../protocol/row-tracking.ts';
import { sum } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { hasCode, SiltError } from '../base/errors.ts';
import { VERSION } from '../base/version.ts';
import type { Session } from '../engine/session.ts';
import { commit } from '../log/commit.ts';
import type { Snapshot } from '../log/snapshot.ts';
import type { Action, Add, Load } from '../protocol/actions.ts';
import { assertWritable, type Definition, hasFeature, protocolFor } from '../protocol/features.ts';
import { partitionFolder, toLogPath } from '../protocol/paths.ts';
import { isEnabled } from '../protocol/properties.ts';
import { addLines, removeLines } from './file-actions.ts';
import { live, type Table } from './table.ts';
import type { StagedFile } from './write.ts';

/** What one commit does to a table. */
export interface Change {
  operation: string;
  parameters?: Record<string, string>;
  /** The table as it will be. Its protocol is raised as far as it needs. */
  definition: Definition;
  files?: StagedFile[];
  removesAll?: boolean;
  /** A version whose files are added again. */
  restores?: Snapshot;
  /** It was worked out from the table's rows, or from its exact version. */
  readsFiles?: boolean;
  actions?: Action[];
  loads?: Load[];
}

export interface CommitOptions {
  deadlineMs: number;
  /** Who asked for it; shown in the history. */
  userName?: string;
}

function definitionActions(base: Snapshot | undefined, definition: Definition): Action[] {
  const protocol = protocolFor(definition);
  const differs = (a: unknown, b: unknown): boolean => a !== b && JSON.stringify(a) !== JSON.stringify(b);
  return [
    ...(differs(protocol, base?.protocol) ? [{ protocol }] : []),
    ...(differs(definition.metadata, base?.metadata) ? [{ metaData: definition.metadata }] : []),
  ];
}

/** Stores the change's files and commits it. Undefined means that it lost to a conflict, and left nothing behind. */
export async function commitChange(
  session: Session,
  table: Table,
  base: Snapshot | undefined,
  change: Change,
  { deadlineMs, userName = table.userName }: CommitOptions,
): Promise<number | undefined> {
  const { log, runtime } = table;
  const { definition, files = [], removesAll = false, readsFiles = false } = change;
  if (base) assertWritable(table.name, base);
  if (removesAll && live(base) && isEnabled(definition.metadata.configuration, 'delta.appendOnly')) {
    throw new SiltError(
      'append_only',
      `${table.name} only takes appends. Set 'delta.appendOnly' to 'false' to replace its rows.`,
    );
  }
  session.throwIfStopped();

  // Scans go by this time, so it must not step back with the clock.
  const nowMs = Math.max(runtime.now(), (log.knownTimestampMs(base?.version ?? -1) ?? 0) + 1);
  const rowIds =
    assignsRowIds(definition) && files.length > 0
      ? freshRowIds(
          base?.domains.get(ROW_TRACKING_DOMAIN),
          files.map(({ rows }) => rows),
        )
      : undefined;
  const uploads = files.map(({ localPath, rows: _, ...file }, index) => {
    const name = `part-${String(index).padStart(5, '0')}-${runtime.uuid()}.snappy.parquet`;
    const key = partitionFolder(Object.entries(file.partitionValues)) + name;
    const tracked = rowIds && {
      baseRowId: rowIds.baseRowIds[index],
      defaultRowCommitVersion: (base?.version ?? -1) + 1,
    };
    const add: Add = { path: toLogPath(key), ...file, modificationTime: nowMs, dataChange: true, ...tracked };
    return { localPath, key, add };
  });

  const metrics = {
    numFiles: files.length,
    numOutputRows: sum(files.map(({ rows }) => rows)),
    numOutputBytes: sum(files.map(({ size }) => size)),
  };
  const info = {
    userName,
    operation: change.operation,
    operationParameters: change.parameters ?? {},
    operationMetrics: change.files
      ? Object.fromEntries(Object.entries(metrics).map(([name, value]) => [name, String(value)]))
      : {},
    engineInfo: `Siltlake/${VERSION}`,
    siltLoads: change.loads,
    // No row is copied where rows are tracked, so none loses its id.
    tags: rowIds && { 'delta.rowTracking.preserved': 'true' },
  };
  const actions = [
    ...definitionActions(base, definition),
    ...(change.actions ?? []),
    ...(rowIds ? [{ domainMetadata: rowIds.domainMetadata }] : []),
    ...uploads.map(({ add }) => ({ add })),
  ];
  const removeAll = removesAll ? (snapshot: Snapshot) => removeLines(session, snapshot, nowMs) : undefined;
  const lines = change.restores && (await addLines(session, change.restores));
  const stored = inParallel(uploads, ({ key, localPath }) => log.store.createFrom(key, localPath));
  const storing = Promise.allSettled([stored]);
  const discard = (): Promise<void> =>
    storing.then(() => log.store.delete(uploads.map(({ key }) => key))).catch(() => undefined);
  const hasInCommitTimestamp =
    hasFeature(definition.protocol, 'inCommitTimestamp') &&
    isEnabled(definition.metadata.configuration, 'delta.enableInCommitTimestamps');
  const transaction = {
    hasInCommitTimestamp,
    base,
    info,
    actions,
    lines,
    removeAll,
    readsFiles,
    stored,
    deadlineMs,
  };
  const result = await commit(log, table, transaction).catch(async (error: unknown) => {
    if (!hasCode(error, 'commit_unknown')) await discard();
    throw error;
  });
  if ('conflict' in result) {
    await discard();
    return undefined;
  }
  table.onCommit(table, result.version);
  return result.version;
}
