// A snapshot's file actions, replayed in SQL so that they stay columnar.
import { present, sum } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { hasCode } from '../base/errors.ts';
import { MIB } from '../base/limits.ts';
import { fileListLiteral, identifier, literal } from '../base/quote.ts';
import type { WantedFile } from '../engine/file-cache.ts';
import type { Session } from '../engine/session.ts';
import { isReadInPlace } from '../storage/folder-or-bucket.ts';
import { quickFault } from '../storage/folder/file-identity.ts';
import { member, packed } from '../values/sql-types.ts';
import { asInstants, jsonText } from '../values/value-text.ts';
import { purgedAt } from './horizon.ts';
import { filesOf } from './segment.ts';
import { damaged, type Snapshot } from './snapshot.ts';

export const TEXT_MAP = 'MAP(VARCHAR, VARCHAR)';
const VECTOR_FIELDS = {
  storageType: 'VARCHAR',
  pathOrInlineDv: 'VARCHAR',
  offset: 'INTEGER',
  sizeInBytes: 'INTEGER',
  cardinality: 'BIGINT',
};

function structType(fields: Record<string, string>): string {
  return `STRUCT(${Object.entries(fields)
    .map(([name, type]) => `${identifier(name)} ${type}`)
    .join(', ')})`;
}

const SHARED_FIELDS = {
  path: 'VARCHAR',
  partitionValues: TEXT_MAP,
  size: 'BIGINT',
  dataChange: 'BOOLEAN',
  deletionVector: structType(VECTOR_FIELDS),
  baseRowId: 'BIGINT',
  defaultRowCommitVersion: 'BIGINT',
};

export const FILE_ACTION_FIELDS = {
  add: {
    ...SHARED_FIELDS,
    modificationTime: 'BIGINT',
    stats: 'VARCHAR',
    tags: TEXT_MAP,
    clusteringProvider: 'VARCHAR',
  },
  remove: { ...SHARED_FIELDS, deletionTimestamp: 'BIGINT', extendedFileMetadata: 'BOOLEAN' },
};

type FileAction = keyof typeof FILE_ACTION_FIELDS;

export const FILE_ACTION_TYPES = {
  add: structType(FILE_ACTION_FIELDS.add),
  remove: structType(FILE_ACTION_FIELDS.remove),
};

/** Logs up to this size are replayed once and kept. Larger ones are read in place, by column. */
const CACHED_LOG_BYTES = 2 * MIB;
/** Actions take at least this many times more room than in a Parquet checkpoint. */
const PACKING = 4;

/** The name of a data file under the table's root. A log path is a URI, decoded once. */
export function decodedPath(path: string): string {
  return `CASE WHEN contains(${path}, '%') THEN coalesce(try(url_decode(${path})), ${path}) ELSE ${path} END`;
}

/** A logical file is its path and its deletion vector together. This reads the columns of those names. */
export const FILE_IDENTITY = `(${decodedPath('path')} || CASE WHEN deletionVector.storageType IS NULL THEN ''
  ELSE concat(chr(0), deletionVector.storageType, deletionVector.pathOrInlineDv, '@', deletionVector."offset") END)`;

/** A FROM item for those of `files` that are not among `others`. */
export function filesExcept(files: string, others: string): string {
  return `(FROM ${files} ANTI JOIN (SELECT ${FILE_IDENTITY} AS identity FROM ${others}) ON ${FILE_IDENTITY} = identity)`;
}

/** A FROM item for log entries. `columns` gives each kind of action that is wanted the kind whose fields it is read with. */
export async function readJson(
  session: Session,
  paths: string[],
  columns: Record<string, FileAction> = { add: 'add', remove: 'remove' },
): Promise<string> {
  const types: string[] = [];
  // DuckDB parses these types again for each file, which takes longer than reading a small one.
  for (const [name, kind] of Object.entries(columns))
    types.push(`${identifier(name)}: ${literal(await session.namedType(FILE_ACTION_TYPES[kind]))}`);
  return `read_json(${fileListLiteral(paths)}, format = 'newline_delimited', hive_partitioning = false, columns = {${types.join(', ')}})`;
}

/** Writers differ in the fields that they have, and some keep statistics only as a struct. */
async function checkpointed(session: Session, paths: string[], kind: FileAction): Promise<string[]> {
  const from = `read_parquet(${fileListLiteral(paths)}, hive_partitioning = false, union_by_name = true)`;
  const type = (await session.relation(`FROM ${from}`)).columns.find(({ name }) => name === kind)?.type;
  if (type?.kind !== 'struct') return [];
  const found = new Map(type.fields.map((field) => [field.name, field.type]));
  const value = (name: string): string => (found.has(name) ? member(identifier(kind), name, 0) : 'NULL');
  const [parsed, vector] = [found.get('stats_parsed'), found.get('deletionVector')];
  const special: Record<string, string | undefined> = {
    stats:
      parsed &&
      `coalesce(${value('stats')}, nullif(${jsonText(value('stats_parsed'), asInstants(parsed))}, 'null'))`,
    // DuckDB fails on a cast that drops a field which Spark has here.
    deletionVector:
      vector &&
      packed(
        member(value('deletionVector'), 'storageType', 0),
        Object.keys(VECTOR_FIELDS).map((name) => [name, member(value('deletionVector'), name, 0)]),
      ),
  };
  const values = Object.entries(FILE_ACTION_FIELDS[kind]).map(
    ([name, sqlType]) => `(${special[name] ?? value(name)})::${sqlType} AS ${name}`,
  );
  return [`SELECT ${values.join(', ')} FROM ${from} WHERE ${value('path')} IS NOT NULL`];
}

