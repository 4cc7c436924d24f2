// SQL that converts JSON text to a column's type.
import { fitsDouble } from './text-numbers.ts';
import { present } from '../../base/collections.ts';
import { bound, literal } from '../../base/quote.ts';
import {
  columnName,
  type DataType,
  type PrimitiveType,
  sameName,
  type StructType,
  typeName,
} from '../../protocol/schema/schema.ts';
import { convertText } from './convert-text.ts';
import { jsonElements, jsonEntries, jsonScalar, valueAtAny } from '../json/json-sql.ts';
import { raiseMisfit } from './misfit.ts';
import { Kind, merge, type Observed, valuesOf } from '../observe/observed.ts';
import { provisionalFor, inside, type Place } from './reading.ts';
import { type Named, Scope } from '../../values/scope.ts';
import { packed, sqlOf } from '../../values/sql-types.ts';

/** True, or a misfit: `entries` was made from an object with no key outside `keys`, and none twice. */
export function checkEntries(
  json: string,
  entries: string,
  keys: string[] | undefined,
  type: string,
  { path, row }: Place,
): string {
  const known = `${literal(keys ?? [])}::VARCHAR[]`;
  const unknownKey = `list_filter(map_keys(${entries}), lambda spelled: NOT list_contains(${known}, spelled))[1]`;
  return `CASE WHEN NOT starts_with(${json}::VARCHAR, '{') THEN ${raiseMisfit({ problem: 'type', path, type }, json, row)}
    WHEN ${entries} IS NULL THEN ${raiseMisfit({ problem: 'repeatedKey', path }, json, row)}
    WHEN ${keys ? `list_has_all(${known}, map_keys(${entries}))` : 'true'} THEN true
    ELSE ${raiseMisfit({ problem: 'unknownField', path }, unknownKey, row)} END`;
}

/** Conditions that hold, or raise a misfit: the object spells each of these fields in only one of its ways. */
export function checkSpellings(
  json: string,
  entries: string,
  fields: string[][],
  { path, row }: Place,
): string[] {
  return fields
    .filter((spellings) => spellings.length > 1)
    .map(
      (spellings) => `CASE WHEN len(list_intersect(map_keys(${entries}), ${literal(spellings)})) > 1
        THEN ${raiseMisfit({ problem: 'repeatedKey', path }, json, row)} ELSE true END`,
    );
}

/** The ways in which the file spells each field. Where nothing is known of that, the field's own name is tried. */
export function keysFor({ fields }: StructType, observed: Observed | undefined): string[][] {
  const spelled = [...(observed?.fields?.keys() ?? [])];
  return fields.map(({ name }) => {
    const keys = spelled.filter((key, index) => sameName(columnName(key, index), name));
    return keys.length > 0 ? keys : [name];
  });
}

function convertLeaf(json: string, type: PrimitiveType, { path, row }: Place): string {
  if (type === 'string') return jsonScalar(json);
  if (type === 'variant') {
    // DuckDB would pass a long fraction, or a whole number past 64 bits, through a double.
    const numbers = `regexp_replace(${json}::VARCHAR, '"(\\\\.|[^"\\\\])*"', '', 'g')`;
    const isLossy = `len(list_filter(regexp_extract_all(${numbers}, '[\\d.]{16,}([eE][-+]?\\d+)?'), lambda digits:
      TRY_CAST(digits AS BIGINT)::VARCHAR IS DISTINCT FROM digits AND NOT ${fitsDouble('digits', 'TRY_CAST(digits AS DOUBLE)')})) > 0`;
    return `CASE WHEN ${isLossy} THEN ${raiseMisfit({ problem: 'type', path, type }, json, row)} ELSE ${json}::JSON::VARIANT END`;
  }
  const isRepeated = `starts_with(${json}::VARCHAR, '{') AND ${jsonEntries(json)} IS NULL`;
  return `CASE WHEN ${isRepeated} THEN ${raiseMisfit({ problem: 'repeatedKey', path }, json, row)}
    WHEN ${json}::VARCHAR <> '{}' THEN ${raiseMisfit({ problem: 'type', path, type }, json, row)} ELSE ${json}::VARCHAR END`;
}

/** JSON's `1e5` is a number, but among strings it could be a code. */
function scalarPlace(place: Place, observed: Observed | undefined): Place {
  const isNumber = !((observed?.kinds ?? 0) & Kind.text);
  return { ...provisionalFor(place, observed), reading: { ...place.reading, isNumber } };
}

