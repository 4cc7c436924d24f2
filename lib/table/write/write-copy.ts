// Stages a Parquet file that already has the table's types, without encoding it again. Every value is still read:
// to check it, and since the bounds that a file states may be wrong.
import type { Statistics } from 'hyparquet';
import { sum } from '../../base/collections.ts';
import { fileListLiteral } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { type CopiedColumn, copyParquet } from '../../formats/parquet/copy.ts';
import { mappingMode } from '../../protocol/schema/column-mapping.ts';
import type { Definition } from '../../protocol/features.ts';
import { decimalOf, isTemporal } from '../../protocol/schema/schema.ts';
import { withBloomFilters } from './bloom-filters.ts';
import { checkedRows, ROW_NUMBER } from './rules.ts';
import { type StagedFile, statisticsOf } from './write.ts';

/** Of one column in one row group, or in the whole file. Text is bytes, since a decoder would drop a leading BOM. */
interface Extremes {
  low: Statistics['min'] | null;
  high: Statistics['max'] | null;
  lowText: Uint8Array | null;
  highText: Uint8Array | null;
  nulls: bigint;
  isSound: boolean | null;
}

/** SQL for the row group of `file_row_number`, by halving. */
function groupOf(starts: readonly number[], first = 0, end = starts.length): string {
  if (end - first === 1) return String(first);
  const middle = (first + end) >> 1;
  return `CASE WHEN file_row_number < ${starts[middle]} THEN ${groupOf(starts, first, middle)} ELSE ${groupOf(starts, middle, end)} END`;
}

function extremesOf({ type }: CopiedColumn, index: number): string {
  const [low, high] = [`min(low${index})`, `max(high${index})`];
  const stored = (value: string): string => {
    if (type === 'string') return `encode(${value})`;
    if (type === 'date') return `(${value} - DATE '1970-01-01')::INTEGER`;
    if (type === 'timestamp') return `epoch_us(${value})`;
    return decimalOf(type) ? 'NULL' : value;
  };
  // Other engines hold the years 1 to 9999.
  const isSound = isTemporal(type) ? `${low} >= '0001-01-01' AND ${high} < '10000-01-01'` : 'true';
  return `{'low': ${stored(low)}, 'high': ${stored(high)}, 'lowText': encode(${low}::VARCHAR), 'highText': encode(${high}::VARCHAR),
    'nulls': sum(nulls${index})::BIGINT, 'isSound': ${isSound}} AS c${index}`;
}

/** `columns` are all of the table's, in its order. Undefined leaves the file to `stageFiles`. */
export async function stageCopy(
  session: Session,
  definition: Definition,
  file: { path: string; size: number },
  columns: readonly CopiedColumn[],
): Promise<StagedFile | undefined> {
  if (definition.metadata.partitionColumns.length > 0 || mappingMode(definition) !== 'none') return undefined;
  const localPath = session.newPath();
  const copy = await copyParquet(file, columns, localPath);
  if (!copy) return undefined;
  // With no bounds yet, DuckDB cannot answer from the footer.
  await copy.seal();
  const starts = copy.groupRows.map((_, group, all) => sum(all.slice(0, group)));
  const sql = `SELECT *, (${groupOf(starts)})::UTINYINT AS ${ROW_NUMBER}
    FROM read_parquet(${fileListLiteral([localPath])}, hive_partitioning = false) AS copied(${columns.map((_, index) => `c${index}`).join(', ')})`;
  const aggregates = columns.map(
    (_, index) =>
      `min(c${index}) AS low${index}, max(c${index}) AS high${index}, count(*) - count(c${index}) AS nulls${index}`,
  );
  const found = await session.rows<Record<string, Extremes>>(`
    SELECT ${columns.map(extremesOf).join(', ')}
    FROM (SELECT ${ROW_NUMBER}, ${aggregates.join(', ')} FROM (${checkedRows(definition, { sql, omitted: [] })}) GROUP BY ALL)
    GROUP BY ROLLUP (${ROW_NUMBER}) ORDER BY ${ROW_NUMBER} NULLS FIRST`);
  const [whole = [], ...groups] = found.map((row) => Object.values(row));
  if (groups.length !== starts.length || whole.some(({ isSound }) => isSound === false)) return undefined;

  const size = await copy.seal(
    groups.map((group) =>
      group.map(({ low, high, nulls }) => ({
        null_count: nulls,
        ...(!Number.isNaN(high) && { min_value: low ?? undefined, max_value: high ?? undefined }),
      })),
    ),
  );
  const text = (bytes: Uint8Array | null): string | undefined =>
    bytes ? Buffer.from(bytes).toString() : undefined;
  const bounds = new Map(
    whole.map(({ lowText, highText, high, nulls }, index) => [
      columns[index]?.name,
      { min: text(lowText), max: text(highText), nullCount: Number(nulls), hasNaN: Number.isNaN(high) },
    ]),
  );
  const rows = sum(copy.groupRows);
  const staged = {
    localPath,
    rows,
    size,
    partitionValues: {},
    ...statisticsOf(definition, definition.schema.fields, rows, ([name]) => bounds.get(name)),
  };
  return (await withBloomFilters(session, definition, [staged]))[0];
}
