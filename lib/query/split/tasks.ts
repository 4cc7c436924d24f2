// What all the jobs that run a query share: the plan, a task's rows, and the merging of what the tasks have saved.
import { rm, stat } from 'node:fs/promises';
import { present, sum } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { hasCode, SiltError } from '../../base/errors.ts';
import { formatBytes } from '../../base/limits.ts';
import { isUnreadableFile } from '../../engine/failures.ts';
import type { Session } from '../../engine/session.ts';
import { byPosition, type Column, type Relation } from '../../engine/types.ts';
import type { Job, Planned, Planning } from '../../jobs/job.ts';
import { packTasks } from '../../jobs/run.ts';
import { liveFiles } from '../../log/file-list.ts';
import { horizonOf } from '../../log/horizon.ts';
import { isReadInPlace } from '../../storage/folder-or-bucket.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import { addsOf } from '../../table/commit/file-actions.ts';
import { type AttachedReads, attachReads, restoreReads } from '../../table/scan/attached-reads.ts';
import type { KnownFile } from '../../table/scan/chosen-files.ts';
import { hasChanged, readTables, type ReadTables } from '../../table/scan/read-tables.ts';
import { scan } from '../../table/scan/scan.ts';
import { filesMatching } from '../../table/scan/skipping.ts';
import { mustExist, type Table } from '../../table/table.ts';
import type { QueryRows } from '../../table/write/insert.ts';
import { namedAndTyped, savedRows, saveRows } from '../../table/write/saved-rows.ts';
import { referToAthena } from '../../catalog/athena.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { LargeQuery } from './large-table.ts';
import { PARTS } from './parts.ts';

/** The role of the large table. A job's other roles are `table`, and a number for each thing that the query read. */
export const LARGE = 'large';

export type SplitTables = { table: Table } & Record<string, Table>;

export interface SplitPlan extends AttachedReads, Omit<LargeQuery, 'source' | 'reads' | 'resolved'> {
  version: number;
  /** Those of the query's result. */
  columns: Column[];
  /** By role, what each table was when it was read. */
  marks: Record<string, string>;
}

export type SplitJob<Plan = SplitPlan> = Job<SplitTables, Plan>;

/** Rows that a task has saved among the job's parts. */
export interface Part {
  key: string;
  rows: number;
  bytes: number;
}

export function isOutdated({
  tables,
  plan,
}: Pick<SplitJob, 'tables'> & { plan: Pick<SplitPlan, 'marks'> }): Promise<boolean> {
  return hasChanged({ tables, marks: plan.marks });
}

/** `resolver` says whose rights must last until the end. */
export async function planSplit(
  session: Session,
  { source, reads, resolved, ...large }: LargeQuery,
  { columns }: Relation,
  resolver: Resolver | undefined,
  planning: Planning,
): Promise<Planned<SplitPlan, KnownFile[]> & Omit<ReadTables, 'marks'>> {
  const { table, latest } = source;
  const matching = filesMatching(latest, await liveFiles(session, latest), large.wanted.filter);
  const files = await addsOf(session, `FROM (${matching}) WHERE isWanted ORDER BY modificationTime, path`);
  const { taskBytes, cacheBytes } = table.limits;
  // Two tasks and the small tables may share one disk.
  const room = isReadInPlace(latest.store) ? taskBytes : Math.min(taskBytes, cacheBytes / 4);
  const placed = files.map((file, index) => ({ ...file, position: index + 1 }));
  // Where a few rows may be enough, the first tasks have one file, two files, four…
  const firstCount = large.enoughRows === undefined ? 0 : 15;
  const runs = [0, 1, 3, 7].map((start) => placed.slice(start, Math.min(firstCount, 2 * start + 1)));
  const tasks = [...runs, placed.slice(firstCount)].flatMap((run) =>
    packTasks(run, ({ size }) => size * large.share, room),
  );

  const isPinned = resolved.some((one) => one.table.name === table.name);
  const { marks, ...read } = await readTables([...resolved, ...(isPinned ? [] : [source])], resolver);
  const attached = await attachReads(session, reads, planning);
  const plan = { ...large, ...attached, version: latest.version, columns, marks };
  return { ...read, plan, tasks, tables: { ...read.tables, [LARGE]: table }, bytes: large.bytes };
}

/** Runs a task's or a finish's `work` with the query's small tables. Undefined means that the plan is out of date. */
export async function withPlan<T>(
  job: SplitJob,
  work: (session: Session) => Promise<T>,
): Promise<T | undefined> {
  const { tables, plan, options } = job;
  if (await isOutdated(job)) return undefined;
  const running = tables.table.engine.withLockedSession(options.signal, async (session) => {
    await restoreReads(session, job);
    return work(session);
  });
  return running.catch(async (error: unknown) => {
    // A purge or a vacuum may have taken the files away.
    if (hasCode(error, 'cancelled', 'commit_unknown')) throw error;
    const latest = await present(tables[LARGE]).log.latest();
    const isUnread = hasCode(error, 'damaged_table', 'version_not_found') || isUnreadableFile(error);
    if ((await isOutdated(job)) || (isUnread && latest && horizonOf(latest) > plan.version)) return undefined;
    throw error;
  });
}

