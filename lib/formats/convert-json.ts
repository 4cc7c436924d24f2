import { bound, literal } from '../base/quote.ts';
import { columnName, type DataType, sameName, type StructType, typeName } from '../protocol/schema.ts';
import { convertText } from './convert-text.ts';
import { jsonElements, jsonEntries, jsonScalar } from './json-sql.ts';
import { raiseMisfit } from './misfit.ts';
import { type Observed, valuesOf } from './observed.ts';
import { inside, type Place } from './reading.ts';
import { mapEntries, packed } from './sql-types.ts';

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

/** How the file spells each field. Where nothing is known of that, the field's own name is tried. */
function keysFor({ fields }: StructType, observed: Observed | undefined): string[] {
  const spelled = [...(observed?.fields?.keys() ?? [])];
  return fields.map(
    ({ name }) => spelled.find((key, index) => sameName(columnName(key, index), name)) ?? name,
  );
}

/** Converts JSON text to `type` exactly, or raises a misfit. `json` is evaluated many times. */
export function convertJson(
  json: string,
  type: DataType,
  observed: Observed | undefined,
  place: Place,
): string {
  const { path, row } = place;
  const name = `json_${path.length}`;
  if (type === 'string') return jsonScalar(json);
  if (type === 'void') {
    return `CASE WHEN ${json}::VARCHAR <> '{}' THEN ${raiseMisfit({ problem: 'type', path, type }, json, row)} ELSE ${json}::VARCHAR END`;
  }
  if (typeof type === 'string')
    return bound(name, jsonScalar(json), (text) => convertText(text, type, place));
  let value: string;
  if (type.type === 'array') {
    const element = convertJson(name, type.elementType, observed?.element, inside(place, 'element'));
    value = `CASE WHEN starts_with(${json}::VARCHAR, '[') THEN list_transform(${jsonElements(json)}, lambda ${name}: ${element})
      ELSE ${raiseMisfit({ problem: 'type', path, type: typeName(type) }, json, row)} END`;
  } else if (type.type === 'map') {
    const { keyType, valueType } = type;
    const entries = mapEntries(
      name,
      `${name}_entry`,
      (key) => convertText(key, typeof keyType === 'string' ? keyType : 'string', inside(place, 'key')),
      (item) => convertJson(item, valueType, observed && valuesOf(observed), inside(place, 'value')),
    );
    const isObject = checkEntries(json, name, undefined, typeName(type), place);
    value = bound(name, jsonEntries(json), () => `CASE WHEN ${isObject} THEN ${entries} END`);
  } else {
    const keys = keysFor(type, observed);
    const members = type.fields.map((child, index): [string, string] => {
      const key = keys[index] ?? child.name;
      return [
        child.name,
        convertJson(
          `${name}[${literal(key)}]`,
          child.type,
          observed?.fields?.get(key),
          inside(place, child.name),
        ),
      ];
    });
    const fits = checkEntries(json, name, keys, typeName(type), place);
    value = bound(name, jsonEntries(json), () => `CASE WHEN ${fits} THEN ${packed(name, members)} END`);
  }
  return `CASE WHEN ${json} IS NOT NULL THEN ${value} END`;
}

/** The same for a text cell. It may hold JSON where its column is a struct, array or map. */
export function convertCell(text: string, type: DataType, place: Place): string {
  if (typeof type === 'string') return convertText(text, type, place);
  const misfit = raiseMisfit({ problem: 'type', path: place.path, type: typeName(type) }, text, place.row);
  const json = `CASE WHEN json_valid(${text}) THEN nullif(trim(${text}), 'null') WHEN trim(${text}) <> '' THEN ${misfit} END`;
  const inner = { ...place, reading: { ...place.reading, mark: 'plain' as const } };
  return bound(`cell_${place.path.length}`, json, (name) => convertJson(name, type, undefined, inner));
}
