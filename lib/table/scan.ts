import { allFields, type StructField } from '../protocol/schema.ts';
import { inParallel } from '../base/concurrency.ts';
import { hasCode, SiltError, shown } from '../base/errors.ts';
import { fileListLiteral, globEscaped, identifier, literal } from '../base/quote.ts';
import type { Session } from '../engine/session.ts';
import { sqlOf, toSqlType } from '../formats/sql-types.ts';
import { decodedPath } from '../log/file-list.ts';
import { damaged, type Snapshot } from '../log/snapshot.ts';
import type { QueryRows } from './insert.ts';
import { partitionFields, partitionValue } from './partition-values.ts';
import { ANY_ROW, type Filter, filesMatching } from './skipping.ts';

export interface Scan extends QueryRows {
  filesRead: number;
  filesSkipped: number;
}

export interface Wanted {
  filter: Filter;
  /** The others are null. By default all are read. */
  columns?: readonly string[];
}

/** A URL, an absolute path, or one that climbs out of the table's folder. */
const OUTSIDE = `regexp_matches(path, '^[A-Za-z][A-Za-z0-9+.-]*:/') OR regexp_matches(key, '^/|(^|[/\\\\])\\.\\.([/\\\\]|$)')`;

/** SQL for the list of local paths of the chosen files. */
async function localPaths(
  session: Session,
  { name, store }: Snapshot,
  chosen: string,
  columns: string[],
): Promise<string> {
  if (store.folder !== undefined) return `${chosen}.paths`;
  const files = await session.rows<{ key: string; size: number }>(
    `SELECT unnest(${chosen}.keys) AS key, unnest(${chosen}.sizes)::DOUBLE AS size`,
  );
  const paths = await inParallel(files, (file) => session.localPath(store, { ...file, columns })).catch(
    (error: unknown) => {
      throw hasCode(error, 'not_found') ? damaged(name, `the data file ${error.message}`, error) : error;
    },
  );
  return fileListLiteral(paths);
}

/** Given a stated schema, DuckDB picks a field that it reads by itself by position, not by name. So it must read all of them. */
function storedValue(column: string, { type }: StructField): string {
  return allFields(type).length > 0 ? `CASE WHEN ${column} IS NOT NULL THEN ${column} END` : column;
}

/** The rows of a version, from the files that may pass the filter. `files` is its `liveFiles`. */
export async function scan(
  session: Session,
  snapshot: Snapshot,
  files: string,
  { filter, columns }: Wanted = { filter: ANY_ROW },
): Promise<Scan> {
  const { name, schema, store } = snapshot;
  const partitions = partitionFields(snapshot);
  const lists = {
    ...(store.folder === undefined
      ? { keys: 'key', sizes: 'size' }
      : {
          paths: `${literal(`${globEscaped(store.folder)}/`)} || regexp_replace(key, '[*?[]', '[\\0]', 'g')`,
        }),
    ...Object.fromEntries(partitions.map((field, index) => [`p${index}`, partitionValue(field)])),
  };
  // The lists stay in the engine. In the order of writing, a small table reads back as it was loaded.
  const variable = session.newName('scan');
  const chosen = `getvariable('${variable}')`;
  const members = Object.entries(lists).map(
    ([list, value]) => `${list} := list(${value} ORDER BY modificationTime, path)`,
  );
  const { read, bytes, total, outside } = await session.row<{
    read: bigint;
    bytes: number | null;
    total: bigint;
    outside: string | null;
  }>(`
    SET VARIABLE ${variable} = (
      SELECT struct_pack(${members.join(', ')}, read := count(*), bytes := sum(size)::DOUBLE, outside := min(path) FILTER (${OUTSIDE}))
      FROM (SELECT *, ${decodedPath('path')} AS key FROM (${filesMatching(snapshot, files, filter)})));
    SELECT ${chosen}.read AS read, ${chosen}.bytes AS bytes, ${chosen}.outside AS outside, count(*) AS total FROM ${files}`);
  if (outside !== null)
    throw new SiltError(
      'unsupported_feature',
      `${name} names a file outside its own folder: ${shown(outside)}.`,
    );

  const stored = schema.fields.filter((field) => !partitions.includes(field));
  const isRead = (field: StructField): boolean => read > 0n && (columns?.includes(field.name) ?? true);
  const values = schema.fields.map((field) => {
    const partition = partitions.indexOf(field);
    const value =
      partition < 0
        ? storedValue(`s${stored.indexOf(field)}`, field)
        : `(${chosen}.p${partition})[file_index::BIGINT + 1]`;
    return `${isRead(field) ? value : `NULL::${sqlOf(field.type)}`} AS ${identifier(field.name)}`;
  });
  // Left to itself, DuckDB would take the first file's types, and prune on bounds that ignore NaN.
  const fileSchema = stored.map(
    (field, index) =>
      `${literal(field.name)}: {name: 's${index}', type: ${literal(sqlOf(field.type))}, default_value: NULL}`,
  );
  const from =
    read > 0n
      ? `FROM read_parquet(${await localPaths(
          session,
          snapshot,
          chosen,
          stored.filter(isRead).map((field) => field.name),
        )}, schema = MAP {${fileSchema.join(', ')}}, hive_partitioning = false, can_have_nan = true)`
      : 'WHERE false';
  return {
    sql: `SELECT ${values.join(', ')} ${from}`,
    columns: schema.fields.map((field) => ({ name: field.name, type: toSqlType(field.type) })),
    inputBytes: (bytes ?? 0) * 3,
    filesRead: Number(read),
    filesSkipped: Number(total - read),
  };
}
