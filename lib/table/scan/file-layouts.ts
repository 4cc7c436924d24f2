// How a scan's files lay out their columns.
import { sum } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import { fileListLiteral, literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { Column } from '../../engine/types.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { fieldId, hasDroppedFields, mappingMode } from '../../protocol/schema/column-mapping.ts';
import { allFields, containsType, field, type StructField } from '../../protocol/schema/schema.ts';
import { sqlOf, toSqlType } from '../../values/sql-types.ts';
import type { NameInFile } from '../../values/stored-values.ts';
import { type Chosen, subsetOf } from './chosen-files.ts';
import { localPaths } from './local-paths.ts';

/** Left to itself, DuckDB would guess at folder names, and prune on bounds that ignore NaN. */
const READ_OPTIONS = 'hive_partitioning = false, can_have_nan = true';

/** Each layout is a branch of the query, and takes time to bind. */
const MAX_LAYOUTS_FOR_JOIN = 32;

/** Files that one reader can read. Their columns are `s0`, `s1`… */
export interface ReadLayout {
  files: Chosen;
  columns: Column[];
  nameInFile: NameInFile;
  /** A FROM item. */
  reader(paths: string): string;
}

/** With the schema stated, DuckDB matches each file by name and widens its types, but plans for one row whatever it is told. */
function statedLayout(files: Chosen, stored: StructField[]): ReadLayout {
  const schema = stored.map(
    ({ name, type }, index) =>
      `${literal(name)}: {name: 's${index}', type: ${literal(sqlOf(type))}, default_value: NULL}`,
  );
  return {
    files,
    columns: stored.map(({ name, type }) => ({ name, type: toSqlType(type) })),
    nameInFile: ({ name }) => name,
    reader: (paths) => `read_parquet(${paths}, schema = MAP {${schema.join(', ')}}, ${READ_OPTIONS})`,
  };
}

/** `pattern` is SQL. */
async function columnsAt(session: Session, pattern: string): Promise<Column[]> {
  return (await session.relation(`FROM read_parquet(${pattern}, ${READ_OPTIONS})`)).columns;
}

/** For each table, the last file that was read alone. Within one log a name always means the same bytes. */
const lastAlone = new WeakMap<Snapshot['metadata'], { url: string; columns: Column[] }>();

async function columnsOfOnly(session: Session, snapshot: Snapshot, files: Chosen): Promise<Column[]> {
  const [url] = files.urls ?? [];
  const last = lastAlone.get(snapshot.metadata);
  if (last && last.url === url) return last.columns;
  const columns = await columnsAt(session, await localPaths(session, snapshot, files, []));
  if (url !== undefined) lastAlone.set(snapshot.metadata, { url, columns });
  return columns;
}

/** Files whose footers all give these columns. */
function ownLayout(files: Chosen, columns: Column[], nameInFile: NameInFile): ReadLayout {
  const estimate = files.count > 1 ? `explicit_cardinality = ${Math.max(1, Math.round(files.rows))}, ` : '';
  const aliases = columns.map((_, index) => `s${index}`).join(', ');
  return {
    files,
    columns,
    nameInFile,
    reader: (paths) => `read_parquet(${paths}, ${estimate}${READ_OPTIONS}) AS stored(${aliases})`,
  };
}

/** Groups the files by their footers. A field id's name, and the encoding of a variant, differ from file to file. */
async function footerLayouts(
  session: Session,
  snapshot: Snapshot,
  files: Chosen,
  atMost = Number.POSITIVE_INFINITY,
): Promise<ReadLayout[]> {
  const paths = await localPaths(session, snapshot, files, []);
  const table = session.newName('layouts');
  const found = await session.rows<{
    layout: string;
    path: string;
    count: number;
    ids: Record<string, string>;
  }>(`
    CREATE TEMP TABLE ${table} AS
      SELECT layout, any_value(path) AS path, any_value(ids) AS ids, list(position ORDER BY position) AS positions
      FROM (
        SELECT file_name AS path, map_from_entries(coalesce(list({'key': field_id, 'value': name}) FILTER (field_id IS NOT NULL), [])) AS ids,
          md5(list_sort(list(concat_ws('/', column_id, name, type, repetition_type, num_children, field_id, converted_type, logical_type, duckdb_type)))::VARCHAR) AS layout
        FROM parquet_schema(list_distinct(${paths})) GROUP BY file_name)
      JOIN (SELECT regexp_replace(unnest(patterns), '\\[([*?[])\\]', '\\1', 'g') AS path, unnest(range(1, len(patterns) + 1)) AS position FROM (SELECT ${paths} AS patterns)) USING (path)
      GROUP BY layout;
    SELECT layout, path, ids, len(positions)::INTEGER AS count FROM ${table} ORDER BY positions[1]`);
  if (found.length > atMost) return [];
  if (sum(found.map(({ count }) => count)) !== files.count)
    throw new SiltError(
      'damaged_table',
      `The footers of some data files of ${snapshot.name} cannot be read.`,
    );
  const layouts: ReadLayout[] = [];
  for (const { layout, path, ids, count } of found) {
    const isById = mappingMode(snapshot) === 'id';
    if (isById && Object.keys(ids).length === 0) {
      throw new SiltError(
        'damaged_table',
        `${snapshot.name} maps its columns by id, but has a data file with no field ids.`,
      );
    }
    const positions = `(SELECT positions FROM ${table} WHERE layout = ${literal(layout)})`;
    const alike = found.length === 1 ? files : await subsetOf(session, files, positions, count);
    layouts.push(
      ownLayout(alike, await columnsAt(session, fileListLiteral([path])), (wanted) =>
        isById && fieldId(wanted) !== undefined ? ids[String(fieldId(wanted))] : wanted.name,
      ),
    );
  }
  return layouts;
}

/** `stored` are the physical fields that are wanted from the files. */
export async function layoutsOf(
  session: Session,
  snapshot: Snapshot,
  files: Chosen,
  stored: StructField[],
  isJoined = false,
): Promise<ReadLayout[]> {
  // DuckDB refuses a stated struct that shares no field with a file's, as it may once fields were dropped.
  const mayShareNoField = hasDroppedFields(snapshot) && stored.some(({ type }) => allFields(type).length > 0);
  if (
    mayShareNoField ||
    stored.some(({ type }) => mappingMode(snapshot) === 'id' || containsType(type, 'variant'))
  )
    return footerLayouts(session, snapshot, files);
  // DuckDB plans with a file's column statistics only where it reads just that one, as it is.
  if (files.count === 1)
    return [ownLayout(files, await columnsOfOnly(session, snapshot, files), ({ name }) => name)];
  // A table that seems to have one row would be the side of a join that is held in memory.
  const alike = isJoined ? await footerLayouts(session, snapshot, files, MAX_LAYOUTS_FOR_JOIN) : [];
  if (alike.length > 0) return alike;
  // DuckDB wants at least one column stated.
  return [statedLayout(files, stored.length > 0 ? stored : [field('no such column', 'long')])];
}
