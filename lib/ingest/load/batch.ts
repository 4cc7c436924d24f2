// Stages a batch of deliveries, and commits those that have no fault.
import { present, sum } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { hasCode, type SiltError } from '../../base/errors.ts';
import type { ResumePoint } from '../../formats/source.ts';
import type { Load } from '../../protocol/actions.ts';
import { withSuperseded } from '../../receipts/ended-loads.ts';
import { type ReceiptEntry, isLive } from '../../receipts/receipt.ts';
import { amended } from '../../table/commit/change.ts';
import { live } from '../../table/table.ts';
import { badRowsName, withBadRows } from '../quarantine/bad-rows.ts';
import { type OpenReceipt, identityOf, uploaderOf } from './open-receipt.ts';
import { cutBack } from '../growth/cut-back.ts';
import { rowsRead, seamOf, splitResumePoint, withEarlierRows, withRowsThatStay } from '../growth/growth.ts';
import {
  dataFields,
  hasLineage,
  lastOriginOf,
  type RowOrigin,
  originOf,
  tracedBy,
} from '../place/lineage.ts';
import { keepsLackingColumns } from '../schema/match-columns.ts';
import { orderAction, type Ordered } from '../order/ordering.ts';
import { changeOf, type Placement } from '../place/placement.ts';
import { isOnlyFile, type Reshape, reshapeOf, shapingVersions } from '../growth/reshape.ts';
import { isOrderedAcrossPaths, type IngestSettings } from '../settings.ts';
import { discardFiles } from '../../table/write/uploads.ts';
import { editForLoad } from '../split/large-edit.ts';
import { largeUpsert } from '../split/large-upsert.ts';
import { stageDeliveries } from './stage-files.ts';
import { asFault } from '../convert/stage.ts';
import type { LoadAttempt, StagedDeliveries } from './load-attempt.ts';
import { assertFilled } from '../landing/unfinished.ts';
import { compareUploads } from '../order/upload-order.ts';
import { type Keyed, keptColumns, mixesColumns, repeatsIn } from '../place/upsert.ts';

function loadOf(opened: OpenReceipt, { written, parts }: StagedDeliveries, table: string): Load {
  const identity = identityOf(opened);
  const outcomes = present(parts.get(opened)).map(({ input, badRows: { length } }) => {
    const { rows = 0, notes: found = [] } = (input && written.loaded.get(input)) ?? {};
    const notes = [...found, ...(opened.notes ?? [])];
    const quarantined = `${length} of its rows did not load. They are in ${badRowsName(table)}, each with its line and reason.`;
    return length > 0 ? { rows, badRows: length, notes: [...notes, quarantined] } : { rows, notes };
  });
  const unpacked = identity.parts ? undefined : parts.get(opened)?.[0]?.input?.unpacked;
  return {
    ...identity,
    unpacked: unpacked && { sha256: unpacked.sha256, size: unpacked.size },
    ...(identity.parts
      ? { parts: identity.parts.map((part, index) => ({ ...part, ...outcomes[index] })) }
      : outcomes[0]),
    tableId: written.definition.metadata.id,
    rows: sum(outcomes.map(({ rows }) => rows)),
    replaces: opened.replaces.length > 0 ? opened.replaces.map(({ version = 0 }) => version) : undefined,
  };
}

/** The rows that a delivery replaces. For a folder, those are the rows of every file under it, however they were loaded. */
function originsOf(
  { file, content, receipt, replaces, isGrown, resumeAt }: OpenReceipt,
  { mode }: IngestSettings,
): RowOrigin[] {
  const spellings = [...new Set([file, ...replaces.map((entry) => entry.file ?? file)])];
  if (content.belongs) return spellings.map((marker) => ({ file: marker, isFolder: true }));
  if (resumeAt) return replaces.slice(0, -1).map(originOf);
  if (replaces.every(({ rows }) => rows === 0)) return [];
  // After a move, a path does not tell its rows.
  const isMoved = receipt.entries.some(({ movedTo, loadedAs, formerly }) => movedTo ?? loadedAs ?? formerly);
  return mode === 'replace' && !isGrown && !isMoved
    ? spellings.map((spelling) => ({ file: spelling }))
    : replaces.map(originOf);
}

/** For an upsert, the columns that every file of a delivery leaves as they are. */
function lacksOf(
  opened: OpenReceipt,
  { written, parts }: StagedDeliveries,
  settings: IngestSettings,
): string[] | undefined {
  const [first = [], ...others] = present(parts.get(opened)).flatMap(({ input }) =>
    input ? [keepsLackingColumns(settings, input) ? (written.loaded.get(input)?.omitted ?? []) : []] : [],
  );
  const lacks = first.filter((name) => others.every((omitted) => omitted.includes(name)));
  return lacks.length > 0 ? lacks : undefined;
}

