// Spark's get_json_object.
import { bound, literal } from '../../../base/quote.ts';
import type { FunctionCall } from '../../check.ts';
import { byConstant, refusing } from './macro.ts';

const INSTEAD = "text ->> '$.path', or json_extract";
const STEP = /\.([^.[\]*?'"\\\s]+)|\['([^*?'"\\]+)'\]|\[(\d+)\]/gu;
const STRING = String.raw`"(?:[^"\\]|\\.)*"`;
/** Outside strings, DuckDB allows these and Spark does not. */
const NOT_JSON = String.raw`(?i),\s*[}\]]|nan|inf`;
/** Spark also reads single quotes, and control characters in a string. */
const LENIENT = String.raw`[{\[,:]\s*'|^[^"]*(?:${STRING}[^"]*)*"(?:[^"\\]|\\.)*[\x00-\x1f]`;
/** Java writes such a number with an exponent. */
const LARGE_OR_SMALL = String.raw`\d{8}\.|(?:^|\D)0\.000|\de`;

function pathOf(text: string): string | undefined {
  if (text.replace(STEP, '') !== '$') return undefined;
  return text.replace(STEP, (step, name?: string, quoted?: string) =>
    (name ?? quoted) ? `."${name ?? quoted}"` : step,
  );
}

function withoutStrings(json: string): string {
  return `regexp_replace(${json}, ${literal(STRING)}, '', 'g')`;
}

/** Within an object or array, Spark escapes each character that takes two units of UTF-16. */
function withSurrogates(json: string): string {
  const wide = String.raw`\x{10000}-\x{10FFFF}`;
  const escaped = String.raw`printf('\u%X\u%X', 55232 + unicode(piece) // 1024, 56320 + unicode(piece) % 1024)`;
  return `array_to_string(list_transform(regexp_extract_all(${json}, '[${wide}]|[^${wide}]+'),
    lambda piece: CASE WHEN unicode(piece) > 65535 THEN ${escaped} ELSE piece END), '')`;
}

function extracted(path: string): string {
  const refusal = (text: string): string => refusing('get_json_object', `left(${text}, 100)`, INSTEAD);
  // Spark stops at the end of the first value, whatever follows it.
  const hasTail = `list_bool_or(list_transform(range(1, length(doc)), lambda n: CASE WHEN doc[n] IN ('}', ']') THEN json_valid(doc[:n]) END))`;
  const found = bound(
    'found',
    `json_extract(doc, ${literal(path)})`,
    () =>
      `CASE WHEN regexp_matches(${withoutStrings('found')}, ${literal(LARGE_OR_SMALL)}) THEN ${refusal('found')} WHEN json_type(found) IN ('OBJECT', 'ARRAY') THEN ${withSurrogates('found::VARCHAR')} ELSE found ->> '$' END`,
  );
  return bound(
    'doc',
    'x::VARCHAR',
    () => `CASE
      WHEN NOT json_valid(doc) THEN CASE WHEN regexp_matches(doc, ${literal(LENIENT)}) OR ${hasTail} THEN ${refusal('doc')} END
      WHEN NOT regexp_matches(${withoutStrings('doc')}, ${literal(NOT_JSON)}) THEN ${found} END`,
  );
}

export function getJsonObject(calls: FunctionCall[]): string {
  return `(x, p) AS ${byConstant(calls, INSTEAD, (text) => {
    const path = pathOf(text);
    return path && extracted(path);
  })}`;
}