/** A query for the actions of one kind that stand at the snapshot's version, with their fields as columns. */
export async function replayed(session: Session, snapshot: Snapshot, kind: FileAction): Promise<string> {
  const { checkpoint, commits } = snapshot.segment;
  const local = (files: readonly WantedFile[]): Promise<string[]> =>
    inParallel(files, (file) => session.localPath(snapshot.store, file));
  const parts = [...(checkpoint?.parts ?? []), ...snapshot.sidecars];
  const [parquet, json, entries] = await Promise.all([
    local(parts.filter(({ key }) => !key.endsWith('.json'))),
    local(parts.filter(({ key }) => key.endsWith('.json'))),
    local(commits),
  ]);
  // In a folder they are read in place, and an entry that was cut since the listing would read as fewer actions.
  for (const [index, path] of isReadInPlace(snapshot.store) ? entries.entries() : []) {
    const { key, size } = present(commits[index]);
    const fault = quickFault(path, { size });
    if (fault) throw damaged(snapshot.name, `the log entry ${key} ${fault}.`);
  }
  const older = [
    ...(parquet.length > 0 ? await checkpointed(session, parquet, kind) : []),
    ...(json.length > 0
      ? [`SELECT "${kind}".* FROM ${await readJson(session, json)} WHERE "${kind}".path IS NOT NULL`]
      : []),
  ].join(' UNION ALL ');
  if (entries.length === 0)
    return older || `SELECT action.* FROM (SELECT NULL::${FILE_ACTION_TYPES[kind]} AS action) WHERE false`;
  const newer = `
    WITH newer AS MATERIALIZED (
      SELECT "${kind}" AS action, ${FILE_IDENTITY} AS identity
      FROM (
        SELECT "${kind}", file_index AS entry, "add".path IS NULL AS isRemoval, coalesce("add".path, "remove".path) AS path,
          CASE WHEN "add".path IS NULL THEN "remove".deletionVector ELSE "add".deletionVector END AS deletionVector
        FROM ${await readJson(session, entries)})
      WHERE path IS NOT NULL QUALIFY row_number() OVER (PARTITION BY identity ORDER BY entry DESC, isRemoval) = 1)
    SELECT action.* FROM newer WHERE action.path IS NOT NULL`;
  return older
    ? `${newer} UNION ALL FROM (${older}) ANTI JOIN (SELECT identity FROM newer) ON ${FILE_IDENTITY} = identity`
    : newer;
}

export function hasLongLog({ segment, sidecars }: Snapshot): boolean {
  const files = [...filesOf(segment), ...sidecars];
  return (
    sum(files.map(({ key, size }) => (key.endsWith('.json') ? size : size * PACKING))) > CACHED_LOG_BYTES
  );
}

/** A FROM item with one row for each live file, and the fields of its add action as columns. */
export async function liveFiles(session: Session, snapshot: Snapshot): Promise<string> {
  const files = [...filesOf(snapshot.segment), ...snapshot.sidecars];
  const query = (): Promise<string> => replayed(session, snapshot, 'add');
  const key = [snapshot.store.url(''), snapshot.version, ...files.map(({ etag }) => etag)].join('\n');
  session.reach(snapshot.store);
  // After a purge by any process, drop this one's cached files, since they may hold erased rows.
  if (purgedAt(snapshot) > 0) await session.dropCopies(`${snapshot.store.url('')} ${purgedAt(snapshot)}`);
  try {
    return hasLongLog(snapshot) ? `(${await query()})` : await session.cachedTable(key, query);
  } catch (error) {
    throw hasCode(error, 'query_failed', 'not_found')
      ? damaged(snapshot.name, `its log cannot be read. ${error.message}`, error)
      : error;
  }
}

/** A query for the remove actions that stand. Those from before a purge are forgotten, since their paths may tell what it erased. */
export function tombstones(session: Session, snapshot: Snapshot): Promise<string> {
  const { version, checkpoint, commits } = snapshot.segment;
  const purged = purgedAt(snapshot);
  if (purged <= (checkpoint?.version ?? 0)) return replayed(session, snapshot, 'remove');
  const segment = { version, commits: commits.filter((commit) => commit.version > purged) };
  return replayed(session, { ...snapshot, segment, sidecars: [] }, 'remove');
}