function keyedOf(
  settings: IngestSettings,
  { written, parts }: StagedDeliveries,
  later: Ordered['later'],
): Keyed | undefined {
  const { key, sequenceBy } = settings;
  if (key.length === 0) return undefined;
  const batch = [...parts.keys()];
  const lacks = [...written.loaded].map(([input, { omitted }]) => ({
    file: input.file,
    omitted: keepsLackingColumns(settings, input) ? omitted : [],
  }));
  const kept = keptColumns(lacks);
  return {
    // Without lineage, nothing tells which of a folder's files a row is from.
    ...(kept.keptBy && !hasLineage(written.definition.schema)
      ? { kept: kept.keptBy.flatMap((group) => group.kept) }
      : kept),
    key,
    sequenceBy,
    uploads: batch.map(({ content }) => content.parts.map(({ file }) => file)),
    later: later
      .map((entry) => ({
        // Each part of a grown file has its own place in the order, until the whole is sent again.
        origin: entry.resent ? originOf(entry) : lastOriginOf(entry),
        lacks: entry.lacks,
        after: batch.findLastIndex((opened) => compareUploads(opened, entry) < 0) + 1,
      }))
      .filter(({ after }) => after > 0),
  };
}

/** Commits what was staged, with its bad rows before and its receipts after. */
async function commitStaged(
  attempt: LoadAttempt,
  staged: StagedDeliveries,
  placement: Placement,
  ingestedMs: number,
): Promise<void> {
  const { session, table, base, target, outcomes, badRows } = attempt;
  const { settings } = target;
  const sound = [...staged.parts.keys()];
  const { schema, metadata } = target.definition;
  const isFirst =
    sound.length === 1 &&
    dataFields(schema.fields).every(({ name }) => metadata.partitionColumns.includes(name));
  const loads = await inParallel(sound, async (opened) => {
    const earlier = opened.isGrown ? (opened.replaces.at(-1) ?? opened.continues) : undefined;
    const load: Load = {
      ...loadOf(opened, staged, table.name),
      ingestedMs,
      isUntraced: !hasLineage(schema) || undefined,
      tracedBy: tracedBy(target.definition),
      definesColumns: isFirst || isOnlyFile(base, earlier) || undefined,
      lacks: lacksOf(opened, staged, settings),
      shapedAt: earlier && (await shapingVersions(table, earlier)),
    };
    return withEarlierRows(load, opened, base);
  });
  const { stored } = staged;
  const { definition } = staged.written;
  const isSnapshot = settings.mode === 'snapshot';
  const written = {
    ...staged.written,
    definition: isSnapshot ? withSuperseded(definition, base?.version ?? -1) : definition,
  };
  const { keyed } = placement;
  const contents = [ingestedMs, loads.map(({ file, sha256 }) => [file, sha256])];
  const planned =
    stored && keyed
      ? await largeUpsert(attempt, written, stored.adds, { ...placement, keyed })
      : await changeOf(session, table, base, written, placement, (editing, options) =>
          editForLoad(attempt, editing, options, placement, contents),
        );
  const order = isOrderedAcrossPaths(settings) ? [orderAction(base)] : [];
  const change = amended(planned, ({ actions = [], adds = [], metrics }) => ({
    ...(stored &&
      !keyed && {
        adds: [...adds, ...stored.adds],
        metrics: {
          ...metrics,
          numFiles: stored.adds.length,
          numOutputRows: sum([...staged.written.loaded.values()].map(({ rows }) => rows)),
        },
      }),
    loads,
    isEmpty: false,
    actions: [...actions, ...order],
  }));
  const uploaders = new Set(sound.flatMap((opened) => uploaderOf(opened) ?? []));
  const done = await attempt.commit(change, ingestedMs, [...uploaders].join(', ') || undefined);
  if (!done) return;
  // An upsert has written these rows anew.
  if (stored && keyed) await discardFiles(table, stored.adds);
  await inParallel(sound.entries(), ([index, opened]) =>
    outcomes.close(opened, present(loads[index]), done.version),
  );
  // What this misses, the path's next load clears.
  const ended = sound.flatMap(({ receipt: { entries }, replaces }, index) => {
    const stays = (entry: ReceiptEntry): boolean => !replaces.includes(entry) && isLive(entry, base);
    return withBadRows(
      entries.filter((entry) => !stays(entry)),
      [...entries.filter(stays), present(loads[index])],
    );
  });
  await badRows?.clear(isSnapshot ? undefined : ended, ingestedMs).catch(() => undefined);
  await badRows?.clearAbandoned(sound, ingestedMs).catch(() => undefined);
}

