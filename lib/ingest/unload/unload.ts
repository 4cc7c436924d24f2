// Takes a file's rows back out of its table, or dismisses its rejection.
import { posix, sep } from 'node:path';
import { present } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { shown, SiltError } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Load, LoadPart } from '../../protocol/actions.ts';
import { isLive, orderOf, type ReadReceipt, type ReceiptEntry, receiptPath } from '../../receipts/receipt.ts';
import { fileReceipts, Receipts } from '../../receipts/receipts.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import { amended, type Change } from '../../table/commit/change.ts';
import { editRows } from '../../table/rows/editor.ts';
import { rowCountsOf } from '../../table/rows/metrics.ts';
import { mustExist, type Table } from '../../table/table.ts';
import { type CommitChange, transact, type WriteOptions, type Written } from '../../table/commit/transact.ts';
import { BadRowsTable, withBadRows } from '../quarantine/bad-rows.ts';
import { folderOf } from '../landing/landing-path.ts';
import { cameUntraced, hasLineage, lacksTrace, needsLineage, originOf, rowsFrom } from '../place/lineage.ts';
import { releaseRejected } from '../quarantine/quarantine.ts';
import { type FileReceipt, receiptsOf } from '../load/receipt-view.ts';
import { IndexedReceipts } from '../receipt-index/indexed-receipts.ts';
import { pathTerm } from '../receipt-index/path-filter.ts';
import { settingsOf } from '../settings.ts';
import type { RowEdit } from '../../table/rows/edit.ts';
import type { EntryFilter } from '../../catalog/rights/namesakes.ts';

export interface UnloadOptions extends WriteOptions {
  /** Of several loads under one name, only the one that went in at this version. */
  version?: number;
  /** Only dismisses the rejection of the bytes with this SHA-256, or with `unread` one that has none. It takes no rows out. */
  rejected?: string;
}

export interface Unloaded extends Omit<Written, 'counts'> {
  /** The path's receipts as they now are. */
  receipts: FileReceipt[];
}

/** A moved file's rows still name its old path. That stands for the file, until another is loaded there. */
async function followMoves(receipts: Receipts, start: string, isVisible: EntryFilter): Promise<string> {
  const seen = new Set<string>();
  let file = start;
  while (!seen.has(file)) {
    seen.add(file);
    const entries = (await receipts.read(file)).entries.filter(isVisible);
    if (entries.some(({ status }) => status !== 'superseded')) break;
    file = entries.findLast(({ movedTo }) => movedTo)?.movedTo ?? file;
  }
  return file;
}

/** `wanted` starts with a slash, unless it is empty. It is a path's end, or has a whole path after `/landing/`. */
async function entriesNamed(
  table: Table,
  wanted: string,
  isMatch: (entry: ReceiptEntry) => boolean,
): Promise<ReceiptEntry[]> {
  const index = await IndexedReceipts.open(table);
  // A damaged receipt may be the one that is meant.
  for (const { fault } of await index.needingAttention()) if (fault) throw fault;
  const ends = wanted
    .split('/')
    .flatMap((folder, at, all) => (at === 0 || folder === 'landing' ? all.slice(at + 1).join('/') : []));
  return index.find(wanted ? ends.map(pathTerm) : undefined, isMatch);
}

/** The path of the one receipt that `name` stands for: in full, by its end, or as a marker's folder. */
async function resolve(table: Table, name: string, isVisible: EntryFilter): Promise<string> {
  const receipts = fileReceipts(table, (await table.log.latest())?.version);
  for (const file of [name, `${table.name}/${name}`]) {
    const known = (await receipts.peek(file)).entries
      .filter(isVisible)
      .findLast(({ awaitsMarker }) => !awaitsMarker);
    if (known) return followMoves(receipts, known.file ?? file, isVisible);
  }
  const wanted = posix.join('/', name.replaceAll(sep, '/')).replace(/\/$/, '');
  const isNamed = (file: string): boolean =>
    `/${file}`.endsWith(wanted) || wanted.endsWith(`/landing/${file}`);
  const isMeant = ({ file = '', parts }: ReceiptEntry): boolean =>
    isNamed(file) || (!!parts && isNamed(folderOf(file).slice(0, -1)));
  const hasPart = ({ parts = [] }: ReceiptEntry): boolean => parts.some((part) => isNamed(part.file));
  const entries = (await entriesNamed(table, wanted, (one) => isMeant(one) || hasPart(one))).filter(
    isVisible,
  );
  const found = entries.filter(isMeant).map(({ file = '' }) => file);
  const paths = await inParallel(new Set(found), (path) => followMoves(receipts, path, isVisible));
  const [file, ...others] = new Map(paths.map((path) => [receiptPath(table.name, path), path])).values();
  if (file !== undefined && others.length === 0) return file;
  if (file !== undefined)
    throw new SiltError(
      'invalid_argument',
      `${shown(name)} could be ${file} or ${others[0]}. Give its whole path.`,
    );
  const folder = entries.find(hasPart)?.file;
  if (folder === undefined)
    throw new SiltError(
      'not_found',
      `${table.name} has no receipt for ${shown(name)}. silt loads lists its files.`,
    );
  throw new SiltError(
    'invalid_argument',
    `${shown(name)} came with its folder, and leaves with it. Unload ${folderOf(folder)}`,
  );
}

/** Deletes the rows that these loads brought. */
export function unloadEdit(base: Snapshot, loads: readonly ReceiptEntry[]): RowEdit {
  const { condition, filter, columns } = rowsFrom(base.schema, loads.map(originOf), 'target');
  return {
    operation: 'UNLOAD',
    parameters: { predicate: JSON.stringify([condition]) },
    definition: base,
    alias: 'target',
    clauses: [{ condition }],
    filter,
    findColumns: columns,
  };
}

