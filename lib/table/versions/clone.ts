// A table that starts as a version of another. A shallow one names the source's files where they lie.
import { writeFile } from 'node:fs/promises';
import { hasErrno, SiltError } from '../../base/errors.ts';
import { fileListLiteral, literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { liveFiles } from '../../log/file-list.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Configuration } from '../../protocol/actions.ts';
import { CLUSTERING_DOMAIN } from '../../protocol/clustering.ts';
import { assertWritable, type Definition, protocolAfter, withFeaturesOf } from '../../protocol/features.ts';
import { isEnabled, MAINTAIN } from '../../protocol/properties/properties.ts';
import { propertyRules } from '../../protocol/properties/property-registry.ts';
import { assignsRowIds } from '../../protocol/row-tracking.ts';
import { canScanTogether, rootOf } from '../../storage/folder-or-bucket.ts';
import { isRefusal } from '../../storage/refusal.ts';
import { withSettings } from '../schema/alter.ts';
import type { Change } from '../commit/change.ts';
import { type IfPresent, keptAsItIs } from '../schema/create.ts';
import { startingOver, succeeding, withoutProperties } from '../schema/definition.ts';
import { addDependent, type Dependent } from './dependents.ts';
import { fileChanges } from '../commit/file-changes.ts';
import { fileUrl } from '../scan/file-urls.ts';
import { holdVersion, isKept } from './kept-versions.ts';
import { assertWhole, vectorFiles } from '../check/stored-files.ts';
import { type AsOf, latestOf, mustExist, snapshotAt, type Table, undropped } from '../table.ts';
import {
  type CommitChange,
  isAboutLostFiles,
  transact,
  type WriteOptions,
  type Written,
} from '../commit/transact.ts';

export interface CloneSpec extends IfPresent {
  /** Set on top of the source's properties. */
  configuration: Configuration;
}

/** Where a clone finds a file of its source. */
export interface Moved {
  /** As the source's log has it: a path, or the `pathOrInlineDv` of a vector. */
  from: string;
  to: string;
}

export async function sourceVersion(source: Table, asOf: AsOf | undefined): Promise<Snapshot> {
  return undropped(await snapshotAt(source, mustExist(source, await latestOf(source)), asOf));
}

/** Makes a `catch` handler that gives undefined if a vacuum or purge has taken the version meanwhile, so that the clone starts over. */
export function unlessGone({ log }: Table, version: number): (error: unknown) => Promise<undefined> {
  return async (error) => {
    const latest = isAboutLostFiles(error) ? await log.latest() : undefined;
    if (!latest || isKept(latest, version)) throw error;
  };
}

export function cloneDefinition(
  table: Table,
  base: Snapshot | undefined,
  source: Snapshot,
  { configuration }: CloneSpec,
): Definition {
  const protocol = withFeaturesOf(protocolAfter(base), source.protocol, ['rowTracking', 'inCommitTimestamp']);
  const copied = withoutProperties(
    { protocol, metadata: { ...source.metadata, name: undefined }, schema: source.schema },
    Object.keys(source.metadata.configuration).filter((key) => propertyRules(key).notCloned),
  );
  const definition = withSettings(succeeding(table, base, copied), configuration, []);
  assertWritable(table.name, definition);
  if (assignsRowIds(definition))
    throw new SiltError(
      'unsupported_feature',
      `The log of ${table.name} tracks rows, which a clone's files do not. Clone under another name.`,
    );
  return definition;
}

/** A FROM item for a list of moves. */
export async function movesOf(session: Session, moves: readonly Moved[]): Promise<string> {
  const path = session.newPath();
  await writeFile(path, moves.map((move) => JSON.stringify(move)).join('\n'));
  return `read_json(${fileListLiteral([path])}, format = 'newline_delimited', columns = {"from": 'VARCHAR', "to": 'VARCHAR'})`;
}

interface Cloning {
  source: Snapshot;
  definition: Definition;
  isShallow: boolean;
  /** FROM items with the columns of `Moved`. A file that is not in them stays where it is. */
  paths: string;
  vectors: string;
}

export async function cloneChange(
  session: Session,
  table: Table,
  base: Snapshot | undefined,
  { source, definition, isShallow, paths, vectors }: Cloning,
): Promise<Change> {
  const vector = `struct_update(deletionVector, storageType := '${isShallow ? 'p' : 'u'}', pathOrInlineDv := vectors."to")`;
  const wanted = `(
    SELECT files.* REPLACE (
      coalesce(paths."to", path) AS path, CASE WHEN vectors."to" IS NULL THEN deletionVector ELSE ${vector} END AS deletionVector,
      NULL::BIGINT AS baseRowId, NULL::BIGINT AS defaultRowCommitVersion)
    FROM ${await liveFiles(session, source)} AS files
    LEFT JOIN ${paths} AS paths ON paths."from" = path
    LEFT JOIN ${vectors} AS vectors ON vectors."from" = deletionVector.pathOrInlineDv)`;
  const { lines, after, removed } = await fileChanges(session, table, base, wanted);
  const clustering = [...source.domains.values()].filter(({ domain }) => domain === CLUSTERING_DOMAIN);
  return {
    operation: 'CLONE',
    parameters: { source: source.name, sourceVersion: String(source.version), isShallow: String(isShallow) },
    definition,
    lines,
    actions: startingOver(base, clustering),
    readsFiles: true,
    metrics: {
      sourceTableSize: after.bytes,
      sourceNumOfFiles: after.count,
      numRemovedFiles: removed.count,
      numCopiedFiles: isShallow ? 0 : after.count,
      removedFilesSize: removed.bytes,
      copiedFilesSize: isShallow ? 0 : after.bytes,
    },
  };
}

/** A source elsewhere may be closed to our writes, and then to our vacuum and purge too. */
export async function leaveHint(source: Table, dependent: Dependent): Promise<void> {
  await addDependent(source, dependent).catch((error: unknown) => {
    if (source.location === undefined || !(isRefusal(error) || hasErrno(error, 'EACCES', 'EPERM', 'EROFS')))
      throw error;
  });
}

/** Orders the clone with a vacuum of its source. The log of a table that is not ours to maintain is left alone. */
async function holdCloned(
  source: Table,
  { version }: Snapshot,
  clone: Table,
  { signal, userName }: WriteOptions,
): Promise<void> {
  await transact(source, { signal, userName }, async (base, commit) => {
    const latest = mustExist(source, base);
    const actions = [holdVersion(latest, version, source.runtime.now())];
    const isEmpty = source.location !== undefined && !isEnabled(latest.metadata.configuration, MAINTAIN);
    const parameters = { clone: clone.name, version: String(version) };
    const change = { operation: 'CLONE SOURCE', parameters, definition: latest, actions, isEmpty };
    return source.engine.withSession(signal, (session) => commit(session, change));
  });
}

async function assertCanBorrow(session: Session, table: Table, source: Snapshot): Promise<void> {
  const { store } = table.log;
  const refuse = (why: string): SiltError =>
    new SiltError(
      'unsupported',
      `${table.name} cannot be a shallow clone of ${source.name}: ${why}. Use DEEP CLONE.`,
    );
  if (!canScanTogether(store, source.store)) throw refuse('one is in a folder and the other in a bucket');
  const files = await liveFiles(session, source);
  const isOwn = `starts_with(${await fileUrl(session, source, files)}, ${literal(rootOf(store))})`;
  if (await session.hasRows(`FROM ${files} WHERE ${isOwn}`))
    throw refuse(`that reads the files of ${table.name}`);
}

/** What Java escapes in a URI's path. Spark cannot mark rows in a file whose absolute path is spelled any other way. */
const ESCAPED = literal('[%"#<>?\\[\\\\\\]^`{|}\\p{Z}\\p{Cc}]');

/** SQL for a local path or a store's URL, as the URI that a log holds. */
export function asUri(url: string): string {
  const each = `CASE WHEN regexp_matches(letter, ${ESCAPED}) THEN url_encode(letter) ELSE letter END`;
  const escaped = `array_to_string(list_transform(string_split(${url}, ''), lambda letter: ${each}), '')`;
  return `regexp_replace(CASE WHEN regexp_matches(${url}, ${ESCAPED}) THEN ${escaped} ELSE ${url} END, '^/', 'file:/')`;
}

async function commitShallowClone(
  { table, source }: { table: Table; source: Table },
  { base, snapshot }: { base: Snapshot | undefined; snapshot: Snapshot },
  spec: CloneSpec,
  { commit, ...options }: WriteOptions & { commit: CommitChange },
): Promise<Written | undefined> {
  const definition = cloneDefinition(table, base, snapshot, spec);
  await table.engine.withSession(options.signal, async (session) => {
    await assertCanBorrow(session, table, snapshot);
    await assertWhole(session, snapshot);
  });
  await leaveHint(source, {
    kind: 'clone',
    table: table.name,
    tableId: definition.metadata.id,
    version: snapshot.version,
    after: base?.version ?? -1,
  });
  await holdCloned(source, snapshot, table, options);
  return table.engine.withSession(options.signal, async (session) => {
    const inPlace = (urls: string): string => `(SELECT "from", ${asUri('"to"')} AS "to" FROM ${urls})`;
    const files = await liveFiles(session, snapshot);
    const paths = inPlace(
      `(SELECT path AS "from", ${await fileUrl(session, snapshot, files)} AS "to" FROM ${files} GROUP BY ALL)`,
    );
    const moves = (await vectorFiles(session, snapshot)).map(({ name, url }) => ({ from: name, to: url }));
    const vectors = inPlace(await movesOf(session, moves));
    const cloning = { source: snapshot, definition, isShallow: true, paths, vectors };
    return commit(session, await cloneChange(session, table, base, cloning));
  });
}

export function shallowClone(
  { table, source }: { table: Table; source: Table },
  asOf: AsOf | undefined,
  spec: CloneSpec,
  options: WriteOptions,
): Promise<Written> {
  return transact(table, options, async (base, commit) => {
    const kept = keptAsItIs(table, base, spec);
    if (kept) return kept;
    const snapshot = await sourceVersion(source, asOf);
    return commitShallowClone({ table, source }, { base, snapshot }, spec, { ...options, commit }).catch(
      unlessGone(source, snapshot.version),
    );
  });
}
