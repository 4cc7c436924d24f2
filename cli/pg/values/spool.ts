// Has DuckDB write a result to the scratch disk in the text format of PostgreSQL's COPY.
import { literal } from '../../../lib/base/quote.ts';
import type { Session } from '../../../lib/engine/session.ts';
import { byPosition, type Relation, type SqlType } from '../../../lib/engine/types.ts';
import { displayText } from '../../../lib/values/value-text.ts';
import { Rows } from './rows.ts';
import { pgColumn, pgTypeOf } from './types.ts';

const OPTIONS = "FORMAT csv, HEADER false, QUOTE '', ESCAPE '', DELIMITER E'\\t', NULLSTR '\\N'";

function replacing(text: string, pairs: [string, string][]): string {
  return pairs.reduce((sql, [from, to]) => `replace(${sql}, ${literal(from)}, ${literal(to)})`, text);
}

/** DuckDB writes the era after the date, and PostgreSQL at the very end. */
function timeText(value: string, plain: string, zone: string): string {
  return `CASE WHEN NOT isfinite(${value}) THEN ${value}::VARCHAR
    WHEN ${value} >= '0001-01-01 00:00:00+00' THEN ${plain}::VARCHAR${zone && ` || '${zone}'`}
    ELSE replace(${plain}::VARCHAR, ' (BC)', '') || '${zone} BC' END`;
}

/** The value as PostgreSQL prints it. */
function pgText(value: string, type: SqlType): string {
  const { scalar, isArray } = pgTypeOf(type);
  if (isArray && type.kind === 'list') {
    const text = replacing(pgText('item', type.element), [
      ['\\', '\\\\'],
      ['"', '\\"'],
    ]);
    const isBare = /^(bool|int|float|numeric)/.test(scalar);
    const item = `coalesce(${isBare ? text : `'"' || ${text} || '"'`}, 'NULL')`;
    const items = `list_aggregate(list_transform(${value}, lambda item: ${item}), 'string_agg', ',')`;
    return `CASE WHEN len(${value}) = 0 THEN '{}' ELSE '{' || ${items} || '}' END`;
  }
  switch (scalar) {
    case 'bool':
      return `CASE ${value} WHEN true THEN 't' WHEN false THEN 'f' END`;
    case 'bytea':
      return `'\\x' || lower(hex(${value}))`;
    case 'float4':
    case 'float8':
      return `CASE WHEN isfinite(${value}) THEN ${value}::VARCHAR WHEN isnan(${value}) THEN 'NaN'
        WHEN ${value} > 0 THEN 'Infinity' WHEN ${value} < 0 THEN '-Infinity' END`;
    case 'numeric':
      // DuckDB leaves out the zero before the point where a type has no digit there.
      return type.kind === 'scalar' && /^DECIMAL\((\d+),\1\)$/.test(type.name)
        ? `regexp_replace(${value}::VARCHAR, '^(-?)\\.', '\\10.')`
        : `${value}::VARCHAR`;
    case 'date':
    case 'timestamp':
      return timeText(value, value, '');
    case 'timestamptz':
      return timeText(value, `make_timestamp(epoch_us(${value}))`, '+00');
    case 'interval':
      return `replace(${value}::VARCHAR, 'month', 'mon')`;
    case 'json':
      return displayText(value, type);
    default:
      return `${value}::VARCHAR`;
  }
}

function cellSql(value: string, type: SqlType): string {
  const { scalar, isArray } = pgTypeOf(type);
  if (!isArray && !['text', 'json', 'bytea'].includes(scalar)) return pgText(value, type);
  return replacing(pgText(value, type), [
    ['\\', '\\\\'],
    ['\t', '\\t'],
    ['\n', '\\n'],
    ['\r', '\\r'],
  ]);
}

/** Runs the query to its end, so a slow client holds a file, and neither memory nor a place in the engine. */
export async function spool(session: Session, relation: Relation): Promise<Rows> {
  const cells = relation.columns.map(({ type }, index) => cellSql(`c${index}`, type));
  const path = session.newPath();
  await session.run(
    `COPY (SELECT ${cells.join(', ')} FROM ${byPosition(relation)}) TO ${literal(path)} (${OPTIONS})`,
  );
  // The session removes the file's name as it ends. The open file lasts until the rows are closed.
  return Rows.inFile(relation.columns.map(pgColumn), path);
}
