// How a scan's files lay out their columns.
import { SiltError } from '../base/errors.ts';
import { fileListLiteral, literal } from '../base/quote.ts';
import type { Session } from '../engine/session.ts';
import type { Column } from '../engine/types.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { fieldId, mappingMode } from '../protocol/column-mapping.ts';
import { containsType, field, type StructField } from '../protocol/schema.ts';
import { sqlOf, toSqlType } from '../values/sql-types.ts';
import type { NameInFile } from '../values/stored-values.ts';
import { type Chosen, localPaths, subsetOf } from './chosen-files.ts';

/** Left to itself, DuckDB would guess at folder names, and prune on bounds that ignore NaN. */
const READ_OPTIONS = 'hive_partitioning = false, can_have_nan = true';

/** Files that one reader can read. Their columns are `s0`, `s1`… */
export interface Layout {
  files: Chosen;
  columns: Column[];
  nameInFile: NameInFile;
  /** A FROM item. */
  reader(paths: string): string;
}

/** With the schema stated, DuckDB matches each file by name and widens its types, but must be told how many rows to plan for. */
function statedLayout(files: Chosen, stored: StructField[]): Layout {
  const schema = stored.map(
    ({ name, type }, index) =>
      `${literal(name)}: {name: 's${index}', type: ${literal(sqlOf(type))}, default_value: NULL}`,
  );
  return {
    files,
    columns: stored.map(({ name, type }) => ({ name, type: toSqlType(type) })),
    nameInFile: ({ name }) => name,
    reader: (paths) =>
      `read_parquet(${paths}, schema = MAP {${schema.join(', ')}}, explicit_cardinality = ${Math.max(1, files.rows)}, ${READ_OPTIONS})`,
  };
}

/** Files whose footers are all like that of the one at `pattern`, which is SQL. */
async function ownLayout(
  session: Session,
  files: Chosen,
  pattern: string,
  nameInFile: NameInFile,
): Promise<Layout> {
  const { columns } = await session.relation(`FROM read_parquet(${pattern}, ${READ_OPTIONS})`);
  const aliases = columns.map((_, index) => `s${index}`).join(', ');
  return {
    files,
    columns,
    nameInFile,
    reader: (paths) => `read_parquet(${paths}, ${READ_OPTIONS}) AS stored(${aliases})`,
  };
}

/** Groups the files by their footers. A field id's name, and the encoding of a variant, differ from file to file. */
async function footerLayouts(session: Session, snapshot: Snapshot, files: Chosen): Promise<Layout[]> {
  const paths = await localPaths(session, snapshot, files, []);
  const table = session.newName('layouts');
  const found = await session.rows<{ layout: string; path: string; ids: Record<string, string> }>(`
    CREATE TEMP TABLE ${table} AS
      SELECT layout, any_value(path) AS path, any_value(ids) AS ids, list(position ORDER BY position) AS positions
      FROM (
        SELECT file_name AS path, map_from_entries(coalesce(list({'key': field_id, 'value': name}) FILTER (field_id IS NOT NULL), [])) AS ids,
          md5(list_sort(list(concat_ws('/', column_id, name, type, repetition_type, num_children, field_id, converted_type, logical_type, duckdb_type)))::VARCHAR) AS layout
        FROM parquet_schema(list_distinct(${paths})) GROUP BY file_name)
      JOIN (SELECT regexp_replace(unnest(patterns), '\\[([*?[])\\]', '\\1', 'g') AS path, unnest(range(1, len(patterns) + 1)) AS position FROM (SELECT ${paths} AS patterns)) USING (path)
      GROUP BY layout;
    SELECT layout, path, ids FROM ${table} ORDER BY positions[1]`);
  const { count } = await session.row<{ count: number }>(
    `SELECT sum(len(positions))::DOUBLE AS count FROM ${table}`,
  );
  if (count !== files.count)
    throw new SiltError(
      'damaged_table',
      `The footers of some data files of ${snapshot.name} cannot be read.`,
    );
  const layouts: Layout[] = [];
  for (const { layout, path, ids } of found) {
    const isById = mappingMode(snapshot) === 'id';
    if (isById && Object.keys(ids).length === 0) {
      throw new SiltError(
        'damaged_table',
        `${snapshot.name} maps its columns by id, but has a data file with no field ids.`,
      );
    }
    const alike = await subsetOf(
      session,
      files,
      `(SELECT positions FROM ${table} WHERE layout = ${literal(layout)})`,
    );
    layouts.push(
      await ownLayout(session, alike, fileListLiteral([path]), (wanted) =>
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
): Promise<Layout[]> {
  if (stored.some(({ type }) => mappingMode(snapshot) === 'id' || containsType(type, 'variant')))
    return footerLayouts(session, snapshot, files);
  // DuckDB plans with a file's column statistics only where it reads just that one, as it is.
  if (files.count === 1)
    return [
      await ownLayout(session, files, await localPaths(session, snapshot, files, []), ({ name }) => name),
    ];
  // DuckDB wants at least one column stated.
  return [statedLayout(files, stored.length > 0 ? stored : [field('no such column', 'long')])];
}
