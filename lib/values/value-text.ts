// SQL that prints values with every digit. DuckDB's own JSON passes decimals through a double.
import { assertLambdaDepth } from '../base/limits.ts';
import { literal } from '../base/quote.ts';
import { scalar, type SqlType } from '../engine/types.ts';
import { isFloating, isNumeric } from '../protocol/schema/schema.ts';
import { INSTANT, member, toDeltaType } from './sql-types.ts';

/** COPY options that write one text column as bare lines. */
export const AS_LINES = "FORMAT csv, HEADER false, QUOTE '', ESCAPE '', DELIMITER E'\\x01'";

export function isTimestamp(typeName: string): boolean {
  return typeName.startsWith('TIMESTAMP');
}

/** ISO 8601. An instant is in UTC, and ends in `Z`; a time with no zone has none. */
export function timestampText(value: string, typeName: string): string {
  const inUtc = typeName === INSTANT ? `${value}::TIMESTAMP` : value;
  const zone = toDeltaType(scalar(typeName)) === 'timestamp' ? 'Z' : '';
  return `regexp_replace(${inUtc}::VARCHAR, ' (\\d\\d:[\\d:.]+)(\\+00)?$', 'T\\1${zone}')`;
}

/** The type with each zoneless timestamp taken for an instant, which is how DuckDB reads Spark's INT96. */
export function asInstants(type: SqlType): SqlType {
  if (type.kind !== 'struct')
    return type.kind === 'scalar' && type.name === 'TIMESTAMP' ? scalar(INSTANT) : type;
  return { ...type, fields: type.fields.map((child) => ({ ...child, type: asInstants(child.type) })) };
}

/** A value as one piece of text: JSON where it is nested, base64 where it is binary. */
export function displayText(value: string, type: SqlType): string {
  if (type.kind !== 'scalar') return `nullif(${jsonText(value, type)}, 'null')`;
  if (isTimestamp(type.name)) return timestampText(value, type.name);
  if (type.name === 'VARIANT') return `${value}::JSON::VARCHAR`;
  return type.name === 'BLOB' ? `to_base64(${value})` : `${value}::VARCHAR`;
}

export function jsonObject(members: [name: string, json: string][]): string {
  const parts = members.flatMap(([name, json], index) => [
    literal(`${index > 0 ? ',' : ''}${JSON.stringify(name)}:`),
    json,
  ]);
  return `concat(${["'{'", ...parts, "'}'"].join(', ')})`;
}

/** A value as JSON text, which is never SQL's NULL. JSON has no NaN or infinity, so those are strings. */
export function jsonText(value: string, type: SqlType, depth = 0): string {
  const name = `part_${depth}`;
  const quoted = (text: string): string => `to_json(${text})::VARCHAR`;
  const joined = (list: string, item: string): string =>
    `CASE WHEN len(${list}) = 0 THEN '' ELSE list_aggregate(list_transform(${list}, lambda ${name}: ${item}), 'string_agg', ',') END`;
  if (type.kind === 'list' || type.kind === 'map') assertLambdaDepth(depth);
  let json: string;
  if (type.kind === 'list') {
    json = `'[' || ${joined(value, jsonText(name, type.element, depth + 1))} || ']'`;
  } else if (type.kind === 'map') {
    const entry = `${quoted(displayText(`${name}.key`, type.key))} || ':' || ${jsonText(`${name}.value`, type.value, depth + 1)}`;
    json = `'{' || ${joined(`map_entries(${value})`, entry)} || '}'`;
  } else if (type.kind === 'struct') {
    const members = type.fields.map((child, index): [string, string] => [
      child.name || `_${index + 1}`,
      jsonText(member(value, child.name, index), child.type, depth),
    ]);
    json = `CASE WHEN ${value} IS NOT NULL THEN ${jsonObject(members)} END`;
  } else {
    const delta = toDeltaType(type);
    const text = displayText(value, type);
    if (isFloating(delta)) {
      json = `CASE WHEN isfinite(${value}) THEN ${text} WHEN isnan(${value}) THEN '"NaN"'
        WHEN ${value} > 0 THEN '"Infinity"' WHEN ${value} < 0 THEN '"-Infinity"' END`;
    } else if (/^DECIMAL\((\d+),\1\)$/.test(type.name)) json = `regexp_replace(${text}, '^(-?)\\.', '\\10.')`;
    else if (type.name === 'JSON' || type.name === 'VARIANT')
      json = `regexp_replace(${text}, '[\\r\\n]', ' ', 'g')`;
    else json = isNumeric(delta) || delta === 'boolean' ? text : quoted(text);
  }
  return `coalesce(${json}, 'null')`;
}