function convertIn(
  scope: Scope,
  from: Named,
  type: DataType,
  observed: Observed | undefined,
  place: Place,
): string {
  const { sql: json } = from;
  if (type === 'string' || type === 'void' || type === 'variant') return convertLeaf(json, type, place);
  if (typeof type === 'string')
    return convertText(scope.name(jsonScalar(json), from).sql, type, scalarPlace(place, observed));
  let value: string;
  if (type.type === 'array') {
    const inner = new Scope(scope.depth + 1);
    const element = convertIn(
      inner,
      inner.item,
      type.elementType,
      observed?.element,
      inside(place, 'element'),
    );
    value = `CASE WHEN starts_with(${json}::VARCHAR, '[') THEN ${inner.over(jsonElements(json), element)}
      ELSE ${raiseMisfit({ problem: 'type', path: place.path, type: typeName(type) }, json, place.row)} END`;
  } else if (type.type === 'map') {
    const entries = scope.name(jsonEntries(json), from).sql;
    const inner = new Scope(scope.depth + 1);
    const key = convertText(
      `${inner.item.sql}.key`,
      typeof type.keyType === 'string' ? type.keyType : 'string',
      inside(place, 'key'),
    );
    const item = convertIn(
      inner,
      { sql: `${inner.item.sql}.value`, step: 0 },
      type.valueType,
      observed && valuesOf(observed),
      inside(place, 'value'),
    );
    const map = `map_from_entries(${inner.over(`map_entries(${entries})`, `{'key': ${key}, 'value': ${item}}`)})`;
    value = `CASE WHEN ${checkEntries(json, entries, undefined, typeName(type), place)} THEN ${map} END`;
  } else {
    const entries = scope.name(jsonEntries(json), from);
    const keys = keysFor(type, observed);
    const members = type.fields.map((child, index): [string, string] => {
      const spellings = present(keys[index]);
      const member = { sql: valueAtAny(entries.sql, spellings), step: entries.step };
      const seen = spellings.flatMap((key) => observed?.fields?.get(key) ?? []);
      return [
        child.name,
        convertIn(
          scope,
          member,
          child.type,
          seen.length > 0 ? seen.reduce(merge) : undefined,
          inside(place, child.name),
        ),
      ];
    });
    const checks = [
      checkEntries(json, entries.sql, keys.flat(), typeName(type), place),
      ...checkSpellings(json, entries.sql, keys, place),
    ];
    value = `CASE WHEN ${checks.join(' AND ')} THEN ${packed(entries.sql, members)} END`;
  }
  return `CASE WHEN ${json} IS NOT NULL THEN ${value} END`;
}

/** Converts JSON text to `type` exactly, or raises a misfit. */
export function convertJson(
  json: string,
  type: DataType,
  observed: Observed | undefined,
  place: Place,
): string {
  if (type === 'string' || type === 'void' || type === 'variant') return convertLeaf(json, type, place);
  if (typeof type === 'string')
    return bound('scalar', jsonScalar(json), (text) => convertText(text, type, scalarPlace(place, observed)));
  const scope = new Scope(0);
  const value = convertIn(scope, scope.item, type, observed, place);
  return `${scope.over(`[${json}]`, value)}[1]`;
}

/** Spelled by hand, since a JavaScript object would move keys that are numbers to its front. */
function shapeOf(type: DataType): string {
  if (typeof type === 'string' || type.type === 'map') return JSON.stringify(sqlOf(type));
  if (type.type === 'array') return `[${shapeOf(type.elementType)}]`;
  return `{${type.fields.map((child) => `${JSON.stringify(child.name)}:${shapeOf(child.type)}`).join()}}`;
}

/** For a struct or list that the kernel has checked. Any other JSON could lose keys or digits in this. */
export function convertCheckedJson(json: string, type: DataType): string {
  return `json_transform(${json}, ${literal(shapeOf(type))})`;
}

/** As `convertJson`, for a text cell. It may hold JSON where its column is a struct, array or map. */
export function convertCell(text: string, type: DataType, place: Place): string {
  if (typeof type === 'string' && type !== 'variant') return convertText(text, type, place);
  const misfit = raiseMisfit({ problem: 'type', path: place.path, type: typeName(type) }, text, place.row);
  const json = `CASE WHEN json_valid(${text}) THEN nullif(trim(${text}), 'null') WHEN trim(${text}) <> '' THEN ${misfit} END`;
  return convertJson(json, type, undefined, {
    ...place,
    isProvisional: false,
    reading: { ...place.reading, mark: 'plain' },
  });
}
