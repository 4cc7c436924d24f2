// The tables of the lake that read another table's files.
import { present } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { SiltError, ignoring } from '../../base/errors.ts';
import { literal } from '../../base/quote.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { Session } from '../../engine/session.ts';
import { liveFiles } from '../../log/file-list.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { firstVersion, isDropped } from '../../protocol/properties/properties.ts';
import { rootOf } from '../../storage/folder-or-bucket.ts';
import { fenceOffClone } from '../../table/commit/fence.ts';
import { dependentHints, type DependentHint } from '../../table/versions/dependents.ts';
import { fileUrl, isAbsolute } from '../../table/scan/file-urls.ts';
import type { LiveTable, Table } from '../../table/table.ts';
import { despiteCleanup } from './despite-cleanup.ts';
import { entriesFrom, neededFiles } from './named-files.ts';

/** A hint is left before its clone is committed. After this long, its writer is taken for dead. */
const PENDING_MS = 86_400_000;

function isOverdue(resolver: Resolver, hint: DependentHint): boolean {
  return resolver.services.runtime.now() - hint.modifiedMs >= PENDING_MS;
}

async function dependent(resolver: Resolver, { table: name }: DependentHint): Promise<LiveTable | undefined> {
  const table = await resolver.resolve(name, 'maintain');
  const latest = await table.log.latest();
  return latest && { table, latest };
}

/** The clone's table, if the version that it was to have is still free. */
async function unfenced(
  resolver: Resolver,
  { table: name, after }: DependentHint,
): Promise<Table | undefined> {
  const table = await resolver.resolve(name, 'maintain');
  const isOwn = !table.view && table.location === undefined;
  return isOwn && ((await table.log.latest())?.version ?? -1) === after ? table : undefined;
}

/** A commit of its table that changed the metadata since the hint is the clone's own, or has made it start over. */
async function isPending(resolver: Resolver, hint: DependentHint): Promise<boolean> {
  if (isOverdue(resolver, hint)) return (await unfenced(resolver, hint)) !== undefined;
  const clone = await dependent(resolver, hint);
  if (!clone) return true;
  // The commit that has created a table there since may be gone from the log.
  if (firstVersion(clone.latest.metadata) > (hint.after ?? Infinity)) return false;
  const isSameTable = clone.latest.metadata.id === hint.tableId;
  for (const entry of await entriesFrom(clone.latest, 0)) {
    // The files' times will do only where the lake has not been copied.
    if (hint.after === undefined ? entry.modifiedMs < hint.modifiedMs : entry.version <= hint.after) continue;
    const { metaData, commitInfo } = (await clone.table.log.readCommit(entry.version, entry.etag)) ?? {};
    if (
      (metaData && (hint.after !== undefined || metaData.id === hint.tableId)) ||
      (isSameTable && ['CLONE', 'PURGE'].includes(commitInfo?.operation ?? ''))
    )
      return false;
  }
  return true;
}

/** The clones that are being made, or died in the last day. */
export async function pendingAmong(resolver: Resolver, hints: DependentHint[]): Promise<DependentHint[]> {
  const verdicts = await inParallel(hints, (hint) => isPending(resolver, hint));
  return hints.filter((_, index) => verdicts[index]);
}

/**
 * A writer that is taken for dead may only have paused, and must not commit its clone once the source has let go of
 * the version. The commit that keeps it out also gives a dead deep clone's folder a log, so that it is vacuumed.
 */
export async function cancelOverdueClones(resolver: Resolver, table: Table): Promise<void> {
  for (const hint of await dependentHints(table)) {
    const clone = isOverdue(resolver, hint) && (await unfenced(resolver, hint));
    if (clone) await fenceOffClone(clone, present(hint.after));
  }
}

/** The deep clones that were kept out, and whose copies no vacuum has taken yet. */
export async function strandedAmong(resolver: Resolver, hints: DependentHint[]): Promise<DependentHint[]> {
  const verdicts = await inParallel(hints, async (hint) => {
    const clone = hint.kind === 'deep clone' ? await dependent(resolver, hint) : undefined;
    if (!clone || !isDropped(clone.latest.metadata) || clone.latest.schema.fields.length > 0) return false;
    for await (const { key } of clone.table.log.store.list('')) if (/(^|\/)part-/.test(key)) return true;
    return false;
  });
  return hints.filter((_, index) => verdicts[index]);
}

