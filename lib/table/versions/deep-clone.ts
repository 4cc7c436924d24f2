// A clone with files of its own. They are copied byte for byte, so statistics and deletion vectors stay true.
import { sum } from '../../base/collections.ts';
import { ignoring } from '../../base/errors.ts';
import { MIB } from '../../base/limits.ts';
import type { Session } from '../../engine/session.ts';
import type { JobKind, OrHandedOver } from '../../jobs/job.ts';
import { packTasks, runJob } from '../../jobs/run.ts';
import { liveFiles } from '../../log/file-list.ts';
import { purgedAt } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { vectorKey, vectorName } from '../../protocol/deletion-vectors.ts';
import type { Definition } from '../../protocol/features.ts';
import { partitionFolder, toLogPath } from '../../protocol/paths.ts';
import { rootOf } from '../../storage/folder-or-bucket.ts';
import {
  cloneChange,
  cloneDefinition,
  type CloneSpec,
  leaveHint,
  type Moved,
  movesOf,
  sourceVersion,
  unlessGone,
} from './clone.ts';
import { keptAsItIs } from '../schema/create.ts';
import { fileUrl, liesUnder, locate, reachOf } from '../scan/file-urls.ts';
import { assertWhole, fileGone, vectorFiles } from '../check/stored-files.ts';
import { type AsOf, assertNoView, live, mustExist, type Table } from '../table.ts';
import { dataFileId } from '../write/uploads.ts';
import { isKept } from './kept-versions.ts';
import { transact, type WriteOptions, type Written, transactOrWithdraw } from '../commit/transact.ts';

type Tables = { table: Table; source: Table };

interface Plan {
  version: number;
  spec: CloneSpec;
  /** The last purge of the table. A later one deletes the copies, as it does all that is in no commit. */
  purged: number;
}

interface SourceFile {
  name: string;
  url: string;
  size: number;
  /** Absent for a file of deletion vectors. */
  partitionValues?: Record<string, string | null>;
}

interface Copy extends Moved {
  key: string;
  isVector: boolean;
}

/** A task holds no more than one file at a time on the scratch disk. */
async function copyFile(
  table: Table,
  source: Snapshot,
  { name, url, partitionValues }: SourceFile,
): Promise<Copy> {
  const uuid = table.runtime.uuid();
  // The name of a file of deletion vectors has no room for a plan's id, but such a file holds no values.
  const key = partitionValues
    ? `${partitionFolder(Object.entries(partitionValues))}part-00000-${dataFileId(table, uuid)}.parquet`
    : vectorKey(vectorName(uuid));
  await table.engine.scratch.withPath(async (path) => {
    const from = await locate(source, url);
    if (!(await from.store.download(from.key, path))) throw fileGone(source, url);
    await table.log.store.createFrom(key, path);
  });
  return {
    from: name,
    to: partitionValues ? toLogPath(key) : vectorName(uuid),
    key,
    isVector: !partitionValues,
  };
}

function announce(
  { table, source }: Tables,
  base: Snapshot | undefined,
  { metadata }: Definition,
  version: number,
): Promise<void> {
  const after = base?.version ?? -1;
  return leaveHint(source, { kind: 'deep clone', table: table.name, tableId: metadata.id, version, after });
}

/** A stored plan names files where they were, and the lake may since have been moved or restored from a backup. */
async function whereTheyAre(
  { engine }: Table,
  source: Snapshot,
  planned: SourceFile[],
  signal: AbortSignal | undefined,
): Promise<SourceFile[]> {
  const roots = (await reachOf(source)).map(rootOf);
  if (planned.every(({ url }) => roots.some((root) => liesUnder(root, url)))) return planned;
  const files = await engine.withSession(signal, (session) => filesOf(session, source));
  const byName = new Map(files.map((file) => [file.name, file]));
  return planned.map((file) => byName.get(file.name) ?? file);
}

