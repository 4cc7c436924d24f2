// The pages of a column that has one value, or null, for each of a few runs of rows.
import type { ColumnMetaData } from 'hyparquet';
import { ByteWriter } from 'hyparquet-writer/src/bytewriter.js';
import { serializeTCompactProtocol } from 'hyparquet-writer/src/thrift.js';
import { sum } from '../../base/collections.ts';

/** As parquet.thrift numbers them. */
const [DATA_PAGE, DICTIONARY_PAGE, PLAIN, RLE, RLE_DICTIONARY] = [0, 2, 0, 3, 8];

/** One column of one row group. */
export interface Pages extends Pick<
  ColumnMetaData,
  'encodings' | 'codec' | 'total_uncompressed_size' | 'total_compressed_size'
> {
  /** Where its first data page is, from its start. */
  dataOffset: number;
  bytes: Uint8Array;
}

export interface Run {
  value: string | bigint;
  rows: number;
}

function appendPage(pages: ByteWriter, type: number, body: ByteWriter, header: object): void {
  serializeTCompactProtocol(pages, { field_1: type, field_2: body.offset, field_3: body.offset, ...header });
  pages.appendBytes(body.getBytes());
}

/** A data page's start, which says that every row has a value or that none has. */
function levels(rows: number, hasValues: boolean): ByteWriter {
  const [run, page] = [new ByteWriter(), new ByteWriter()];
  run.appendVarInt(rows * 2);
  run.appendUint8(Number(hasValues));
  page.appendUint32(run.offset);
  page.appendBytes(run.getBytes());
  return page;
}

function withDataPage(pages: ByteWriter, body: ByteWriter, rows: number): Pages {
  const dataOffset = pages.offset;
  const encoding = dataOffset > 0 ? RLE_DICTIONARY : PLAIN;
  appendPage(pages, DATA_PAGE, body, {
    field_5: { field_1: rows, field_2: encoding, field_3: RLE, field_4: RLE },
  });
  return {
    encodings: dataOffset > 0 ? ['PLAIN', 'RLE', 'RLE_DICTIONARY'] : ['PLAIN', 'RLE'],
    codec: 'UNCOMPRESSED',
    total_uncompressed_size: BigInt(pages.offset),
    total_compressed_size: BigInt(pages.offset),
    dataOffset,
    bytes: pages.getBytes(),
  };
}

export function nullPages(rows: number): Pages {
  return withDataPage(new ByteWriter(), levels(rows, false), rows);
}

/** For an optional column of strings or of 64-bit numbers. No run may be empty. */
export function runPages(runs: readonly Run[]): Pages {
  const rows = sum(runs.map((run) => run.rows));
  const [entries, body, pages] = [new ByteWriter(), levels(rows, true), new ByteWriter()];
  const indexes = new Map<Run['value'], number>();
  for (const { value } of runs) {
    if (indexes.has(value)) continue;
    indexes.set(value, indexes.size);
    if (typeof value === 'string') {
      entries.appendUint32(Buffer.byteLength(value));
      entries.appendBytes(Buffer.from(value));
    } else entries.appendInt64(value);
  }
  const width = Math.max(1, 32 - Math.clz32(indexes.size - 1));
  body.appendUint8(width);
  for (const run of runs) {
    body.appendVarInt(run.rows * 2);
    for (let shift = 0; shift < width; shift += 8)
      body.appendUint8(((indexes.get(run.value) ?? 0) >> shift) & 0xff);
  }
  appendPage(pages, DICTIONARY_PAGE, entries, { field_7: { field_1: indexes.size, field_2: PLAIN } });
  return withDataPage(pages, body, rows);
}
