// Turns a filter on rows into a filter on files. In doubt, a file is kept.
import { present } from '../../base/collections.ts';
import { literal } from '../../base/quote.ts';
import { physical } from '../../protocol/schema/column-mapping.ts';
import type { Definition } from '../../protocol/features.ts';
import { type DataType, decimalOf, isFloating, type StructField } from '../../protocol/schema/schema.ts';
import { BOUNDS_COVER_NAN } from '../../protocol/statistics.ts';
import { partitionFields, partitionValue } from '../../values/partition-values.ts';
import { sqlOf } from '../../values/sql-types.ts';
import { findTwinPath } from '../../protocol/schema/field-paths.ts';

export type Comparison = '=' | '<>' | '<' | '<=' | '>' | '>=';

/** A condition that every wanted row meets. `values` are SQL of the column's type; with several, any may match. */
export type Filter =
  | { op: 'and' | 'or'; filters: Filter[] }
  | { op: Comparison; path: string[]; values: string[] }
  /** The column's value is among those of a query, which may be many. */
  | { op: 'among'; path: string[]; query: string }
  | { op: 'isNull' | 'isNotNull'; path: string[] };

export const ANY_ROW: Filter = { op: 'and', filters: [] };

/** SQL for what is known of a column in one file. Each part is NULL where it is unknown. */
interface Bounds {
  low: string;
  high: string;
  hasNulls: string;
  hasValues: string;
  /** Brings a constant to the type of `low` and `high`. */
  cast?: string;
}

/** The physical fields on the way to a primitive column, which `path` names as the table shows it. */
function leafAt(type: DataType, twin: DataType, path: readonly string[]): StructField[] | undefined {
  const fields = findTwinPath(type, twin, path);
  const leaf = fields?.at(-1)?.type;
  return typeof leaf === 'string' && leaf !== 'variant' && leaf !== 'void' ? fields : undefined;
}

export function statisticBounds(
  { type, metadata }: StructField,
  statistic: (section: string) => string,
): Bounds {
  const typed = (section: string): string => `TRY_CAST(${statistic(section)} AS ${sqlOf(type)})`;
  const nulls = `TRY_CAST(${statistic('nullCount')} AS BIGINT)`;
  const bounds = {
    low: typed('minValues'),
    high: typed('maxValues'),
    hasNulls: `${nulls} > 0`,
    hasValues: `${nulls} < parsed.numRecords`,
  };
  // A bound logged for a float is not that of the double that the float has since become.
  if (type === 'binary' || (type === 'double' && 'delta.typeChanges' in metadata))
    return { ...bounds, low: 'NULL', high: 'NULL' };
  if (isFloating(type))
    return {
      ...bounds,
      high: `CASE WHEN tags[${literal(BOUNDS_COVER_NAN)}] = 'true' THEN ${bounds.high} END`,
    };
  // A logged time is cut to milliseconds, and a long string to a prefix.
  if (type === 'timestamp')
    return { ...bounds, high: `try(make_timestamptz(epoch_us(${bounds.high}) + 999))` };
  if (type === 'timestamp_ntz')
    return { ...bounds, high: `try(make_timestamp(epoch_us(${bounds.high}) + 999))` };
  if (type === 'string') {
    return {
      ...bounds,
      high: `CASE WHEN length(${bounds.high}) >= 32 THEN left(${bounds.high}, 32) || repeat(chr(1114111), 8) ELSE ${bounds.high} END`,
    };
  }
  if ((decimalOf(type)?.precision ?? 0) <= 15) return bounds;
  // Some writers log a decimal through a double.
  const widened = (section: string, sign: string): string => {
    const value = `TRY_CAST(${statistic(section)} AS DOUBLE)`;
    return `(${value} ${sign} (abs(${value}) * 1e-14 + 1e-300))`;
  };
  return { ...bounds, low: widened('minValues', '-'), high: widened('maxValues', '+'), cast: '::DOUBLE' };
}

function mayMatch(op: Comparison, value: string, { low, high }: Bounds): string {
  if (op === '=') return `(${low} <= ${value} AND ${high} >= ${value})`;
  if (op === '<>') return `(${low} <> ${value} OR ${high} <> ${value})`;
  return `${op.startsWith('<') ? low : high} ${op} ${value}`;
}

/** A query for the rows of `files` (see `liveFiles`), with `isWanted` true where a row of the file may pass `filter`. */
export function filesMatching(definition: Definition, files: string, filter: Filter): string {
  const stored = physical(definition);
  const partitions = partitionFields(stored);
  type Shape = { [name: string]: Shape | string };
  const wanted: Shape = {};
  const joins: string[] = [];

  const boundsOf = (path: string[]): Bounds | undefined => {
    const fields = leafAt(definition.schema, stored.schema, path);
    const leaf = fields?.at(-1);
    if (!fields || !leaf) return undefined;
    if (partitions.includes(leaf)) {
      const value = partitionValue(leaf);
      return { low: value, high: value, hasNulls: `${value} IS NULL`, hasValues: `${value} IS NOT NULL` };
    }
    let shape = wanted;
    for (const { name } of fields.slice(0, -1))
      shape = (Object.hasOwn(shape, name) ? shape[name] : (shape[name] = {})) as Shape;
    shape[leaf.name] = 'VARCHAR';
    return statisticBounds(
      leaf,
      (section) => `parsed.${section}${fields.map(({ name }) => `[${literal(name)}]`).join('')}`,
    );
  };

  const condition = (node: Filter): string => {
    if ('filters' in node)
      return node.filters.length === 0
        ? String(node.op === 'and')
        : `(${node.filters.map(condition).join(` ${node.op} `)})`;
    const bounds = boundsOf(node.path);
    if (!bounds) return 'true';
    if (node.op === 'among') {
      const type = sqlOf(present(leafAt(definition.schema, stored.schema, node.path)?.at(-1)).type);
      const { low, high, hasValues, cast = '' } = bounds;
      if (low === 'NULL') return 'true';
      // The least value from the file's minimum on must not be past its maximum.
      const least = `least_${joins.length}`;
      joins.push(
        `ASOF LEFT JOIN (SELECT TRY_CAST(value AS ${type})${cast} AS ${least} FROM (${node.query}) AS wanted(value)) ON ${low} <= ${least}`,
      );
      return `coalesce(${hasValues} AND (${low} IS NULL OR ${least} IS NOT NULL AND ${least} <= ${high}), true)`;
    }
    if (!('values' in node))
      return `coalesce(${node.op === 'isNull' ? bounds.hasNulls : bounds.hasValues}, true)`;
    const [only, ...others] = node.values.map((value) => `${value}${bounds.cast ?? ''}`);
    const matches =
      others.length === 0
        ? mayMatch(node.op, only ?? 'NULL', bounds)
        : `len(list_filter([${[only, ...others].join(', ')}], lambda wanted: coalesce(${mayMatch(node.op, 'wanted', bounds)}, true))) > 0`;
    return `coalesce(${bounds.hasValues} AND ${matches}, true)`;
  };

  const keep = condition(filter);
  if (Object.keys(wanted).length === 0)
    return `SELECT *, ${keep} AS isWanted FROM ${files} ${joins.join(' ')}`;
  // With a DECIMAL in the shape, DuckDB hands over each number's own digits.
  const shape = { numRecords: 'DECIMAL(38,0)', minValues: wanted, maxValues: wanted, nullCount: wanted };
  return `SELECT *, ${keep} AS isWanted FROM (SELECT *, try(json_transform(stats, ${literal(JSON.stringify(shape))})) AS parsed FROM ${files}) ${joins.join(' ')}`;
}
