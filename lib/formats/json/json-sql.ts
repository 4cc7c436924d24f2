// SQL that takes JSON apart without passing a number through a double.
import { literal } from '../../base/quote.ts';

/** DuckDB keeps the text of numbers only while the requested shape has a DECIMAL somewhere in it. */
function exactly(json: string, shape: string): string {
  return `json_transform('{"v":' || ${json} || '}', '{"v":${shape},"exact":"DECIMAL"}').v`;
}

/** An object as a map of JSON texts. NULL where it is no object, or has a key twice. */
export function jsonEntries(json: string): string {
  return exactly(json, '"MAP(VARCHAR, JSON)"');
}

/** The value in a map of `jsonEntries` under whichever of the keys it has. */
export function valueAtAny(entries: string, keys: readonly string[]): string {
  const values = keys.map((key) => `${entries}[${literal(key)}]`).join(', ');
  return keys.length > 1 ? `coalesce(${values})` : values;
}

export function jsonElements(json: string): string {
  return exactly(json, '["JSON"]');
}

/** A string's content; any other value as its JSON text. */
export function jsonScalar(json: string): string {
  const text = `${json}::VARCHAR`;
  return `CASE WHEN NOT starts_with(${text}, '"') THEN ${text}
    WHEN contains(${text}, '\\') THEN json_extract_string(${json}, '$') ELSE (${text})[2:-2] END`;
}
