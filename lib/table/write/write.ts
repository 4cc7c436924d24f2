// Writes a relation to Parquet files on the scratch disk, with their partitions and statistics.
import { sum } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import { limitExceeded, MIB } from '../../base/limits.ts';
import { identifier, literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { Add } from '../../protocol/actions.ts';
import { mappingMode, physical } from '../../protocol/schema/column-mapping.ts';
import { type Definition, writerFeatures } from '../../protocol/features.ts';
import { indexedColumnCount } from '../../protocol/properties/properties.ts';
import { containsType, struct, type StructField } from '../../protocol/schema/schema.ts';
import {
  BOUNDS_COVER_NAN,
  type ColumnBounds,
  hasFloatingLeaf,
  serializeStatistics,
} from '../../protocol/statistics.ts';
import { partitionFields, serializePartitionValue } from '../../values/partition-values.ts';
import { fieldIdsOf, toStored } from '../../values/stored-values.ts';
import { withBloomFilters } from './bloom-filters.ts';
import { afterFilling, type InputRows } from './filled-columns.ts';
import { isOriginField } from './origins.ts';
import { checkedRows } from './rules.ts';

/** DuckDB keeps the order of rows only within one file, so an input is split only when it is large. */
export const SINGLE_FILE_INPUT_BYTES = 512 * MIB;
export const TARGET_FILE_BYTES = 128 * MIB;
/** Giving up on a dictionary sooner than DuckDB would saves much time for little space. */
const DICTIONARY_ENTRIES = 8192;
/** DuckDB sets aside room for each column's whole dictionary before it sees a row. This is for all of them together. */
const SMALL_INPUT_ENTRIES = 2 ** 18;
const PARTITION_ID = '"silt partition"';

/** A data file on the scratch disk, which no log names yet. */
export interface StagedFile extends Pick<Add, 'partitionValues' | 'size' | 'stats' | 'tags'> {
  localPath: string;
  rows: number;
  /** Its CRC-32, where its writer worked that out. */
  checksum?: string;
}

export interface StagedFiles {
  files: StagedFile[];
  /** The table after them: an identity column has moved on. */
  definition: Definition;
}

/** For rows that have no partition column. SQL over the stored columns: which file a row goes to, and where in it. */
export interface WriteLayout {
  file: string;
  order?: string;
}

interface WrittenFile {
  filename: string;
  count: bigint;
  file_size_bytes: bigint;
  column_statistics: Record<string, Record<string, string>>;
  partition_keys: Record<string, string> | null;
}

function boundsOf(statistics: Record<string, string> | undefined): ColumnBounds | undefined {
  if (!statistics) return undefined;
  const { min, max, null_count: nulls, has_nan: hasNaN } = statistics;
  return { min, max, nullCount: nulls === undefined ? undefined : Number(nulls), hasNaN: hasNaN === 'true' };
}

/** `stored` are the physical fields in the file. Where a table picks columns for statistics, all of them get some. */
export function statisticsOf(
  { protocol, metadata: { configuration } }: Definition,
  stored: StructField[],
  rows: number,
  bounds: (path: string[]) => ColumnBounds | undefined,
): Pick<Add, 'stats' | 'tags'> {
  const picksColumns =
    'delta.dataSkippingStatsColumns' in configuration || writerFeatures(protocol).includes('clustering');
  return {
    stats: serializeStatistics(
      struct(stored.filter((field) => !isOriginField(field))),
      picksColumns ? Number.POSITIVE_INFINITY : indexedColumnCount(configuration),
      rows,
      bounds,
    ),
    tags: hasFloatingLeaf(struct(stored)) ? { [BOUNDS_COVER_NAN]: 'true' } : undefined,
  };
}

/** Holds the rows in a table, to count their partitions before any file is made. */
async function partitioned(
  session: Session,
  values: string[],
  rows: string,
): Promise<{ from: string; id: string; texts: Map<string, (string | null)[]> }> {
  const limit = session.limits.partitionsPerWrite;
  const from = await session.temporary(rows);
  const partitions = await session.rows<{ id: string; texts: (string | null)[] }>(
    `SELECT md5(to_json(texts)) AS id, texts FROM (SELECT DISTINCT [${values.join(', ')}] AS texts FROM ${from} LIMIT ${limit + 1})`,
  );
  if (partitions.length > limit) {
    throw limitExceeded(
      'The number of partitions in one write',
      limit,
      'Partition by a coarser column, or write in parts.',
    );
  }
  return {
    from,
    id: `md5(to_json([${values.join(', ')}]))`,
    texts: new Map(partitions.map(({ id, texts }) => [id, texts])),
  };
}

interface FileColumn {
  /** The physical field. */
  field: StructField;
  value: string;
}

/** A column that is not in a file reads as null, which is the only way that DuckDB can write some. */
function fileColumns(definition: Definition, omitted: readonly string[]): FileColumn[] {
  const twins = physical(definition).schema.fields;
  const partitions = partitionFields(definition);
  return definition.schema.fields.flatMap((logical, index) => {
    const { name, type } = logical;
    const field = twins[index] ?? logical;
    const hasVariant = containsType(type, 'variant');
    if (partitions.includes(logical) || type === 'void' || (hasVariant && omitted.includes(name))) return [];
    if (hasVariant && type !== 'variant') {
      throw new SiltError(
        'unsupported_feature',
        `Siltlake cannot write a variant inside another type. Leave the column ${name} out.`,
      );
    }
    return [{ field, value: toStored(`c${index}`, type, field.type) }];
  });
}

function copyOptions(definition: Definition, stored: StructField[], inputBytes: number): string[] {
  // A dictionary pays only where values repeat, and so has an entry for far fewer than each byte.
  const entries = Math.ceil(Math.max(SMALL_INPUT_ENTRIES, inputBytes / 16) / stored.length);
  const options = [
    'FORMAT parquet',
    'COMPRESSION snappy',
    'WRITE_BLOOM_FILTER false',
    `DICTIONARY_SIZE_LIMIT ${Math.min(DICTIONARY_ENTRIES, entries)}`,
    'RETURN_STATS',
  ];
  const variants = stored
    .filter(({ type }) => type === 'variant')
    .map(({ name }) => `${identifier(name)}: 'NULL'`);
  if (variants.length > 0) options.push(`SHREDDING {${variants.join(', ')}}`);
  if (mappingMode(definition) !== 'none')
    options.push(`FIELD_IDS {${fieldIdsOf(struct(stored)).join(', ')}}`);
  return options;
}

/** Fills, checks and writes rows as Parquet. `inputBytes` is a rough size. */
export async function stageFiles(
  session: Session,
  definition: Definition,
  input: InputRows,
  inputBytes: number,
  fileBytes?: number,
): Promise<StagedFiles> {
  const files = await writeFiles(session, definition, checkedRows(definition, input), inputBytes, {
    omitted: input.omitted,
    fileBytes,
  });
  return { files, definition: afterFilling(definition, input, sum(files.map((file) => file.rows))) };
}

interface WriteHints extends Partial<Pick<InputRows, 'omitted'>> {
  layout?: WriteLayout;
  /** To keep the order of rows that come out of a join, DuckDB would write on one core. */
  mayReorder?: boolean;
  /** A new file is begun once one has about this size. */
  fileBytes?: number;
}

/** Writes rows that are known to be sound: a query with the table's columns as `c0`, `c1`… */
export async function writeFiles(
  session: Session,
  definition: Definition,
  rows: string,
  inputBytes: number,
  { omitted = [], layout, mayReorder, fileBytes }: WriteHints = {},
): Promise<StagedFile[]> {
  const columns = fileColumns(definition, omitted);
  if (columns.length === 0)
    throw new SiltError('unsupported_feature', 'No column of these rows can be stored in a data file.');
  const stored = columns.map(({ field }) => field);
  const select = columns.map(({ field, value }) => `${value} AS ${identifier(field.name)}`);
  const options = copyOptions(definition, stored, inputBytes);
  const splitBytes = fileBytes ?? (inputBytes > SINGLE_FILE_INPUT_BYTES ? TARGET_FILE_BYTES : undefined);
  if (splitBytes) options.push(`FILE_SIZE_BYTES ${splitBytes}`);
  if (mayReorder) options.push('PRESERVE_ORDER false');
  const values = partitionFields(definition).map((field) =>
    serializePartitionValue(`c${definition.schema.fields.indexOf(field)}`, field.type),
  );
  const split = values.length > 0 ? await partitioned(session, values, rows) : undefined;
  if (split) {
    select.push(`${split.id} AS ${PARTITION_ID}`);
    options.push(`PARTITION_BY (${PARTITION_ID})`);
  }
  let query = `SELECT ${select.join(', ')} FROM ${split?.from ?? `(${rows})`} AS checked`;
  if (layout) {
    query = `SELECT *, ${layout.file} AS ${PARTITION_ID} FROM (${query})`;
    options.push(`PARTITION_BY (${PARTITION_ID})`, ...(layout.order ? [`ORDER_BY (${layout.order})`] : []));
  }
  const written = await session.rows<WrittenFile>(
    `COPY (${query}) TO ${literal(session.newPath())} (${options.join(', ')})`,
  );
  const partitionNames = partitionFields(physical(definition)).map(({ name }) => name);
  const files = written
    .filter(({ count }) => count > 0n)
    .map(
      ({
        filename,
        count,
        file_size_bytes: size,
        column_statistics: statistics,
        partition_keys: keys,
      }): StagedFile => {
        const texts = split?.texts.get(Object.values(keys ?? {})[0] ?? '') ?? [];
        return {
          localPath: filename,
          rows: Number(count),
          size: Number(size),
          partitionValues: Object.fromEntries(
            partitionNames.map((name, index) => [name, texts[index] ?? null]),
          ),
          ...statisticsOf(definition, stored, Number(count), (path) =>
            boundsOf(statistics[path.map(identifier).join('.')]),
          ),
        };
      },
    );
  return withBloomFilters(session, definition, files);
}
