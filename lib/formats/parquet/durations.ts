// Parquet has no type for a duration. Arrow's writers store a bare integer, and its unit in a copy of the Arrow schema
// in the footer. That copy is read here by hand, since loading the Arrow library takes longer than loading a small file.
import { DURATION_UNITS, type DurationUnit } from '../convert/durations.ts';

/** Where things stand in the tables of Arrow's Message.fbs and Schema.fbs. */
const SLOT = { header: 2, fields: 1, name: 0, typeId: 2, type: 3, children: 5, unit: 0 };
const DURATION_TYPE_ID = 18;
const MILLISECOND = 1;

/** The unit of each leaf of each column, in schema order. It is undefined where the leaf is no duration. */
export function durationUnitsIn(encodedSchema: string): Map<string, (DurationUnit | undefined)[]> {
  const bytes = Buffer.from(encodedSchema, 'base64');
  const follow = (at: number): number => at + bytes.readUInt32LE(at);
  /** A FlatBuffers table leaves out a member that has its default value. */
  const member = (table: number, slot: number): number | undefined => {
    const index = table - bytes.readInt32LE(table);
    const offset = 4 + 2 * slot < bytes.readUInt16LE(index) ? bytes.readUInt16LE(index + 4 + 2 * slot) : 0;
    return offset === 0 ? undefined : table + offset;
  };
  const child = (table: number, slot: number): number => follow(member(table, slot) ?? -1);
  // Tables can be shared, so a damaged schema could name far more fields than it has room for.
  let room = bytes.length;
  const list = (table: number, slot: number): number[] => {
    if (member(table, slot) === undefined) return [];
    const start = child(table, slot);
    const length = bytes.readUInt32LE(start);
    if ((room -= length) < 0) throw new RangeError('Too many fields.');
    return Array.from({ length }, (_, index) => follow(start + 4 + 4 * index));
  };
  const nameOf = (field: number): string => {
    if (member(field, SLOT.name) === undefined) return '';
    const start = child(field, SLOT.name);
    return bytes.toString('utf8', start + 4, start + 4 + bytes.readUInt32LE(start));
  };
  const unitsOf = (field: number): (DurationUnit | undefined)[] => {
    const children = list(field, SLOT.children);
    if (children.length > 0) return children.flatMap(unitsOf);
    if (bytes[member(field, SLOT.typeId) ?? -1] !== DURATION_TYPE_ID) return [undefined];
    const unit = member(child(field, SLOT.type), SLOT.unit);
    return [DURATION_UNITS[unit === undefined ? MILLISECOND : bytes.readInt16LE(unit)]];
  };
  try {
    // The message follows its length, and since Arrow 0.15 a marker before that.
    const schema = child(follow(bytes.readInt32LE(0) === -1 ? 8 : 4), SLOT.header);
    return new Map(list(schema, SLOT.fields).map((field) => [nameOf(field), unitsOf(field)]));
  } catch (error) {
    // The Parquet schema is whole without it, and other readers go by that alone.
    if (error instanceof RangeError) return new Map();
    throw error;
  }
}
