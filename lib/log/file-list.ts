// A snapshot's file actions, replayed in SQL so that they stay columnar.
import { sum } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { hasCode } from '../base/errors.ts';
import { MIB } from '../base/limits.ts';
import { fileListLiteral, literal } from '../base/quote.ts';
import type { Session } from '../engine/session.ts';
import { filesOf, type LogFile } from './segment.ts';
import { damaged, type Snapshot } from './snapshot.ts';

const TEXT_MAP = 'MAP(VARCHAR, VARCHAR)';
const DELETION_VECTOR =
  'STRUCT(storageType VARCHAR, pathOrInlineDv VARCHAR, "offset" INTEGER, sizeInBytes INTEGER, cardinality BIGINT)';
const SHARED_FIELDS = `path VARCHAR, partitionValues ${TEXT_MAP}, size BIGINT, dataChange BOOLEAN, tags ${TEXT_MAP},
  deletionVector ${DELETION_VECTOR}, baseRowId BIGINT, defaultRowCommitVersion BIGINT`;

const FILE_ACTION_TYPES = {
  add: `STRUCT(${SHARED_FIELDS}, modificationTime BIGINT, stats VARCHAR, clusteringProvider VARCHAR)`,
  remove: `STRUCT(${SHARED_FIELDS}, deletionTimestamp BIGINT, extendedFileMetadata BOOLEAN)`,
};

type FileAction = keyof typeof FILE_ACTION_TYPES;

/** Logs up to this size are replayed once and kept. Larger ones are read in place, by column. */
const CACHED_LOG_BYTES = 4 * MIB;

/** The name of a data file under the table's root. A log path is a URI, decoded once. */
export function decodedPath(path: string): string {
  return `coalesce(try(url_decode(${path})), ${path})`;
}

/** A logical file is its path and its deletion vector together. */
function identity(action: string): string {
  const vector = `${action}.deletionVector`;
  return `concat(${decodedPath(`${action}.path`)}, chr(0), ${vector}.storageType, ${vector}.pathOrInlineDv, '@', ${vector}."offset")`;
}

function localPaths(session: Session, snapshot: Snapshot, files: readonly LogFile[]): Promise<string[]> {
  return inParallel(files, (file) => session.localPath(snapshot.store, file));
}

/** A query for the actions of one kind that stand at the snapshot's version, in the column `action`. */
export async function replayed(session: Session, snapshot: Snapshot, kind: FileAction): Promise<string> {
  const { checkpoint, commits } = snapshot.segment;
  const type = FILE_ACTION_TYPES[kind];
  const parts = await localPaths(session, snapshot, checkpoint?.parts ?? []);
  const entries = await localPaths(session, snapshot, commits);
  // A cast goes by name, whatever fields the writer had and in whatever order.
  const older = `
    SELECT action FROM (
      SELECT "${kind}"::${type} AS action
      FROM (FROM read_parquet(${fileListLiteral(parts)}, hive_partitioning = false, union_by_name = true)
        UNION ALL BY NAME SELECT NULL AS "${kind}" WHERE false))
    WHERE action.path IS NOT NULL`;
  if (entries.length === 0) return older;
  const newer = `
    WITH newer AS MATERIALIZED (
      SELECT "${kind}" AS action,
        CASE WHEN "add".path IS NULL THEN ${identity('"remove"')} ELSE ${identity('"add"')} END AS identity
      FROM read_json(${fileListLiteral(entries)}, format = 'newline_delimited', hive_partitioning = false,
        columns = {"add": ${literal(FILE_ACTION_TYPES.add)}, "remove": ${literal(FILE_ACTION_TYPES.remove)}})
      WHERE coalesce("add".path, "remove".path) IS NOT NULL
      QUALIFY row_number() OVER (PARTITION BY identity ORDER BY file_index DESC, "add".path IS NULL) = 1)
    SELECT action FROM newer WHERE action.path IS NOT NULL`;
  if (parts.length === 0) return newer;
  return `${newer} UNION ALL
    SELECT action FROM (${older}) ANTI JOIN (SELECT identity FROM newer) ON ${identity('action')} = identity`;
}

/** A FROM item with one row for each live file, and the fields of its add action as columns. */
export async function liveFiles(session: Session, snapshot: Snapshot): Promise<string> {
  const files = filesOf(snapshot.segment);
  const query = async (): Promise<string> =>
    `SELECT action.* FROM (${await replayed(session, snapshot, 'add')})`;
  if (sum(files.map(({ size }) => size)) > CACHED_LOG_BYTES) return `(${await query()})`;
  const key = [snapshot.store.url(''), snapshot.version, ...files.map(({ etag }) => etag)].join('\n');
  return session.cachedTable(key, query).catch((error: unknown) => {
    throw hasCode(error, 'query_failed')
      ? damaged(snapshot.name, `its log cannot be read. ${error.message}`, error)
      : error;
  });
}
