// Teaches the Arrow library the two layouts that it cannot read. Both say which of some stored values stands at each
// place, as a dictionary does, and so are read as dictionaries. The library has no hook for a new layout, so three of
// its functions are wrapped. They behave as before for every type that it knows.
import { type Data, type DataType, Dictionary, Field, Int32, List, makeData, Vector } from 'apache-arrow';
import type { Field as StoredField } from 'apache-arrow/fb/field';
import { Type as StoredType } from 'apache-arrow/fb/type';
import { VectorLoader } from 'apache-arrow/visitor/vectorloader';
import { present } from '../../base/collections.ts';

/** A few bytes can stand for any number of values, and each takes four bytes here. */
const MAX_EXPANDED = 2 ** 26;

/** The parts of the library's loader that it keeps for its subclasses. */
interface Loader {
  visit(type: DataType): Data;
  nextFieldNode(): { length: number; nullCount: number };
  readNullBitmap(type: DataType, nullCount: number): Uint8Array;
  readData(type: DataType): Uint8Array;
}

/** By the type that stands in for a layout, how to read a column of it. */
const readers = new WeakMap<DataType, (loader: Loader) => Data>();

/** Negative, so that they differ from the ids of a file's own dictionaries. */
let lastId = 0;

function indicesFor(count: number): Int32Array {
  if (count > MAX_EXPANDED) throw new Error(`a column of one batch expands to over ${MAX_EXPANDED} values`);
  return new Int32Array(count);
}

function picked(type: Dictionary, values: Data, indices: Int32Array): Data {
  if (indices.some((index) => index >= values.length))
    throw new Error('a column refers to a value that it lacks');
  return makeData({ type, length: indices.length, data: indices, dictionary: new Vector([values]) });
}

function runEndEncoded([runEnds, values]: Field[]): DataType {
  const type = new Dictionary(present(values).type, new Int32(), --lastId);
  readers.set(type, (loader) => {
    const indices = indicesFor(loader.nextFieldNode().length);
    const ends = loader.visit(present(runEnds).type);
    let start = 0;
    for (let run = 0; run < ends.length; run++) {
      const end = Number(ends.values[run]);
      if (!(end > start)) throw new Error('its runs are out of order');
      indices.fill(run, start, end);
      start = end;
    }
    if (start < indices.length) throw new Error('its runs end before its rows do');
    return picked(type, loader.visit(type.dictionary), indices);
  });
  return type;
}

function listView([item]: Field[], isLarge: boolean): DataType {
  const items = new Dictionary(present(item).type, new Int32(), --lastId);
  const type: List = new List(present(item).clone({ type: items, nullable: true }));
  readers.set(type, (loader) => {
    const { length, nullCount } = loader.nextFieldNode();
    const nullBitmap = loader.readNullBitmap(type, nullCount);
    const nextNumbers = (): number[] => {
      const { buffer, byteOffset, byteLength } = loader.readData(type);
      const view = new DataView(buffer, byteOffset, byteLength);
      return Array.from({ length }, (_, row) => {
        if (nullCount > 0 && !((nullBitmap[row >> 3] ?? 0) & (1 << (row % 8)))) return 0;
        return isLarge ? Number(view.getBigUint64(8 * row, true)) : view.getUint32(4 * row, true);
      });
    };
    const [starts, sizes] = [nextNumbers(), nextNumbers()];
    const values = loader.visit(items.dictionary);
    const indices = indicesFor(sizes.reduce((total, size) => total + size, 0));
    const valueOffsets = new Int32Array(length + 1);
    let at = 0;
    for (const [row, size] of sizes.entries()) {
      const start = Math.min(present(starts[row]), values.length);
      for (let step = 0; step < size; step++) indices[at++] = start + step;
      valueOffsets[row + 1] = at;
    }
    return makeData({
      type,
      length,
      nullCount,
      nullBitmap,
      valueOffsets,
      child: picked(items, values, indices),
    });
  });
  return type;
}

const STAND_INS = new Map<StoredType, (children: Field[]) => DataType>([
  [StoredType.RunEndEncoded, runEndEncoded],
  [StoredType.ListView, (children) => listView(children, false)],
  [StoredType.LargeListView, (children) => listView(children, true)],
]);

/** Call once. */
export function registerLayouts(): void {
  const decode = Field.decode.bind(Field);
  Field.decode = (stored: StoredField, dictionaries?: Map<number, DataType>): Field => {
    const standIn = STAND_INS.get(stored.typeType());
    if (!standIn || stored.dictionary()) return decode(stored, dictionaries);
    // Read as a struct, it gives its name and its children.
    const asStruct = Object.create(stored, { typeType: { value: () => StoredType.Struct_ } }) as StoredField;
    const field = decode(asStruct, dictionaries);
    const children: Field[] = field.type.children;
    // That of the values says whether they are of an extension type, such as UUID.
    const { metadata } = standIn === runEndEncoded ? present(children[1]) : field;
    return field.clone({ type: standIn(children), nullable: true, metadata });
  };
  const loaders = VectorLoader.prototype as unknown as Record<string, (this: Loader, type: DataType) => Data>;
  for (const name of ['visitDictionary', 'visitList']) {
    const own = present(loaders[name]);
    loaders[name] = function (type): Data {
      return readers.get(type)?.(this) ?? own.call(this, type);
    };
  }
}
