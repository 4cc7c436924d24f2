// Hands out one pinned version of a table as Parquet shards, at URLs or in a folder.
import { present } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { SiltError } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { TableName } from '../../catalog/names.ts';
import type { Session } from '../../engine/session.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { boundOf, evaluateBound, type VersionOptions } from '../../query/parse/time-travel.ts';
import { filesToHandOut } from '../../sharing/copies.ts';
import { type ExportedFile, exportParts, intoFolder } from '../../sharing/export.ts';
import { LIFETIME_SECONDS, type LinkedFile } from '../../sharing/links.ts';
import { shapeOf } from '../../sharing/plain-files.ts';
import { unlessOvertaken } from '../../sharing/races.ts';
import { assertSharding, type Sharding, shardsOf } from '../../sharing/shards.ts';
import { runCommand } from '../../sql/run.ts';
import { type ColumnInfo, columnsOf } from '../../table/describe.ts';
import { type LiveTable, mustExist, snapshotAt, undropped } from '../../table/table.ts';
import { taggedVersion, tagName, tagsOf } from '../../table/versions/tags.ts';
import type { CallOptions } from '../results.ts';

export interface DatasetOptions extends Sharding, CallOptions, VersionOptions {
  /** Tags the version, which keeps it from vacuum. A tag that is there already is not moved, and gives the version. */
  tag?: string;
}

export interface ExportOptions extends DatasetOptions {
  /** This is told what share of the files is written, from 0 to 1. */
  onProgress?: (fraction: number) => void;
}

export interface Pinned {
  table: string;
  /** With `version`, it names these rows for good. */
  tableId: string;
  version: number;
  /** These are the tags on this version. With none, vacuum lets it go in time. */
  tags: string[];
  columns: ColumnInfo[];
  /** This counts the rows of all shards together. */
  numRecords: number;
  shards: number;
}

export interface Exported extends Pinned {
  files: ExportedFile[];
}

export interface Dataset extends Pinned {
  files: (Omit<ExportedFile, 'path'> & { url: string })[];
}

async function pin(
  resolver: Resolver,
  name: TableName,
  options: DatasetOptions,
): Promise<Omit<Pinned, 'numRecords' | 'shards'> & { source: LiveTable; snapshot: Snapshot }> {
  const { tag, signal, userName } = options;
  assertSharding(options);
  const source = await resolver.readTable(name);
  const { table, latest } = source;
  const bound = boundOf(options);
  const wanted =
    bound && (await table.engine.withLockedSession(signal, (session) => evaluateBound(session, bound)));
  let newest = latest;
  let snapshot = undropped(await snapshotAt(table, newest, wanted));
  if (tag !== undefined) {
    const tagging = {
      tag: tagName(tag),
      replaces: false,
      ifNotExists: true,
      bound: boundOf({ version: snapshot.version }),
    };
    await runCommand({ kind: 'createTag', name, ...tagging }, resolver, { signal, userName });
    newest = mustExist(table, await table.log.latest());
    const version = taggedVersion(table.name, newest.metadata, tag);
    if (wanted && version !== snapshot.version)
      throw new SiltError(
        'invalid_name',
        `${table.name} has a tag ${tag} already, at version ${version}. Choose another name.`,
      );
    snapshot = await snapshotAt(table, newest, { version });
  }
  const { metadata, version } = snapshot;
  const tags = tagsOf(newest.metadata).flatMap((one) => (one.version === version ? [one.name] : []));
  return {
    source,
    snapshot,
    table: table.name,
    tableId: metadata.id,
    version,
    tags,
    columns: columnsOf(snapshot),
  };
}

/** `urlOf` says where the caller finds a file. After `patienceMs` it gives up, and keeps the copies made so far. */
export async function datasetOf(
  resolver: Resolver,
  name: TableName,
  options: DatasetOptions & { patienceMs?: number },
  urlOf = async ({ store, key }: LinkedFile): Promise<string> =>
    resolver.storage.signer?.objectUrl(store.url(key), LIFETIME_SECONDS) ?? store.url(key),
): Promise<Dataset> {
  const { engine, runtime } = resolver.services;
  const deadlineMs = runtime.now() + (options.patienceMs ?? Number.POSITIVE_INFINITY);
  const { source, snapshot, ...pinned } = await pin(resolver, name, options);
  const handOut = async (session: Session): Promise<Dataset> => {
    const { parts, numRecords } = await shardsOf(session, snapshot, options);
    const shape = shapeOf(snapshot, { isUniform: true });
    const files = await inParallel(
      await filesToHandOut({ session, resolver, source, snapshot, shape, deadlineMs }, [...parts.keys()]),
      async ({ part, stored }) => ({
        url: await urlOf(stored),
        size: stored.size,
        rows: present(part.rows),
        shard: present(parts.get(part)),
      }),
    );
    return { ...pinned, numRecords, shards: options.shards ?? 1, files };
  };
  return unlessOvertaken(source, () => engine.withSession(options.signal, handOut));
}

export function exportTo(
  resolver: Resolver,
  name: TableName,
  folder: string,
  options: ExportOptions,
): Promise<Exported> {
  return intoFolder(folder, async (draft) => {
    const { source, snapshot, ...pinned } = await pin(resolver, name, options);
    const write = async (session: Session): Promise<Exported> => {
      const { parts, numRecords } = await shardsOf(session, snapshot, options);
      const files = await exportParts(session, snapshot, parts, draft, options.onProgress);
      return { ...pinned, numRecords, shards: options.shards ?? 1, files };
    };
    return unlessOvertaken(source, () => resolver.services.engine.withSession(options.signal, write));
  });
}