/** The rows of the query's part, over some files of the large table. */
export async function partRows(
  session: Session,
  { tables, plan }: SplitJob,
  files: KnownFile[],
): Promise<QueryRows> {
  const { name, wanted, withPositions, part } = plan;
  const table = present(tables[LARGE]);
  const snapshot = await table.log.at(plan.version, mustExist(table, await table.log.latest()));
  session.reach(snapshot.store);
  const rows = await scan(session, snapshot, files, {
    ...wanted,
    hasPositions: withPositions !== undefined,
  }).catch((error: unknown) => referToAthena(error, [table], 'a data file that is too large for one task'));
  await session.run(
    `CREATE OR REPLACE VIEW ${name.join('.')} AS SELECT ${withPositions ?? '*'} FROM (${rows.sql})`,
  );
  return { ...part, inputBytes: rows.inputBytes };
}

export async function savePart(
  session: Session,
  job: SplitJob,
  rows: Relation,
  store = job.parts,
): Promise<Part> {
  const [path, key] = [session.newPath(), job.tables.table.runtime.uuid()];
  await saveRows(session, rows, path);
  const part = {
    key,
    rows: await session.countRows(savedRows(rows.columns, path)),
    bytes: (await stat(path)).size,
  };
  await store.createFrom(key, path);
  // A purge deletes only the files that it sees.
  if (await isOutdated(job)) await store.delete([key]);
  return part;
}

/** Where DuckDB can read a saved part until the session ends, unless it is gone. */
export async function fetchPart(
  session: Session,
  store: ObjectStore,
  { key }: Pick<Part, 'key'>,
): Promise<string | undefined> {
  if (isReadInPlace(store)) return (await store.head(key)) && store.url(key);
  const path = session.newPath();
  return (await store.download(key, path)) ? path : undefined;
}

/** A query for the rows of all the parts, which `reduce` cuts down whenever they would not fit on the disk. */
export async function gathered(
  session: Session,
  store: ObjectStore,
  parts: readonly Part[],
  { columns, reduce }: { columns: Column[]; reduce?: string },
): Promise<QueryRows> {
  const room = isReadInPlace(store) ? Number.POSITIVE_INFINITY : session.limits.cacheBytes;
  const numbered = columns.map(({ type }, index) => ({ name: `c${index}`, type }));
  const assertFits = (bytes: number): void => {
    if (bytes <= room) return;
    throw new SiltError(
      'query_too_large',
      `Its tasks gave over ${formatBytes(room)} of rows, which one process must put together. Ask for fewer rows or groups, or store plain rows with CREATE TABLE AS. With --engine athena, a query has no such limit.`,
    );
  };
  if (!reduce) assertFits(sum(parts.map((part) => part.bytes)));
  let [paths, bytes] = [[] as string[], 0];
  for (const batch of packTasks(parts, (part) => part.bytes, reduce ? room / 2 : room)) {
    if (paths.length > 0 && reduce) {
      const path = session.newPath();
      await session.run(`CREATE OR REPLACE VIEW ${PARTS} AS ${savedRows(numbered, paths)}`);
      await saveRows(session, { sql: reduce, columns }, path);
      await inParallel(paths, (done) => rm(done));
      [paths, bytes] = [[path], (await stat(path)).size];
    }
    assertFits((bytes += sum(batch.map((part) => part.bytes))));
    for (const path of await inParallel(batch, (part) => fetchPart(session, store, part))) {
      if (path === undefined) throw new SiltError('storage_failed', "A task's rows are missing.");
      paths.push(path);
    }
  }
  return { sql: savedRows(numbered, paths), columns, inputBytes: bytes * 3 };
}

/** The query's result. */
export async function mergedRows(
  session: Session,
  { plan, parts: store }: SplitJob,
  parts: Part[],
): Promise<QueryRows> {
  const { part, reduce, setUp = '', merge = `FROM ${PARTS}`, columns } = plan;
  const { sql, inputBytes } = await gathered(session, store, parts, { columns: part.columns, reduce });
  await session.run(`CREATE OR REPLACE VIEW ${PARTS} AS ${sql}; ${setUp}`);
  return {
    sql: `SELECT ${namedAndTyped(columns)} FROM ${byPosition({ sql: merge, columns })}`,
    columns,
    inputBytes,
  };
}

export function hasEnough(
  { enoughRows = Number.POSITIVE_INFINITY }: SplitPlan,
  parts: readonly (Pick<Part, 'rows'> | null)[],
): boolean {
  return (
    parts.length > 0 && (parts.includes(null) || sum(parts.map((part) => part?.rows ?? 0)) >= enoughRows)
  );
}
