// A table as a stream: what the commits after a position mean to someone who has read all before it.
import { inParallel } from '../../base/concurrency.ts';
import { ignoring } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import { readJson } from '../../log/file-list.ts';
import { listCommits } from '../../log/history.ts';
import { horizonOf } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { fieldId } from '../../protocol/schema/column-mapping.ts';
import { childFields } from '../../protocol/schema/field-paths.ts';
import { commitName, LOG_FOLDER } from '../../protocol/log-files.ts';
import type { DataType, StructType } from '../../protocol/schema/schema.ts';
import { noRows, type Scan, scan, type ScanOptions } from '../scan/scan.ts';
import type { Table } from '../table.ts';
import type { Commit } from '../../log/delta-log.ts';

const MAX_COMMITS = 1000;
/** Operations that only take rows out. An unload is not one: what it takes back was never meant to be there. */
const TRIMS = ['DELETE', 'TRUNCATE', 'PURGE'];

export interface NewCommits {
  /** The last version that it covers. More follow if that is not the newest. */
  to: number;
  /** The commits that only add rows. */
  appends: Commit[];
  /** The commits that change or remove rows, for a reader that follows those. */
  changes: Commit[];
  /** A delete was passed over. */
  hasTrim: boolean;
  /** Its one commit is a transaction that both deletes and inserts, of which only the rows that came count. */
  ignoresRemoved?: boolean;
  hasNewColumns: boolean;
  /** When the first of the commits was made. */
  sinceMs?: number;
}

/** Why the rows that were read are no longer the table's. It goes on from "Since it was read, …". */
export interface Break {
  cause: string;
}

/** Whether `to` has each field of `from` as it was, and perhaps more. */
export function onlyGrew(from: DataType, to: DataType): boolean {
  if (typeof from === 'string' || typeof to === 'string') return from === to;
  return (
    from.type === to.type &&
    childFields(from).every((part) => {
      const kept = childFields(to).find(({ name }) => name === part.name);
      return (
        kept !== undefined &&
        fieldId(kept) === (fieldId(part) ?? fieldId(kept)) &&
        onlyGrew(part.type, kept.type)
      );
    })
  );
}

export function changedBy(name: string, { version, commitInfo }: Commit): string {
  return `rows of ${name} were changed or removed, by ${commitInfo?.operation ?? 'another writer'} in version ${version}`;
}

/** Lists the operations by which one of Siltlake's transactions took rows out. Any other commit has none. */
function removersIn({ commitInfo }: Commit): string[] {
  const listed = commitInfo?.operation === 'TRANSACTION' && commitInfo.operationParameters?.removedBy;
  return typeof listed === 'string' ? (JSON.parse(listed) as string[]) : [];
}

function isTrimming(operation: string | undefined): boolean {
  return TRIMS.includes(operation ?? '');
}

/** The next commits after `position`, up to about `maxBytes` of new files. */
export async function newCommitsOf(
  table: Table,
  latest: Snapshot,
  position: number,
  {
    maxBytes,
    skipsTrims,
    followsChanges,
  }: { maxBytes: number; skipsTrims?: boolean; followsChanges?: boolean },
): Promise<NewCommits | Break> {
  const { name, log } = table;
  const newCommits: NewCommits = {
    to: position,
    appends: [],
    changes: [],
    hasTrim: false,
    hasNewColumns: false,
  };
  if (position > latest.version) return { cause: `${name} has gone back to version ${latest.version}` };
  const cleaned = { cause: `the history of ${name} after version ${position} was cleaned away` };
  const last = Math.min(latest.version, position + MAX_COMMITS);
  const entries = await listCommits(log, position + 1, last);
  if (entries.length !== last - position) return cleaned;
  let bytes = 0;
  for (const commit of await log.readCommits(entries)) {
    const { version, metaData, addsData, removesData, commitInfo } = commit;
    const operation = commitInfo?.operation ?? 'another writer';
    if (bytes > 0 && bytes + commit.addedBytes > maxBytes) break;
    const isTrim = removesData && skipsTrims === true && isTrimming(operation);
    const isChange = removesData && !isTrim;
    const changed = changedBy(name, commit);
    // What a restore adds may be rows whose delete was passed over.
    if ((isChange && !followsChanges) || (addsData && skipsTrims && operation === 'RESTORE'))
      return { cause: changed };
    const removers = isChange && skipsTrims ? removersIn(commit) : [];
    const isPartlyTrim = removers.some(isTrimming);
    // Its rows are netted by themselves, or else its deletes would cancel another commit's inserts.
    if (isPartlyTrim && newCommits.to > position) break;
    if (isPartlyTrim && !removers.every(isTrimming))
      return { cause: `${changed}, whose deleted rows cannot be told from those that it changed` };
    if (isChange && version <= horizonOf(latest))
      return { cause: `${changed}, and the version before it is gone` };
    // A purge repeats the metadata as it is, and leaves no version to compare it with.
    if (metaData && !isTrimming(operation)) {
      const before = await log.at(version - 1, latest).catch(ignoring('version_not_found'));
      if (!before) return cleaned;
      const schema = JSON.parse(metaData.schemaString) as StructType;
      if (!onlyGrew(before.schema, schema))
        return { cause: `the columns of ${name} changed in version ${version}` };
      if (isChange && before.metadata.partitionColumns.join() !== metaData.partitionColumns.join())
        return { cause: `the partitions of ${name} changed in version ${version}` };
      newCommits.hasNewColumns ||= !onlyGrew(schema, before.schema);
    }
    if (isChange || (addsData && !isTrim)) {
      if (version < horizonOf(latest)) return cleaned;
      (isChange ? newCommits.changes : newCommits.appends).push(commit);
      bytes += commit.addedBytes;
    }
    newCommits.hasTrim ||= isTrim;
    newCommits.sinceMs ??= commit.timestampMs;
    newCommits.to = version;
    if (isPartlyTrim) return { ...newCommits, hasTrim: true, ignoresRemoved: true };
  }
  return newCommits;
}

/** Whether rows were trimmed after `position`, or the log can no longer tell. */
export async function mayHoldTrims({ log }: Table, latest: Snapshot, position: number): Promise<boolean> {
  const commits = await log.readCommits(await listCommits(log, position + 1, latest.version));
  return (
    commits.length !== latest.version - position ||
    commits.some((commit) => [commit.commitInfo?.operation, ...removersIn(commit)].some(isTrimming))
  );
}

/** A FROM item like `liveFiles`, for the files that some commits added. Undefined where there are no commits. */
export async function appendedFiles(
  session: Session,
  { store }: Snapshot,
  appends: readonly Commit[],
): Promise<string | undefined> {
  if (appends.length === 0) return undefined;
  session.reach(store);
  const paths = await inParallel(appends, ({ version, etag, size }) =>
    session.localPath(store, { key: LOG_FOLDER + commitName(version), etag, size }),
  );
  return `(SELECT "add".* FROM ${await readJson(session, paths)} WHERE "add".dataChange)`;
}

/** The rows that some commits added, with the columns of `snapshot`. */
export async function appendedRows(
  session: Session,
  snapshot: Snapshot,
  appends: readonly Commit[],
  wanted: ScanOptions,
): Promise<Scan> {
  const files = await appendedFiles(session, snapshot, appends);
  return files ? scan(session, snapshot, files, wanted) : noRows(snapshot);
}