/** `batch` is oldest first. With `reshape` it is one file. False if no commit was tried, for faults of the files' own. */
async function stageAndCommit(
  first: LoadAttempt,
  batch: OpenReceipt[],
  later: Ordered['later'],
  reshape?: Reshape,
): Promise<boolean> {
  const { session, table, base, outcomes, badRows } = first;
  const attempt = reshape ? { ...first, target: { ...first.target, definition: reshape.definition } } : first;
  const { settings } = attempt.target;
  const replacesAll = settings.mode === 'snapshot';
  // With its path, this tells a load's rows from any other's.
  const ingestedAtMs = batch
    .flatMap(({ receipt }) => receipt.entries)
    .reduce(
      (ms, entry) => Math.max(ms, (entry.ingestedMs ?? 0) + 1),
      first.job?.startedMs ?? first.headStart?.atMs ?? table.runtime.now(),
    );
  let reshaping: Promise<boolean> | undefined;
  const takesOver = async (opened: OpenReceipt): Promise<boolean> => {
    const found = reshape ? undefined : await reshapeOf(first, opened);
    if (found) reshaping = stageAndCommit(first, [opened], later, found);
    return !!found;
  };
  const kept = replacesAll || reshape?.isReloaded ? undefined : live(base);
  const toRead = reshape?.isReloaded ? batch.map((opened) => ({ ...opened, resumeAt: undefined })) : batch;
  const staged = await stageDeliveries(attempt, toRead, { kept, ingestedAtMs }, takesOver);
  if (!staged) return reshaping ?? false;
  if (reshape?.rewrite) staged.written.rewrite = { ...staged.written.rewrite, ...reshape.rewrite };

  const sound = [...staged.parts.keys()];
  const { definition, files } = staged.written;
  const keyed = keyedOf(settings, staged, later);
  if (keyed && sound.length > 1 && (await mixesColumns(session, table, staged.written, keyed)))
    return stageAndCommit(first, sound.slice(0, sound.length >> 1), later);
  const { ties, isUnique } =
    keyed && !staged.stored
      ? await repeatsIn(session, table, definition, files, keyed)
      : { ties: new Map<number, SiltError>() };
  for (const [index, tie] of ties)
    await outcomes.reject(present(sound[index]), withRowsThatStay(tie, present(sound[index])));
  if (ties.size > 0) return false;
  if ((await inParallel(sound, (opened) => outcomes.withdrawIfChanged(opened))).includes(true)) return true;
  const refusal = await badRows?.put([...staged.parts.values()].flat(), ingestedAtMs).catch(asFault);
  if (refusal) {
    const affected = [...staged.parts].filter(([, parts]) => parts.some((part) => part.badRows.length > 0));
    if (affected.length === 0) throw refusal;
    for (const [opened] of affected) await outcomes.reject(opened, refusal);
    return false;
  }
  const replaces = hasLineage(definition.schema)
    ? sound.flatMap((opened) => originsOf(opened, settings))
    : [];
  const committing = commitStaged(
    attempt,
    staged,
    { replacesAll, replaces, keyed: keyed && { ...keyed, isUnique }, readsTable: reshape?.isReloaded },
    staged.stored?.ingestedMs ?? ingestedAtMs,
  );
  // A mirror's rules are checked only in the merge, which does not say whose row broke one. So are a split file's ties.
  const fault = await ((settings.mirror ?? (keyed && staged.stored))
    ? committing.catch(asFault)
    : committing);
  if (!fault) return true;
  if (sound.length > 1) return stageAndCommit(first, sound.slice(0, sound.length >> 1), []);
  await outcomes.reject(present(sound[0]), withRowsThatStay(fault, present(sound[0])));
  return false;
}

/** A grown file's first new row, unless it is to be read whole. `cutBack`: a commit was tried, to take out a cut row first. */
async function resume(
  attempt: LoadAttempt,
  opened: OpenReceipt,
): Promise<ResumePoint | 'cutBack' | undefined> {
  const { continues, replaces, delivery, content } = opened;
  if (delivery.split) return splitResumePoint(attempt, opened);
  // NUL bytes after a row would look as if it went on.
  await assertFilled(delivery, present(content.parts[0]), attempt.target.settings.encoding);
  if (!continues || rowsRead(continues) === 0) return undefined;
  const earlier = replaces.at(-1);
  if (earlier && rowsRead(earlier) > 0) {
    const { resumeAt, wholeSize } = await seamOf(attempt, opened, earlier);
    if (wholeSize !== undefined) {
      await cutBack(attempt, opened, earlier, { resumeAt, wholeSize });
      return 'cutBack';
    }
    if (earlier === continues) return resumeAt;
  }
  return (await seamOf(attempt, opened, continues)).resumeAt;
}

/** `batch` is oldest first. False if no commit was tried, for faults of the files' own. */
export async function commitBatch(
  attempt: LoadAttempt,
  batch: OpenReceipt[],
  later: Ordered['later'] = [],
): Promise<boolean> {
  for (const opened of batch.filter(({ isGrown }) => isGrown)) {
    const outcome = await resume(attempt, opened).catch((error: unknown) =>
      hasCode(error, 'append_only') ? error : asFault(error),
    );
    if (outcome === 'cutBack') return true;
    if (outcome instanceof Error) {
      await attempt.outcomes.reject(opened, outcome);
      return false;
    }
    opened.resumeAt = outcome;
    // New rows that fit the columns are taken as a sign that those are right, unless a cut value had a say in them.
    if (opened.resumeAt && !opened.continues?.isCutBack) continue;
    const reshape = await reshapeOf(attempt, opened);
    if (reshape) return stageAndCommit(attempt, [opened], later, reshape);
  }
  return stageAndCommit(attempt, batch, later);
}
