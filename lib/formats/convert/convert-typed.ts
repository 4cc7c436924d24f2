// SQL that converts values which have a type already, as those of Parquet and of queries do.
import { literal } from '../../base/quote.ts';
import { scalar, type SqlType, typeSql } from '../../engine/types.ts';
import {
  columnName,
  type DataType,
  decimalOf,
  INTEGER_DIGITS,
  isFloating,
  isInteger,
  isNumeric,
  isTemporal,
  type MapType,
  type PrimitiveType,
  sameName,
  type StructType,
  typeName,
} from '../../protocol/schema/schema.ts';
import { convertCell } from './convert-json.ts';
import { convertText } from './convert-text.ts';
import { durationCount } from './durations.ts';
import { raiseMisfit } from './misfit.ts';
import { inside, type Place } from './reading.ts';
import { mapEntries, member, packed, sqlOf, toDeltaType } from '../../values/sql-types.ts';
import { toInstant, toWallClock } from './text-dates.ts';
import { displayText } from '../../values/value-text.ts';

type SqlScalar = Extract<SqlType, { kind: 'scalar' }>;
type SqlStruct = Extract<SqlType, { kind: 'struct' }>;

function misfitUnlessNull(value: string, from: SqlType, to: DataType, { path, row }: Place): string {
  const misfit = raiseMisfit({ problem: 'type', path, type: typeName(to) }, displayText(value, from), row);
  return `CASE WHEN ${value} IS NULL THEN NULL::${sqlOf(to)} ELSE ${misfit} END`;
}

/** Whether a plain cast is exact for every value of `from`. */
function alwaysFits(from: PrimitiveType, to: PrimitiveType): boolean {
  if (from === to || (from === 'float' && to === 'double')) return true;
  const digits = INTEGER_DIGITS[from];
  if (digits !== undefined && isInteger(to)) return digits <= (INTEGER_DIGITS[to] ?? 0);
  const source = digits === undefined ? decimalOf(from) : { precision: digits, scale: 0 };
  const target = decimalOf(to);
  if (!source || !target) return digits !== undefined && digits <= 15 && to === 'double';
  return source.scale <= target.scale && source.precision - source.scale <= target.precision - target.scale;
}

/** Other engines hold the years 1 to 9999, to the microsecond. */
function convertTemporal(value: string, from: SqlScalar, to: PrimitiveType, place: Place): string {
  const { timeZone, cutsNanoseconds } = place.reading;
  const isInstant = toDeltaType(from) === 'timestamp';
  const hasNanos = from.name.endsWith('_NS');
  const nanos = `epoch_ns(${value}::TIMESTAMP_NS)`;
  // Division cuts towards zero, which before 1970 is towards the later time.
  const micros = hasNanos ? `(${nanos} // 1000 - (${nanos} % 1000 < 0)::INTEGER)` : `epoch_us(${value})`;
  const conditions = [`try(${micros}) BETWEEN -62135596800000000 AND 253402300799999999`];
  if (hasNanos && !cutsNanoseconds) conditions.push(`${nanos} % 1000 = 0`);
  const instant = isInstant
    ? `make_timestamptz(${micros})`
    : toInstant(`make_timestamp(${micros})`, timeZone);
  const wallClock = isInstant ? toWallClock(instant, timeZone) : `make_timestamp(${micros})`;
  const misfit = misfitUnlessNull(value, from, to, place);
  const date = `CASE WHEN ${wallClock}::DATE = ${wallClock} THEN ${wallClock}::DATE ELSE ${misfit} END`;
  const result = to === 'date' ? date : to === 'timestamp' ? instant : wallClock;
  return `CASE WHEN ${conditions.join(' AND ')} THEN ${typeSql(from) === sqlOf(to) ? value : result} ELSE ${misfit} END`;
}

function convertScalar(value: string, from: SqlScalar, to: PrimitiveType, place: Place): string {
  const type = toDeltaType(from) as PrimitiveType;
  if (isTemporal(type) && isTemporal(to)) return convertTemporal(value, from, to, place);
  if (alwaysFits(type, to) && !/HUGEINT|BIGNUM/.test(from.name)) return `${value}::${sqlOf(to)}`;
  if (type === 'binary' || to === 'binary') return misfitUnlessNull(value, from, to, place);
  // A large integer can print with the same digits as a double that is not equal to it.
  if (isInteger(type) && isFloating(to)) {
    const floating = `${value}::${sqlOf(to)}`;
    return `CASE WHEN ${floating}::HUGEINT = ${value} THEN ${floating} ELSE ${misfitUnlessNull(value, from, to, place)} END`;
  }
  // Through text, which is where exactness is judged.
  const exact = convertText(`${value}::VARCHAR`, to, {
    ...place,
    reading: { ...place.reading, mark: 'plain' },
  });
  if (!isFloating(type) || !isInteger(to)) return exact;
  // From there on, neighbouring integers share one floating-point value.
  const inexact = raiseMisfit(
    { problem: 'inexact', path: place.path, type: to },
    `${value}::VARCHAR`,
    place.row,
  );
  return `CASE WHEN isfinite(${value}) AND abs(${value}) >= ${2 ** (type === 'float' ? 24 : 53)} THEN ${inexact} ELSE ${exact} END`;
}

