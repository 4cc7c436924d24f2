// Tells what the log alone says of each column. Delta's statistics are often only bounds, and those are left out.
import { present } from '../../base/collections.ts';
import { literal } from '../../base/quote.ts';
import type { TableName } from '../../catalog/names.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { liveFiles } from '../../log/file-list.ts';
import { physical } from '../../protocol/schema/column-mapping.ts';
import type { DataType, StructField } from '../../protocol/schema/schema.ts';
import { partitionFields, partitionValue } from '../../values/partition-values.ts';
import { sqlOf } from '../../values/sql-types.ts';

/** Writers cut texts and times short, round decimals, and leave out NaN. */
const EXACTLY_LOGGED: DataType[] = ['byte', 'short', 'integer', 'long', 'date'];

/** Each figure is text, which keeps every digit. It is null where the log does not tell it exactly. */
export interface ColumnFigures {
  name: string;
  nulls: string | null;
  min: string | null;
  max: string | null;
  distinct: string | null;
}

export interface ColumnStatistics {
  version: number;
  columns: ColumnFigures[];
}

/** SQL for one file's figures. */
interface FileFigures {
  nulls: string;
  low: string;
  high: string;
}

function fileFigures(field: StructField, isPartition: boolean): FileFigures {
  const hasRange = EXACTLY_LOGGED.includes(field.type) || (isPartition && field.type === 'string');
  if (isPartition) {
    const value = partitionValue(field);
    const bound = hasRange ? value : 'NULL';
    return { nulls: `CASE WHEN ${value} IS NULL THEN records ELSE 0 END`, low: bound, high: bound };
  }
  if (typeof field.type !== 'string') return { nulls: 'NULL::BIGINT', low: 'NULL', high: 'NULL' };
  const logged = (section: string, type: string): string =>
    `TRY_CAST(parsed.${section}[${literal(field.name)}] AS ${type})`;
  const bound = (section: string): string => (hasRange ? logged(section, sqlOf(field.type)) : 'NULL');
  return { nulls: logged('nullCount', 'BIGINT'), low: bound('minValues'), high: bound('maxValues') };
}

/** One file that does not tell a figure leaves it unknown for the table. */
function tableFigures(field: StructField, isPartition: boolean): string {
  const { nulls, low, high } = fileFigures(field, isPartition);
  const ifAllTell = (tells: string, figure: string): string =>
    `(CASE WHEN bool_and(coalesce(isWhole AND (${tells}), false)) THEN ${figure} END)::VARCHAR`;
  return `{'nulls': ${ifAllTell(`(${nulls}) IS NOT NULL`, `sum(${nulls})`)},
    'min': ${ifAllTell(`${low} IS NOT NULL OR (${nulls}) = records`, `min(${low})`)},
    'max': ${ifAllTell(`${high} IS NOT NULL OR (${nulls}) = records`, `max(${high})`)},
    'distinct': ${ifAllTell(String(isPartition && low !== 'NULL'), `count(DISTINCT ${low})`)}}`;
}

export async function columnStatisticsOf(resolver: Resolver, name: TableName): Promise<ColumnStatistics> {
  const { table, latest: snapshot } = await resolver.readTable(name);
  const stored = physical(snapshot);
  const partitions = partitionFields(stored);
  const texts = Object.fromEntries(stored.schema.fields.map((field) => [field.name, 'VARCHAR']));
  // With a DECIMAL in the shape, DuckDB hands over each number's own digits.
  const shape = {
    numRecords: 'DECIMAL(38,0)',
    tightBounds: 'BOOLEAN',
    minValues: texts,
    maxValues: texts,
    nullCount: texts,
  };
  const figures = stored.schema.fields.map((field) => tableFigures(field, partitions.includes(field)));
  const { found } = await table.engine.withSession(undefined, async (session) =>
    session.row<{ found: string }>(`
      SELECT to_json([${figures.join(', ')}])::VARCHAR AS found FROM (
        SELECT *, parsed.numRecords::BIGINT AS records,
          records > 0 AND deletionVector.storageType IS NULL AND coalesce(parsed.tightBounds, true) AS isWhole
        FROM (SELECT *, try(json_transform(stats, ${literal(JSON.stringify(shape))})) AS parsed
          FROM ${await liveFiles(session, snapshot)}))
      WHERE records IS DISTINCT FROM 0`),
  );
  const all = JSON.parse(found) as Omit<ColumnFigures, 'name'>[];
  return {
    version: snapshot.version,
    columns: snapshot.schema.fields.map((field, index) => ({ name: field.name, ...present(all[index]) })),
  };
}
