import { limitExceeded, MIB } from '../base/limits.ts';
import { identifier, literal } from '../base/quote.ts';
import type { Session } from '../engine/session.ts';
import type { Add } from '../protocol/actions.ts';
import type { Definition } from '../protocol/features.ts';
import { indexedColumnCount } from '../protocol/properties.ts';
import { struct, type StructType } from '../protocol/schema.ts';
import {
  BOUNDS_COVER_NAN,
  type ColumnBounds,
  hasFloatingLeaf,
  serializeStatistics,
} from '../protocol/statistics.ts';
import { partitionFields, serializePartitionValue } from './partition-values.ts';
import { checkedRows } from './rules.ts';

/** DuckDB keeps the order of rows only within one file, so an input is split only when it is large. */
const SINGLE_FILE_INPUT_BYTES = 512 * MIB;
const TARGET_FILE_BYTES = 128 * MIB;
/** Giving up on a dictionary sooner than DuckDB would saves much time for little space. */
const DICTIONARY_ENTRIES = 8192;
const PARTITION_ID = '"silt partition"';

/** A data file on the scratch disk, which no log names yet. */
export interface StagedFile extends Pick<Add, 'partitionValues' | 'size' | 'stats' | 'tags'> {
  localPath: string;
  rows: number;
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

/** Holds the rows in a table, to count their partitions before any file is made. */
async function partitioned(
  session: Session,
  definition: Definition,
  rows: string,
): Promise<{ table: string; values: Map<string, (string | null)[]> }> {
  const table = session.newName('rows');
  const limit = session.limits.partitionsPerWrite;
  const values = `[${partitionFields(definition)
    .map(({ name, type }) => serializePartitionValue(identifier(name), type))
    .join(', ')}]`;
  await session.run(`CREATE TEMP TABLE ${table} AS ${rows}`);
  const partitions = await session.rows<{ id: string; texts: (string | null)[] }>(
    `SELECT md5(to_json(texts)) AS id, texts FROM (SELECT DISTINCT ${values} AS texts FROM ${table} LIMIT ${limit + 1})`,
  );
  if (partitions.length > limit) {
    throw limitExceeded(
      'The number of partitions in one write',
      limit,
      'Partition by a coarser column, or write in parts.',
    );
  }
  return {
    table: `(SELECT *, md5(to_json(${values})) AS ${PARTITION_ID} FROM ${table})`,
    values: new Map(partitions.map(({ id, texts }) => [id, texts])),
  };
}

function storedSchema(definition: Definition): StructType {
  const partitions = partitionFields(definition);
  return struct(definition.schema.fields.filter((field) => !partitions.includes(field)));
}

export function statisticsOf(
  definition: Definition,
  rows: number,
  bounds: (path: string[]) => ColumnBounds | undefined,
): Pick<Add, 'stats' | 'tags'> {
  const stored = storedSchema(definition);
  return {
    stats: serializeStatistics(stored, indexedColumnCount(definition.metadata.configuration), rows, bounds),
    tags: hasFloatingLeaf(stored) ? { [BOUNDS_COVER_NAN]: 'true' } : undefined,
  };
}

/** Checks `input` (see `checkedRows`) and writes it as Parquet. `inputBytes` is a rough size. */
export async function stageFiles(
  session: Session,
  definition: Definition,
  input: string,
  inputBytes: number,
): Promise<StagedFile[]> {
  const partitions = partitionFields(definition);
  const options = [
    'FORMAT parquet',
    'COMPRESSION snappy',
    'WRITE_BLOOM_FILTER false',
    `DICTIONARY_SIZE_LIMIT ${DICTIONARY_ENTRIES}`,
    'RETURN_STATS',
  ];
  if (inputBytes > SINGLE_FILE_INPUT_BYTES) options.push(`FILE_SIZE_BYTES ${TARGET_FILE_BYTES}`);
  let rows = checkedRows(definition, input);
  const split = partitions.length > 0 ? await partitioned(session, definition, rows) : undefined;
  if (split) {
    rows = `SELECT * EXCLUDE (${partitions.map(({ name }) => identifier(name)).join(', ')}) FROM ${split.table}`;
    options.push(`PARTITION_BY (${PARTITION_ID})`);
  }
  const written = await session.rows<WrittenFile>(
    `COPY (${rows}) TO ${literal(session.newPath())} (${options.join(', ')})`,
  );
  return written
    .filter(({ count }) => count > 0n)
    .map(
      ({ filename, count, file_size_bytes: size, column_statistics: statistics, partition_keys: keys }) => {
        const texts = split?.values.get(Object.values(keys ?? {})[0] ?? '') ?? [];
        return {
          localPath: filename,
          rows: Number(count),
          size: Number(size),
          partitionValues: Object.fromEntries(
            partitions.map(({ name }, index) => [name, texts[index] ?? null]),
          ),
          ...statisticsOf(definition, Number(count), (path) =>
            boundsOf(statistics[path.map(identifier).join('.')]),
          ),
        };
      },
    );
}