function convertStruct(value: string, from: SqlStruct, to: StructType, place: Place): string {
  const sources = from.fields.map(({ name, type }, index) => ({
    name: name === '' ? (to.fields[index]?.name ?? `_${index + 1}`) : columnName(name, index),
    value: member(value, name, index),
    type,
  }));
  const extra = sources.find(
    ({ name }, index) =>
      !to.fields.some((child) => sameName(child.name, name)) ||
      sources.findIndex((other) => sameName(other.name, name)) < index,
  );
  if (extra) {
    const misfit = raiseMisfit({ problem: 'unknownField', path: place.path }, literal(extra.name), place.row);
    return `CASE WHEN ${value} IS NULL THEN NULL::${sqlOf(to)} ELSE ${misfit} END`;
  }
  const members = to.fields.map(({ name, type }): [string, string] => {
    const source = sources.find((candidate) => sameName(candidate.name, name));
    return [
      name,
      source ? convertTyped(source.value, source.type, type, inside(place, name)) : `NULL::${sqlOf(type)}`,
    ];
  });
  return packed(value, members);
}

/** A struct cannot tell a null field from an absent one, so neither becomes an entry. */
function structToMap(value: string, from: SqlStruct, to: MapType, place: Place): string {
  const entries = from.fields.map(({ name, type }, index) => {
    const item = convertTyped(member(value, name, index), type, to.valueType, inside(place, 'value'));
    return `{'key': ${literal(place.keyOf?.([...place.path, name]) ?? name)}, 'value': ${item}}`;
  });
  const kept = `list_filter([${entries.join(', ')}], lambda entry: entry.value IS NOT NULL)`;
  return `CASE WHEN ${value} IS NOT NULL THEN map_from_entries(${kept}) END`;
}

/** Converts a typed value to `to` exactly, or raises a misfit. Fields match by name at every depth. */
export function convertTyped(value: string, from: SqlType, to: DataType, place: Place): string {
  const name = `item_${place.path.length}`;
  if (to === 'variant')
    return typeSql(from) === 'JSON' ? convertCell(`${value}::VARCHAR`, to, place) : `${value}::VARIANT`;
  if (from.kind === 'scalar') {
    if (from.name === 'NULL') return `NULL::${sqlOf(to)}`;
    const inner = place.path.slice(1).join('.').toLowerCase();
    const unit = place.reading.durations?.find(({ path }) => path.join('.') === inner)?.unit;
    if (unit && from.name === 'VARCHAR' && isNumeric(to))
      return convertTyped(durationCount(value, unit), scalar('BIGINT'), to, place);
    if (from.name === 'VARCHAR' && to === 'void') return value;
    if (from.name === 'VARCHAR' && to === 'binary') return `encode(${value})`;
    if (from.name === 'UUID' && to === 'binary') return `${value}::BLOB`;
    if (from.name === 'BLOB' && to === 'string')
      return `coalesce(try(decode(${value})), ${misfitUnlessNull(value, from, to, place)})`;
    if (from.name === 'VARCHAR') return convertCell(value, to, place);
  }
  if (to === 'void') return misfitUnlessNull(value, from, to, place);
  if (to === 'string') return displayText(value, from);
  if (from.kind === 'scalar') {
    if (typeof to === 'string') return convertScalar(value, from, to, place);
    if (from.name === 'JSON') return convertCell(`${value}::VARCHAR`, to, place);
  } else if (typeof to !== 'string') {
    if (typeSql(from) === sqlOf(to) && !/DATE|TIMESTAMP/.test(typeSql(from))) return value;
    if (from.kind === 'struct' && to.type === 'struct') return convertStruct(value, from, to, place);
    if (from.kind === 'struct' && to.type === 'map' && to.keyType === 'string')
      return structToMap(value, from, to, place);
    if (from.kind === 'list' && to.type === 'array') {
      return `list_transform(${value}, lambda ${name}: ${convertTyped(name, from.element, to.elementType, inside(place, 'element'))})`;
    }
    if (from.kind === 'map' && to.type === 'map') {
      return mapEntries(
        value,
        name,
        (key) => convertTyped(key, from.key, to.keyType, inside(place, 'key')),
        (item) => convertTyped(item, from.value, to.valueType, inside(place, 'value')),
      );
    }
  }
  return misfitUnlessNull(value, from, to, place);
}
