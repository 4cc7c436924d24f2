// Encodes a column as Parquet's pages: perhaps a dictionary, and one data page of version 1.
import { findBounds, greatest, least } from './bounds';
import { copyBytes, lanesOf } from './bytes';
import { Column, columnAt, HAS_VALUE, holdsStrings, Kind } from './columns';
import { buildDictionary, ENTRIES, MOST_ENTRIES } from './dictionary';
import { reserve } from './memory';
import { bitsFor, packBits, writeDeltas, writeHybrid, writeRun, writeVarint, writeZigzag } from './packing';
import { compress, mostCompressedBytes } from './snappy';

/** As parquet.thrift numbers them. */
const DATA_PAGE = 0;
const DICTIONARY_PAGE = 2;
const PLAIN = 0;
const RLE = 3;
const DELTA_BINARY_PACKED = 5;
const RLE_DICTIONARY = 8;
/** Two encodings are compared on this much of a column. A shorter column is stored plain. */
const TRIAL_BYTES: usize = 2049 * 8;
/** Room for a column's page headers, and for the padding of its encodings. */
const SPARE_BYTES: usize = 4096;

/** What `encodeColumn` tells the host. lib/formats/kernel/encode-chunk.ts reads it by these offsets. */
@unmanaged
class Encoded {
  least: u64;
  greatest: u64;
  start: usize;
  dataStart: usize;
  end: usize;
  uncompressedBytes: usize;
  encoding: u32;
  values: u32;
}

const encoded = changetype<Encoded>(memory.data(offsetof<Encoded>(), 8));
let indexes: usize = 0;
let page: usize = 0;
let compressed: usize = 0;

export function reservePages(rows: u32, textBytes: usize): void {
  const pageBytes = textBytes + rows * 20 + SPARE_BYTES;
  indexes = reserve(rows * 8);
  page = reserve(pageBytes);
  compressed = reserve(mostCompressedBytes(pageBytes));
}

/** In Thrift's compact protocol, a 32-bit field whose id follows that of the last. */
function writeField(out: usize, value: usize): usize {
  store<u8>(out, 0x15);
  return writeZigzag(out + 1, value);
}

/** Appends what lies in `page` to the output, compressed and under a header. */
function finishPage(type: i32, pageEnd: usize, count: u32, encoding: i32): void {
  const size = compress(compressed, page, pageEnd) - compressed;
  let out = writeField(writeField(writeField(encoded.end, type), pageEnd - page), size);
  // Opens the struct of field 5 or field 7.
  store<u8>(out, type === DATA_PAGE ? 0x2c : 0x4c);
  out = writeField(writeField(out + 1, count), encoding);
  if (type === DATA_PAGE) out = writeField(writeField(out, RLE), RLE);
  store<u16>(out, 0);
  out += 2;
  memory.copy(out, compressed, size);
  encoded.uncompressedBytes += out - encoded.end + pageEnd - page;
  encoded.end = out + size;
}

/** Which rows have values. */
function writeLevels(column: Column, rows: u32, values: u32): usize {
  let out = page + 4;
  if (values === rows || values === 0) out = writeRun(out, u32(values > 0), rows, 1);
  else {
    const groups = (rows + 7) >> 3;
    out = writeVarint(out, (groups << 1) | 1);
    memory.fill(column.marks + rows, 0, 16);
    for (let row: u32 = 0; row < rows; row += 16)
      store<u16>(out + (row >> 3), i8x16.bitmask(lanesOf(v128.load(column.marks + row), HAS_VALUE)));
    out += groups;
  }
  store<u32>(page, out - page - 4);
  return out;
}

function writePlain(out: usize, column: Column, start: usize, end: usize): usize {
  if (column.kind === Kind.Boolean) return packBits(out, start, end, 1);
  if (holdsStrings(column)) {
    for (let at = start; at < end; at += 8) {
      store<u32>(out, load<u32>(at, 4));
      out = copyBytes(out + 4, load<u32>(at), load<u32>(at, 4));
    }
  } else if (column.width === 4) {
    for (let at = start; at < end; at += 8, out += 4) store<u32>(out, load<u32>(at));
  } else if (column.width === 16) {
    for (let at = start; at < end; at += 8, out += 16) {
      store<i64>(out, load<i64>(at) >> 63);
      store<u64>(out, bswap(load<u64>(at)), 8);
    }
  } else out = copyBytes(out, start, end - start);
  return out;
}

/** Bounds must be known. Differences are kept so small that no reader's arithmetic can overflow. */
function areDeltasSmaller(column: Column): bool {
  const isWhole = !holdsStrings(column) && column.kind !== Kind.Double && column.kind !== Kind.Boolean;
  const start = column.values;
  if (!isWhole || column.width === 16 || column.valuesEnd - start < TRIAL_BYTES) return false;
  if (bitsFor(greatest - least) > (column.width === 4 ? 30 : 54)) return false;
  const asDeltas = compress(compressed, page, writeDeltas(page, start, start + TRIAL_BYTES));
  return asDeltas < compress(compressed, page, writePlain(page, column, start, start + TRIAL_BYTES));
}

function mostBytes(column: Column, rows: u32): usize {
  let bytes: usize = rows * 20 + SPARE_BYTES;
  if (holdsStrings(column))
    for (let at = column.values; at < column.valuesEnd; at += 8) bytes += load<u32>(at, 4);
  return mostCompressedBytes(bytes);
}

export function encodeColumn(index: u32, rows: u32): Encoded {
  const column = columnAt(index);
  const start = column.values;
  const end = column.valuesEnd;
  const values = u32(end - start) >> 3;
  encoded.start = encoded.end = reserve(mostBytes(column, rows));
  encoded.uncompressedBytes = 0;
  encoded.values = values;

  // A dictionary pays only where values repeat.
  const most = column.kind === Kind.Boolean ? 0 : min(MOST_ENTRIES, values >> 1);
  const entries = buildDictionary(start, end, holdsStrings(column), indexes, most);
  if (entries > 0) {
    findBounds(column, ENTRIES, ENTRIES + entries * 8);
    finishPage(DICTIONARY_PAGE, writePlain(page, column, ENTRIES, ENTRIES + entries * 8), entries, PLAIN);
  } else if (values > 0) findBounds(column, start, end);
  encoded.least = least;
  encoded.greatest = greatest;
  encoded.dataStart = encoded.end;
  encoded.encoding = entries > 0 ? RLE_DICTIONARY : areDeltasSmaller(column) ? DELTA_BINARY_PACKED : PLAIN;

  let out = writeLevels(column, rows, values);
  if (entries > 0) {
    const width = bitsFor(max<u32>(1, entries - 1));
    store<u8>(out, width);
    out = writeHybrid(out + 1, indexes, indexes + values * 8, width);
  } else
    out = encoded.encoding === PLAIN ? writePlain(out, column, start, end) : writeDeltas(out, start, end);
  finishPage(DATA_PAGE, out, rows, encoded.encoding);
  return encoded;
}