export const DEEP_CLONE: JobKind<Tables, Plan, SourceFile[], Copy[], Written> = {
  name: 'deep clone',
  concurrency: 4,
  async runTask({ tables: { table, source }, plan, options }, planned) {
    const copies: Copy[] = [];
    try {
      const snapshot = await sourceVersion(source, { version: plan.version });
      const files = await whereTheyAre(table, snapshot, planned, options.signal);
      for (const file of files) copies.push(await copyFile(table, snapshot, file));
      return copies;
    } catch (error) {
      await table.log.store.delete(copies.map(({ key }) => key)).catch(() => undefined);
      // The finish finds the version gone too, and commits nothing.
      await unlessGone(source, plan.version)(error);
      return [];
    }
  },
  async finish({ tables: { table, source }, plan: { version, spec, purged }, options }, results) {
    const copies = results.flat();
    const written = await transactOrWithdraw(table, options, async (base, commit) => {
      if ((live(base) && !spec.replaces) || (base && purgedAt(base) !== purged))
        return { withdrawn: 'The table has changed' };
      const kept = (): Promise<Snapshot | undefined> =>
        sourceVersion(source, { version }).catch(ignoring('version_not_found'));
      const snapshot = await kept();
      if (!snapshot) return { withdrawn: 'The version is gone' };
      const definition = cloneDefinition(table, base, snapshot, spec);
      await announce({ table, source }, base, definition, version);
      // A purge that has looked for hints before this one had already ended the version.
      if (!(await kept())) return { withdrawn: 'The version is gone' };
      return table.engine.withSession(options.signal, async (session) => {
        const paths = await movesOf(
          session,
          copies.filter(({ isVector }) => !isVector),
        );
        const vectors = await movesOf(
          session,
          copies.filter(({ isVector }) => isVector),
        );
        const cloning = { source: snapshot, definition, isShallow: false, paths, vectors };
        const change = await cloneChange(session, table, base, cloning).catch(unlessGone(source, version));
        return change && commit(session, change);
      });
    });
    // These copies are discarded. The next plan starts over, or says that the name is taken or the version gone.
    return 'withdrawn' in written ? undefined : written;
  },
  uploads: 'committed',
  discard: ({ tables }, results) => tables.table.log.store.delete(results.flat().map(({ key }) => key)),
};

async function filesOf(session: Session, source: Snapshot): Promise<SourceFile[]> {
  await assertWhole(session, source);
  const files = await liveFiles(session, source);
  const data = await session.rows<SourceFile>(`
    SELECT DISTINCT ON (path) path AS name, ${await fileUrl(session, source, files)} AS url, size::DOUBLE AS size, coalesce(partitionValues, MAP {}) AS partitionValues
    FROM ${files}`);
  return [...data, ...(await vectorFiles(session, source))];
}

export function deepClone(
  tables: Tables,
  asOf: AsOf | undefined,
  spec: CloneSpec,
  options: WriteOptions,
): Promise<OrHandedOver<Written>> {
  const { table, source } = tables;
  return runJob<Tables, Plan, SourceFile[], Copy[], Written>(DEEP_CLONE, tables, options, async () => {
    assertNoView(table);
    const base = await table.log.latest();
    // A repeated request gets its first answer here.
    if (live(base) && !spec.replaces)
      return { outcome: await transact(table, options, async () => keptAsItIs(table, base, spec)) };
    const snapshot = await sourceVersion(source, asOf);
    // The copies hold the source's rows long before the commit, so a purge of the source must know of them.
    await announce(tables, base, cloneDefinition(table, base, snapshot, spec), snapshot.version);
    const files =
      (await table.engine
        .withSession(options.signal, (session) => filesOf(session, snapshot))
        .catch(unlessGone(source, snapshot.version))) ?? [];
    // Each request costs time, whatever it carries.
    const weight = ({ size }: SourceFile): number => Math.max(size, MIB);
    return {
      plan: { version: snapshot.version, spec, purged: base ? purgedAt(base) : 0 },
      tasks: packTasks(files, weight, table.limits.taskBytes),
      bytes: sum(files.map(weight)),
      holdsRowsOf: [source.name, snapshot.metadata.id],
      isOutdated: async () => !isKept(mustExist(source, await source.log.latest()), snapshot.version),
    };
  });
}
