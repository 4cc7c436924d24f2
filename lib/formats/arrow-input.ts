// Arrow comes in through Parquet, one batch at a time: DuckDB's Node build has no Arrow bridge.
import { createWriteStream } from 'node:fs';
import { open, stat, writeFile } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import {
  compressionRegistry,
  CompressionType,
  DataType,
  DateUnit,
  type RecordBatch,
  RecordBatchReader,
  Table,
  tableToIPC,
  TimeUnit,
} from 'apache-arrow';
import lz4 from 'lz4js';
import * as wasm from 'parquet-wasm';
import { messageOf, SiltError } from '../base/errors.ts';
import type { Session } from '../engine/session.ts';
import { assertFileSize, loadZstd } from './decode.ts';
import { type LeafFix, openParquetFile } from './parquet.ts';
import { badFile, type Source } from './source.ts';

const ROW_GROUP_ROWS = 122_880;

let codecs: Promise<void> | undefined;

async function registerCodecs(): Promise<void> {
  const unzstd = await loadZstd();
  compressionRegistry.set(CompressionType.ZSTD, {
    decode: (bytes) => new Uint8Array(Buffer.concat([...unzstd([bytes])])),
  });
  compressionRegistry.set(CompressionType.LZ4_FRAME, { decode: (bytes) => lz4.decompress(bytes) });
}

/** Parquet has no type for seconds or for dates in milliseconds, so those cross the bridge as bare integers. */
function leafFixes(type: DataType): LeafFix[] {
  if (DataType.isDictionary(type)) return leafFixes(type.dictionary);
  if (type.children?.length) return type.children.flatMap((child) => leafFixes(child.type));
  if (DataType.isTimestamp(type) && type.unit === TimeUnit.SECOND) {
    return [(value) => `${type.timezone ? 'make_timestamptz' : 'make_timestamp'}(${value} * 1000000)`];
  }
  if (DataType.isDate(type) && type.unit === DateUnit.MILLISECOND)
    return [(value) => `epoch_ms(${value})::DATE`];
  if (DataType.isTime(type) && type.unit === TimeUnit.SECOND)
    return [(value) => `(TIME '00:00' + to_seconds(${value}))`];
  if (DataType.isDuration(type)) {
    const unit = ['seconds', 'milliseconds', 'microseconds', 'nanoseconds'][type.unit];
    return [(value) => `(${value}::VARCHAR || ' ${unit}')`];
  }
  return [undefined];
}

/** Each batch that has rows, uncompressed, as an IPC stream of its own. */
async function* ipcTables(
  session: Session,
  reader: AsyncIterable<RecordBatch>,
): AsyncGenerator<Uint8Array, undefined> {
  let size = 0;
  for await (const batch of reader) {
    session.throwIfStopped();
    const bytes = tableToIPC(new Table(batch), 'stream');
    assertFileSize((size += bytes.length), session.limits);
    if (batch.numRows > 0) yield bytes;
  }
  return undefined;
}

async function writeStreamed(
  tables: AsyncGenerator<Uint8Array, undefined>,
  first: Uint8Array[],
  target: string,
): Promise<void> {
  // An error that crosses into WebAssembly comes back as a bare string, or not at all.
  let failure: unknown;
  const input = new ReadableStream<wasm.RecordBatch>({
    async pull(controller) {
      try {
        const bytes = first.shift() ?? (await tables.next()).value;
        if (!bytes) return controller.close();
        const table = wasm.Table.fromIPCStream(bytes);
        for (const batch of table.recordBatches()) controller.enqueue(batch);
        table.free();
      } catch (error) {
        failure = error;
        controller.close();
      }
    },
  });
  try {
    await pipeline(await wasm.transformParquetStream(input, writerProperties()), createWriteStream(target));
  } catch (error) {
    failure ??= error;
  }
  if (failure) throw failure;
}

function writerProperties(): wasm.WriterProperties {
  return new wasm.WriterPropertiesBuilder()
    .setMaxRowGroupSize(ROW_GROUP_ROWS)
    .setDictionaryEnabled(false)
    .build();
}

async function bridge(session: Session, path: string, target: string): Promise<LeafFix[]> {
  const file = await open(path);
  try {
    const reader = await (await RecordBatchReader.from(file)).open();
    const { schema } = reader;
    const tables = ipcTables(session, reader);
    const first = [(await tables.next()).value, (await tables.next()).value].filter(
      (bytes) => bytes !== undefined,
    );
    // The streaming writer cannot do without a batch, and is slow to set up for one.
    if (first.length > 1) await writeStreamed(tables, first, target);
    else
      await writeFile(
        target,
        wasm.writeParquet(
          wasm.Table.fromIPCStream(first[0] ?? tableToIPC(new Table(schema), 'stream')),
          writerProperties(),
        ),
      );
    return schema.fields.flatMap((field) => leafFixes(field.type));
  } finally {
    await file.close();
  }
}

export async function openArrow(session: Session, path: string): Promise<Source> {
  await (codecs ??= registerCodecs());
  const target = session.newPath();
  const fixes = await bridge(session, path, target).catch((error: unknown) => {
    if (error instanceof SiltError || (error instanceof Error && 'syscall' in error)) throw error;
    throw badFile(
      `The Arrow data cannot be read (${messageOf(error)}). Send it again, or as Parquet.`,
      error,
    );
  });
  return openParquetFile(session, target, (await stat(target)).size, fixes);
}
