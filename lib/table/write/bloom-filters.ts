// Adds bloom filters to staged files, for the columns that a table names. DuckDB writes a filter only beside a
// dictionary, which for ids would be larger than the values. So it writes those columns again to a scratch file,
// with a dictionary, and only the filters are taken from there.
import { appendFile, truncate } from 'node:fs/promises';
import type { ColumnMetaData } from 'hyparquet';
import { present } from '../../base/collections.ts';
import { MIB } from '../../base/limits.ts';
import { readRange } from '../../base/files.ts';
import { fileListLiteral, literal } from '../../base/quote.ts';
import { WHOLE_FILE_BYTES } from '../../engine/file-cache.ts';
import type { Session } from '../../engine/session.ts';
import { physical } from '../../protocol/schema/column-mapping.ts';
import type { Definition } from '../../protocol/features.ts';
import { propertyText } from '../../protocol/properties/properties.ts';
import { sameName } from '../../protocol/schema/schema.ts';
import { type FilterPlace, footerBytes, footerWithFilters } from '../../storage/parquet-footer.ts';
import { openLocalParquet } from '../../storage/parquet-object.ts';
import { takesBloomFilter } from '../scan/lookups.ts';

/** The tag of a file that has filters. Its value is `bloomTagOf` at the time. */
export const BLOOM_TAG = 'silt.bloomFilters';

interface Staged {
  localPath: string;
  size: number;
  tags?: Record<string, string | null> | null;
}

/** The physical names of the columns that get filters. */
function filteredColumns(definition: Definition): string[] {
  const { configuration, partitionColumns } = definition.metadata;
  const named = propertyText(configuration, 'silt.bloomFilterColumns').split(',');
  const twins = physical(definition).schema.fields;
  return definition.schema.fields.flatMap(({ name, type }, index) =>
    named.some((one) => sameName(one.trim(), name)) &&
    takesBloomFilter(type) &&
    !partitionColumns.includes(name)
      ? [present(twins[index]).name]
      : [],
  );
}

/** Undefined for a table that asks for no filters. */
export function bloomTagOf(definition: Definition): string | undefined {
  const columns = filteredColumns(definition);
  return columns.length > 0 ? JSON.stringify(columns) : undefined;
}

/** The filter of each of these top-level columns, given by position, for one row group. All nulls get none. */
async function filtersOf(
  session: Session,
  from: string,
  columns: number[],
  first: number,
  rows: number,
): Promise<(Buffer | undefined)[]> {
  const path = session.newPath();
  const { file_size_bytes: size } = await session.row<{ file_size_bytes: bigint }>(`
    COPY (SELECT ${columns.map((index) => `c${index}`).join(', ')} FROM ${from} WHERE file_row_number BETWEEN ${first} AND ${first + rows - 1})
    TO ${literal(path)} (FORMAT parquet, COMPRESSION uncompressed, ROW_GROUP_SIZE ${2 * rows + 4096}, DICTIONARY_SIZE_LIMIT ${rows},
      STRING_DICTIONARY_PAGE_SIZE_LIMIT ${256 * MIB}, RETURN_STATS)`);
  const [group, ...others] = (await openLocalParquet(path, Number(size))).metadata.row_groups;
  // A filter for only some of the rows would hide the others.
  if (!group || others.length > 0 || Number(group.num_rows) !== rows) return [];
  const filterOf = ({
    bloom_filter_offset: offset,
    bloom_filter_length: length,
  }: ColumnMetaData): Promise<Buffer | undefined> =>
    offset && length ? readRange(path, Number(offset), length) : Promise.resolve(undefined);
  return Promise.all(group.columns.map(({ meta_data }) => filterOf(present(meta_data))));
}

/** Puts the filters between the file's pages and its footer, and returns its new size. */
async function addFilters(session: Session, { localPath, size }: Staged, names: string[]): Promise<number> {
  const { metadata, tail } = await openLocalParquet(localPath, size);
  const reader = `read_parquet(${fileListLiteral([localPath])}, hive_partitioning = false)`;
  const stored = (await session.relation(`FROM ${reader}`)).columns.map(({ name }) => name);
  const wanted = names.filter((name) => stored.includes(name));
  if (wanted.length === 0) return size;
  // A column of the table may itself be called file_row_number.
  const from = `${reader} AS stored(${stored.map((_, index) => `c${index}`).join(', ')})`;
  const positions = wanted.map((name) => stored.indexOf(name));
  const pagesEnd = size - footerBytes(tail);
  const [filters, places]: [Buffer[], (FilterPlace | undefined)[][]] = [[], []];
  let [first, offset] = [0, pagesEnd];
  for (const { num_rows: rows, columns } of metadata.row_groups) {
    const own = await session.step(() => filtersOf(session, from, positions, first, Number(rows)));
    first += Number(rows);
    const chunks: (FilterPlace | undefined)[] = [];
    for (const { meta_data: chunk } of columns) {
      const filter = own[wanted.indexOf(chunk?.path_in_schema[0] ?? '')];
      chunks.push(filter && { offset, length: filter.length });
      if (filter) filters.push(filter);
      offset += filter?.length ?? 0;
    }
    places.push(chunks);
  }
  const footer = footerWithFilters(tail, first, places);
  await truncate(localPath, pagesEnd);
  await appendFile(localPath, Buffer.concat([...filters, footer]));
  return offset + footer.length;
}

/** The files as they are with their filters. One that is small enough to be fetched whole needs none. */
export async function withBloomFilters<File extends Staged>(
  session: Session,
  definition: Definition,
  files: File[],
): Promise<File[]> {
  const tag = bloomTagOf(definition);
  if (tag === undefined) return files;
  const done: File[] = [];
  for (const file of files) {
    const size =
      file.size > WHOLE_FILE_BYTES ? await addFilters(session, file, filteredColumns(definition)) : file.size;
    done.push({ ...file, size, tags: { ...file.tags, [BLOOM_TAG]: tag } });
  }
  return done;
}
