import { present } from '../../base/collections.ts';
import { hasCode, shown } from '../../base/errors.ts';
import { fileListLiteral, literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { SqlType } from '../../engine/types.ts';
import { columnName, MAX_PRECISION } from '../../protocol/schema/schema.ts';
import { assertFileSize } from '../decode.ts';
import { type DurationLeaf, durationText } from '../convert/durations.ts';
import { durationUnitsIn } from './durations.ts';
import { badFile, type Source } from '../source.ts';
import { INSTANT, mapLeaves } from '../../values/sql-types.ts';

/** Mends a leaf that DuckDB reads as a plainer type than the file means. */
export type LeafFix = ((value: string) => string) | undefined;

interface SchemaElement {
  name: string;
  type: string | null;
  children: number | null;
  digits: number | null;
  bytes: number | null;
  rows: number | null;
  /** Only on the first element, which is the schema's root. */
  arrowSchema: string | null;
}

/** The names of the columns as the file spells them. DuckDB renames those that differ only in case. */
function topLevelNames([, ...elements]: SchemaElement[]): string[] {
  const names: string[] = [];
  let nested = 0;
  for (const { name, children } of elements) {
    if (nested === 0) names.push(name);
    else nested--;
    nested += children ?? 0;
  }
  return names;
}

/** The path to each scalar inside a type, in schema order. */
function leafPaths(type: SqlType, path: string[] = []): string[][] {
  if (type.kind === 'scalar') return [path];
  if (type.kind === 'list') return leafPaths(type.element, [...path, 'element']);
  if (type.kind === 'map')
    return [...leafPaths(type.key, [...path, 'key']), ...leafPaths(type.value, [...path, 'value'])];
  return type.fields.flatMap((field, index) =>
    leafPaths(field.type, [...path, columnName(field.name, index).toLowerCase()]),
  );
}

async function describe(
  session: Session,
  files: string[],
  fixes: readonly LeafFix[],
): Promise<Pick<Source, 'layout' | 'columns' | 'read' | 'isParquet' | 'statedRows'>> {
  const path = present(files[0]);
  const file = fileListLiteral([path]);
  const elements = await session.rows<SchemaElement>(`
    SELECT name, type, num_children::INTEGER AS children, "precision"::INTEGER AS digits,
      (SELECT sum(total_uncompressed_size)::DOUBLE FROM parquet_metadata(${file})) AS bytes,
      (SELECT num_rows::DOUBLE FROM parquet_file_metadata(${file})) AS rows,
      CASE WHEN column_id = 0 THEN
        (SELECT first(value)::VARCHAR FROM parquet_kv_metadata(${file}) WHERE key = 'ARROW:schema') END AS "arrowSchema"
    FROM parquet_schema(${file}) ORDER BY column_id`);
  assertFileSize(elements[0]?.bytes ?? 0, session.limits);
  const leaves = elements.filter(({ children }) => !children);
  const wide = leaves.find(({ digits }) => (digits ?? 0) > MAX_PRECISION);
  if (wide)
    throw badFile(
      `The decimal ${shown(wide.name)} has ${wide.digits} digits, and Delta holds ${MAX_PRECISION}. Write it as text.`,
    );

  const from = (paths: string[]): string =>
    `read_parquet(${fileListLiteral(paths)}, hive_partitioning = false)`;
  const { columns } = await session.relation(`FROM ${from([path])}`);
  const names = columns.map((_, index) => `c${index}`);
  const headers = topLevelNames(elements);
  const units = durationUnitsIn(elements[0]?.arrowSchema ?? '');
  const durations = columns.map((): DurationLeaf[] => []);
  let leaf = -1;
  const values = columns.map(({ type }, index) => {
    const [paths, stated, first] = [leafPaths(type), units.get(headers[index] ?? ''), leaf + 1];
    return mapLeaves(`c${index}`, type, (value, typeName) => {
      // Spark's INT96 is an instant.
      if (leaves[++leaf]?.type === 'INT96') return `${value}::${INSTANT}`;
      if (typeName === 'INTERVAL') return `${value}::VARCHAR`;
      const unit = typeName === 'BIGINT' && stated?.length === paths.length && stated[leaf - first];
      if (!unit) return fixes[leaf]?.(value) ?? value;
      durations[index]?.push({ path: present(paths[leaf - first]), unit });
      return durationText(value, unit);
    });
  });
  const isWhole = files.length === 1;
  const read = (paths: string[]): string =>
    `SELECT ${isWhole ? 'file_index' : '0'} AS file, ${values.map((value, index) => `${value} AS c${index}`).join(', ')}
    FROM ${from(isWhole ? paths : files)} AS stored(${names.join(', ')})`;
  const isAsStored = values.join() === names.join();
  const typed = isAsStored ? columns : (await session.relation(read([path]))).columns.slice(1);
  return {
    layout: isWhole ? JSON.stringify([headers, columns, values]) : path,
    columns: typed.map(({ name, type }, index) => ({
      header: headers[index] ?? name,
      type,
      durations: durations[index],
    })),
    read,
    isParquet: isAsStored && isWhole,
    // Some writers leave the count at 0.
    statedRows: elements[0]?.rows || undefined,
  };
}

/** One source whose rows lie in `files`, which have one schema. */
export async function openParquetFiles(
  session: Session,
  files: string[],
  size: number,
  fixes: readonly LeafFix[] = [],
): Promise<Source> {
  const path = present(files[0]);
  try {
    return {
      ...(await describe(session, files, fixes)),
      format: 'typed',
      path,
      size,
      notes: [],
      locate: async (row) => ({ row }),
    };
  } catch (error) {
    if (!hasCode(error, 'query_failed')) throw error;
    throw badFile(
      `The Parquet file is cut off or damaged (${error.message.replaceAll(path, 'file')}). Send it again.`,
      error,
    );
  }
}

export async function parquetAsText(session: Session, path: string): Promise<string> {
  const text = session.newPath();
  await session.run(
    `COPY (FROM read_parquet(${fileListLiteral([path])}, hive_partitioning = false)) TO ${literal(text)} (FORMAT csv, HEADER false)`,
  );
  return text;
}