/** The versions that shallow clones are being made of. Ask after `latest` is read. */
export async function pendingVersions(
  resolver: Resolver,
  table: Table,
  latest: Snapshot,
): Promise<Snapshot[]> {
  const pending = await pendingAmong(resolver, await dependentHints(table, ['clone']));
  // A clone of a version that is gone was refused.
  const versions = await inParallel(pending, ({ version }) =>
    table.log.at(version, latest).catch(ignoring('version_not_found')),
  );
  return versions.filter((version) => version !== undefined);
}

/** The tables that left a hint, whether or not they still are what it names. */
async function hintedClones(
  resolver: Resolver,
  table: Table,
): Promise<(LiveTable & { hint: DependentHint })[]> {
  const clones = await inParallel(await dependentHints(table), async (hint) => {
    const clone = await dependent(resolver, hint);
    return clone && clone.table.name !== table.name ? [{ ...clone, hint }] : [];
  });
  return clones.flat();
}

/** Its shallow clones, and theirs, which name its files too but leave their hints with their own source. */
export async function shallowClones(resolver: Resolver, table: Table): Promise<LiveTable[]> {
  const found = new Map<string, LiveTable>();
  const sources = [table];
  for (const source of sources) {
    for (const clone of await hintedClones(resolver, source)) {
      const { name } = clone.table;
      if (clone.hint.kind !== 'clone' || name === table.name || found.has(name)) continue;
      found.set(name, clone);
      sources.push(clone.table);
    }
  }
  return [...found.values()];
}

/** Finds clones by their absolute paths, since another engine leaves no hint. An unreadable table is skipped. */
async function borrowers(session: Session, tables: Table[]): Promise<LiveTable[]> {
  const found: LiveTable[] = [];
  for (const table of tables) {
    try {
      const latest = await table.log.latest();
      if (!latest) continue;
      const borrows = await session.step(async () =>
        session.hasRows(`FROM ${await liveFiles(session, latest)} WHERE ${isAbsolute('path')}`),
      );
      if (borrows) found.push({ table, latest });
    } catch (error) {
      if (!(error instanceof SiltError) || ['cancelled', 'query_too_large'].includes(error.code)) throw error;
      if (error.kind === 'transient' && !table.location) throw error;
    }
  }
  return found;
}

/** The tables that left a hint, and any others that have files outside their own folder. */
async function clonesOf(session: Session, resolver: Resolver, table: Table): Promise<LiveTable[]> {
  const hinted = await shallowClones(resolver, table);
  const known = new Set([table.name, ...hinted.map((clone) => clone.table.name)]);
  const others = (await resolver.all()).filter(({ name }) => !known.has(name));
  return [...hinted, ...(await borrowers(session, others))];
}

/** The clones of a table, shallow and deep, that are there or could be brought back. */
export function copiesOf(
  resolver: Resolver,
  table: Table,
  signal: AbortSignal | undefined,
): Promise<LiveTable[]> {
  return table.engine.withSession(signal, async (session) => {
    const root = literal(rootOf(table.log.store));
    const hinted = (await hintedClones(resolver, table)).filter(
      ({ hint, latest }) => hint.tableId === latest.metadata.id,
    );
    const copies = new Map<string, LiveTable>(hinted.map((clone) => [clone.table.name, clone]));
    for (const clone of await borrowedFiles(session, resolver, table)) {
      const ours = await session.rows(
        `FROM (${clone.paths}) WHERE starts_with(${await fileUrl(session, clone.latest, `(${clone.paths})`)}, ${root}) LIMIT 1`,
      );
      if (ours.length > 0) copies.set(clone.table.name, clone);
    }
    return [...copies.values()];
  });
}

/** For each table that may read this one's files, a query for the absolute paths that it needs. */
export async function borrowedFiles(
  session: Session,
  resolver: Resolver,
  table: Table,
): Promise<(LiveTable & { paths: string })[]> {
  const borrowed: (LiveTable & { paths: string })[] = [];
  for (const { table: clone, latest: seen } of await clonesOf(session, resolver, table))
    await despiteCleanup(clone, async () => {
      const latest = (await clone.log.latest({ withNewestCheckpoint: true })) ?? seen;
      const pinned = await pendingVersions(resolver, clone, latest);
      const needed = await neededFiles(session, clone, latest, { pinned });
      borrowed.push({ table: clone, latest, paths: `FROM (${needed}) WHERE ${isAbsolute('path')}` });
    });
  return borrowed;
}
