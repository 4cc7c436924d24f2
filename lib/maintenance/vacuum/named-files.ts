// The files that a table's log names, and which of them it still needs.
import { batchesOf } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { hasCode } from '../../base/errors.ts';
import { literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { FILE_ACTION_TYPES, liveFiles, readJson } from '../../log/file-list.ts';
import { horizonOf } from '../../log/horizon.ts';
import { listLog, type LogFile } from '../../log/segment.ts';
import { damaged, type Snapshot } from '../../log/snapshot.ts';
import { type DeletionVector, vectorKey } from '../../protocol/deletion-vectors.ts';
import { heldTags } from '../../table/versions/kept-versions.ts';
import type { Table } from '../../table/table.ts';

const ENTRIES_AT_ONCE = 2000;

/** A table of the entries' file actions: `version`, `kind`, and the fields of an add action. */
export async function loggedFiles(
  session: Session,
  { name, store }: Snapshot,
  entries: readonly LogFile[],
  fields = 'path, deletionVector',
): Promise<string> {
  const table = session.newName('logged');
  await session.run(`CREATE TEMP TABLE ${table} AS SELECT 0::BIGINT AS version, '' AS kind, ${fields}
    FROM (SELECT unnest(NULL::${await session.namedType(FILE_ACTION_TYPES.add)})) WHERE false`);
  for (const batch of batchesOf(entries, ENTRIES_AT_ONCE)) {
    await session.step(async () => {
      const paths = await inParallel(batch, (entry) => session.localPath(store, entry));
      const actions = await readJson(session, paths, { add: 'add', remove: 'add', cdc: 'add' });
      await session
        .run(`INSERT INTO ${table} SELECT version, kind, ${fields} FROM (
        SELECT ${literal(batch.map(({ version }) => version))}[file_index::BIGINT + 1] AS version, unnest(coalesce("add", "remove", cdc)),
          CASE WHEN "add" IS NOT NULL THEN 'add' WHEN cdc IS NULL THEN 'remove' ELSE 'cdc' END AS kind
        FROM ${actions}) WHERE path IS NOT NULL`)
        .catch((error: unknown) => {
          throw hasCode(error, 'query_failed')
            ? damaged(name, `its log cannot be read. ${error.message}`, error)
            : error;
        });
    });
  }
  return table;
}

export async function entriesFrom({ store, version }: Snapshot, from: number): Promise<LogFile[]> {
  return (await listLog(store, from)).filter((file) => file.kind === 'commit' && file.version <= version);
}

/** A query for the log paths of `files` and of their deletion vectors. */
export async function withVectors(session: Session, files: string): Promise<string> {
  const table = session.newName('named');
  const vectors = await session.rows<Pick<DeletionVector, 'storageType' | 'pathOrInlineDv'>>(`
    CREATE TEMP TABLE ${table} AS SELECT DISTINCT path, deletionVector.storageType, deletionVector.pathOrInlineDv FROM (${files});
    SELECT DISTINCT storageType, pathOrInlineDv FROM ${table} WHERE storageType IN ('u', 'p')`);
  const paths = vectors.map(({ storageType, pathOrInlineDv }) =>
    storageType === 'u' ? vectorKey(pathOrInlineDv).replaceAll('%', '%25') : pathOrInlineDv,
  );
  return `SELECT path FROM ${table} UNION ALL SELECT unnest(${literal(paths)}::VARCHAR[])`;
}

export interface RetainedVersions {
  /** It defaults to the committed horizon. */
  horizon?: number;
  /** Further versions to keep. */
  pinned?: Snapshot[];
  /** A FROM item of removed files that are kept even where their entries are gone. */
  recentlyRemoved?: string;
  /** `loggedFiles` from the horizon or earlier, if at hand. */
  logged?: string;
}

/** A query for the log paths that some readable version, or its change feed, needs. */
export async function neededFiles(
  session: Session,
  { log }: Table,
  latest: Snapshot,
  { horizon = horizonOf(latest), pinned = [], recentlyRemoved, ...given }: RetainedVersions = {},
): Promise<string> {
  const logged = given.logged ?? (await loggedFiles(session, latest, await entriesFrom(latest, horizon)));
  const tags = new Set(heldTags(latest, horizon).map(({ version }) => version));
  const versions = [latest, ...pinned, ...(await inParallel(tags, (version) => log.at(version, latest)))];
  const sources = [
    // The feed can start at the horizon only where that commit removed nothing.
    `${logged} WHERE version > ${horizon} OR (version = ${horizon} AND NOT EXISTS (FROM ${logged} WHERE version = ${horizon} AND kind = 'remove'))`,
    ...(recentlyRemoved ? [recentlyRemoved] : []),
  ];
  for (const snapshot of versions) sources.push(await liveFiles(session, snapshot));
  return withVectors(
    session,
    sources.map((from) => `SELECT path, deletionVector FROM ${from}`).join(' UNION ALL '),
  );
}