function removal(session: Session, table: Table, base: Snapshot, loads: ReceiptEntry[]): Promise<Change> {
  if (settingsOf(base.metadata.configuration).mirror)
    throw new SiltError(
      'unsupported',
      `${table.name} is a mirror, whose rows belong to no one file. RESTORE it to a version before that load.`,
    );
  if (!hasLineage(base.schema)) throw needsLineage("The file's rows would have to be found", 'unsupported');
  if (loads.some((load) => lacksTrace(load, base)))
    throw cameUntraced("The file's rows would have to be found", '', 'unsupported');
  return editRows({ session, table, base, edit: unloadEdit(base, loads) });
}

interface Step {
  table: Table;
  base: Snapshot | undefined;
  receipts: Receipts;
  receipt: ReadReceipt;
}

function rejectionOf({ receipt }: Step, hash: string, isVisible: EntryFilter): ReceiptEntry {
  const entry = receipt.entries
    .filter(isVisible)
    .filter(({ status }) => status === 'rejected')
    .find((one) => [one, ...(one.parts ?? [])].some(({ sha256 }) => (sha256 || 'unread') === hash));
  if (entry) return entry;
  throw new SiltError(
    'not_found',
    `${receipt.file} has no rejection of those bytes: they may since have been loaded or dismissed. silt loads lists its receipts.`,
  );
}

async function dismiss(
  { base, receipts, receipt }: Step,
  waiting: ReceiptEntry[],
  quarantine: ObjectStore,
): Promise<Written | undefined> {
  const notes = ['It was dismissed. Any rows from earlier bytes under its name are still in.'];
  const entries = receipt.entries.map((entry): ReceiptEntry =>
    waiting.includes(entry) ? { ...entry, status: 'removed', notes, awaitsMarker: undefined } : entry,
  );
  if (!(await receipts.save({ ...receipt, entries }))) return undefined;
  await inParallel(
    waiting.flatMap((entry): Partial<LoadPart>[] => entry.parts ?? [entry]),
    ({ file = receipt.file, sha256 = '' }) => releaseRejected(quarantine, file, sha256),
  );
  return { version: base?.version ?? -1, rows: 0 };
}

async function takeOut(
  step: Step,
  loads: ReceiptEntry[],
  commit: CommitChange,
  { signal, remove }: { signal?: AbortSignal; remove: typeof removal },
): Promise<Written | undefined> {
  const { table, receipts, receipt } = step;
  const base = mustExist(table, step.base);
  const load: Load = {
    file: receipt.file,
    sha256: '',
    size: 0,
    rows: 0,
    tableId: base.metadata.id,
    isUnload: true,
    replaces: loads.map(({ version }) => present(version)),
  };
  return table.engine.withSession(signal, async (session) => {
    const change = await remove(session, table, base, loads);
    const opened = await receipts.save({
      ...receipt,
      isOpen: true,
      loading: { ...receipt.loading, unload: 0 },
    });
    if (!opened) await change.discard?.();
    const written =
      opened &&
      (await commit(
        session,
        amended(change, () => ({ loads: [load], isEmpty: false })),
      ));
    if (opened && written) await receipts.close(opened, load, written.version);
    return written;
  });
}

/** Where the newest bytes under the name were never loaded, they are what is meant, and the older rows stay. */
export async function unload(
  table: Table,
  name: string,
  quarantine: ObjectStore,
  { isVisible = (): boolean => true, ...options }: UnloadOptions & { isVisible?: EntryFilter },
  remove = removal,
): Promise<Unloaded> {
  const file = await resolve(table, name, isVisible);
  const read = async (base: Snapshot | undefined): Promise<Step> => {
    const receipts = fileReceipts(table, base?.version);
    return { table, base, receipts, receipt: await receipts.read(file) };
  };
  const written = await transact(table, options, async (base, commit) => {
    const step = await read(base);
    const entries = step.receipt.entries.filter(isVisible);
    if (options.rejected !== undefined)
      return dismiss(step, [rejectionOf(step, options.rejected, isVisible)], quarantine);
    const named = entries.filter(({ version }) => version === (options.version ?? version));
    if (named.length === 0)
      throw new SiltError(
        'not_found',
        `${file} was not loaded in version ${options.version}. silt loads lists its loads.`,
      );
    const loads = named.filter((entry) => isLive(entry, base));
    const waiting = named.filter(({ status }) => status === 'rejected' || status === 'pending');
    const isMeant = (entry: ReceiptEntry): boolean =>
      loads.length === 0 ||
      (entry.status === 'rejected' && loads.every((load) => (load.uploadedUs ?? 0) < orderOf(entry)));
    if (waiting.some(isMeant)) return dismiss(step, waiting, quarantine);
    return loads.length > 0
      ? takeOut(step, loads, commit, { signal: options.signal, remove })
      : { version: base?.version ?? -1, rows: 0 };
  });
  const { base, receipt } = await read(await table.log.latest());
  const kept = receipt.entries.filter((entry) => isLive(entry, base));
  const ended = receipt.entries.filter(({ sha256 }) => !kept.some((entry) => entry.sha256 === sha256));
  await table.engine.withSession(options.signal, (session) =>
    new BadRowsTable(session, table).clear(withBadRows(ended, kept)),
  );
  return {
    version: written.version,
    rows: rowCountsOf(written).deleted,
    receipts: receipt.entries.filter(isVisible).flatMap((entry) => receiptsOf(table.name, entry, base)),
  };
}
