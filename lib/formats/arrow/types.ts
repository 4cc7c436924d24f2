// Arrow types that the Parquet writer lacks, as others that hold the same values.
import {
  Binary,
  Data,
  DataType,
  Dictionary,
  type Field,
  Int32,
  IntervalUnit,
  makeData,
  RecordBatch,
  Schema,
  Struct,
  Utf8,
  util,
  Vector,
  vectorFromArray,
} from 'apache-arrow';
import { present } from '../../base/collections.ts';
import { shown } from '../../base/errors.ts';
import { badFile } from '../source.ts';

/** A row of a column that lies in several chunks, counted across them. Null is a null value. */
type Position = number | null;

function isNested(type: DataType): boolean {
  return Boolean(type.children?.length);
}

/**
 * Intervals become text. A dictionary of lists or structs becomes lists or structs of dictionaries,
 * and a dictionary of views, as polars writes, one of plain strings. The writer garbles a dictionary of
 * fixed-size binaries with no error, so those become plain too.
 */
export function writableSchema({ fields }: Schema): Schema {
  let dictionaries = 0;
  const writable = (column: string, type: DataType, indices?: Dictionary['indices']): DataType => {
    if (DataType.isUnion(type) || (DataType.isFixedSizeBinary(type) && type.byteWidth === 0))
      throw badFile(
        `The column ${shown(column)} holds the Arrow type ${String(type)}, which Delta has no type for. Write it as text.`,
      );
    if (DataType.isDictionary(type))
      return writable(
        column,
        type.dictionary,
        indices ?? (isNested(type.dictionary) ? new Int32() : type.indices),
      );
    if (isNested(type)) {
      const children = type.children.map((child) =>
        child.clone({ type: writable(column, child.type, indices) }),
      );
      return Object.assign(Object.create(Object.getPrototypeOf(type)), type, { children });
    }
    let leaf = type;
    if (DataType.isInterval(type) || (indices && DataType.isUtf8View(type))) leaf = new Utf8();
    else if (indices && (DataType.isBinaryView(type) || DataType.isFixedSizeBinary(type)))
      leaf = new Binary();
    return indices ? new Dictionary(leaf, indices, dictionaries++) : leaf;
  };
  return new Schema(fields.map((field) => field.clone({ type: writable(field.name, field.type) })));
}

/** Months, days and nanoseconds, with spaces between. */
function intervalParts({ values }: Data, unit: IntervalUnit, row: number): string {
  const view = new DataView(values.buffer, values.byteOffset);
  const int = (offset: number): number => view.getInt32(offset, true);
  if (unit === IntervalUnit.YEAR_MONTH) return `${int(4 * row)} 0 0`;
  if (unit === IntervalUnit.DAY_TIME) return `0 ${int(8 * row)} ${BigInt(int(8 * row + 4)) * 1_000_000n}`;
  return `${int(16 * row)} ${int(16 * row + 4)} ${view.getBigInt64(16 * row + 8, true)}`;
}

function rowsOf({ length }: Data): number[] {
  return Array.from({ length }, (_, row) => row);
}

function leafAs(type: DataType, data: Data): Data {
  const from = data.type;
  if (from.typeId === type.typeId) return data;
  if (data.length === 0) return makeData({ type, length: 0 });
  // The library's getters round times.
  if (DataType.isDictionary(from) && !DataType.isUtf8(type) && !DataType.isBinary(type))
    throw new Error('it has a dictionary, runs or views whose values are encoded again');
  const values = DataType.isInterval(from)
    ? rowsOf(data).map((row) => (data.getValid(row) ? intervalParts(data, from.unit, row) : null))
    : [...new Vector([data])];
  return present(vectorFromArray(values, type).data[0]);
}

/** Many batches share one dictionary, which is converted once. */
const convertedChunks = new WeakMap<Data, Data>();

function dictionaryAs(type: DataType, chunks: readonly Data[]): Vector {
  const converted = chunks.map((chunk) => {
    if (!convertedChunks.has(chunk)) convertedChunks.set(chunk, leafAs(type, chunk));
    return present(convertedChunks.get(chunk));
  });
  return new Vector(converted.length > 0 ? converted : [makeData({ type, length: 0 })]);
}

/** The rows at `positions` of `chunks`. Only offsets are made anew: each leaf is a dictionary of the old values. */
function gathered(type: DataType, chunks: readonly Data[], positions: readonly Position[]): Data {
  const found = positions.map((position) => {
    if (position === null) return undefined;
    let [row, childStart] = [position, 0];
    for (const chunk of chunks) {
      if (row < chunk.length) return chunk.getValid(row) ? { chunk, row, childStart } : undefined;
      row -= chunk.length;
      childStart += chunk.children[0]?.length ?? 0;
    }
    throw new Error('an index lies outside its dictionary');
  });
  const valid = found.map((item) => item !== undefined);
  const make = (buffers: object, children: Data[] = [], dictionary?: Vector): Data =>
    new Data(type, 0, valid.length, -1, { ...buffers, 2: util.packBools(valid) }, children, dictionary);
  const childrenAt = (rows: readonly Position[]): Data[] =>
    type.children.map((child, index) =>
      gathered(
        child.type,
        chunks.map(({ children }) => present(children[index])),
        rows,
      ),
    );

  if (DataType.isDictionary(type)) {
    const indices = Int32Array.from(positions, (position) => position ?? 0);
    return make({ 1: indices }, [], dictionaryAs(type.dictionary, chunks));
  }
  if (DataType.isStruct(type)) return make({}, childrenAt(positions));
  const size = DataType.isFixedSizeList(type) ? type.listSize : undefined;
  const [items, offsets] = [[] as Position[], [0]];
  for (const item of found) {
    const startOf = (row: number): number =>
      size === undefined ? Number(item?.chunk.valueOffsets[row]) : row * size;
    if (!item) items.push(...Array.from({ length: size ?? 0 }, () => null));
    else for (let at = startOf(item.row); at < startOf(item.row + 1); at++) items.push(item.childStart + at);
    offsets.push(items.length);
  }
  const typed = DataType.isLargeList(type) ? BigInt64Array.from(offsets, BigInt) : Int32Array.from(offsets);
  return make(size === undefined ? { 0: typed } : {}, childrenAt(items));
}

function dataAs(type: DataType, data: Data): Data {
  const { offset, length, nullCount, values } = data;
  if (DataType.isDictionary(data.type)) {
    const chunks = data.dictionary?.data ?? [];
    if (DataType.isDictionary(type))
      return new Data(type, offset, length, nullCount, data, [], dictionaryAs(type.dictionary, chunks));
    return gathered(
      type,
      chunks,
      rowsOf(data).map((row) => (data.getValid(row) ? Number(values[row]) : null)),
    );
  }
  if (!isNested(type)) return leafAs(type, data);
  return new Data(type, offset, length, nullCount, data, childrenAs(type.children, data));
}

function childrenAs(fields: readonly Field[], { children }: Data): Data[] {
  return fields.map(({ type }, index) => dataAs(type, present(children[index])));
}

/** `schema` is what `writableSchema` made of the batch's own. */
export function writableBatch(schema: Schema, { data }: RecordBatch): RecordBatch {
  const children = childrenAs(schema.fields, data);
  return new RecordBatch(
    schema,
    makeData({ type: new Struct(schema.fields), length: data.length, children }),
  );
}
