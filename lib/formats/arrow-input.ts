// Arrow comes in through Parquet, one batch at a time: DuckDB's Node build has no Arrow bridge.
import { createWriteStream } from 'node:fs';
import { open, stat } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import {
  compressionRegistry,
  CompressionType,
  DataType,
  DateUnit,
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

async function bridge(session: Session, path: string, target: string): Promise<LeafFix[]> {
  const file = await open(path);
  try {
    const reader = await (await RecordBatchReader.from(file)).open();
    const fixes = reader.schema.fields.flatMap((field) => leafFixes(field.type));
    async function* batches(): AsyncGenerator<wasm.RecordBatch> {
      let size = 0;
      for await (const batch of reader) {
        session.throwIfStopped();
        const bytes = tableToIPC(new Table(batch), 'stream');
        assertFileSize((size += bytes.length), session.limits);
        const table = wasm.Table.fromIPCStream(bytes);
        const parts = table.recordBatches();
        table.free();
        yield* parts;
      }
    }
    // An error that crosses into WebAssembly comes back as a bare string, or not at all.
    let failure: unknown;
    const iterator = batches();
    const input = new ReadableStream({
      async pull(controller) {
        const next = await iterator.next().catch((error: unknown) => void (failure = error));
        if (next?.value) controller.enqueue(next.value);
        else controller.close();
      },
    });
    const properties = new wasm.WriterPropertiesBuilder()
      .setMaxRowGroupSize(ROW_GROUP_ROWS)
      .setDictionaryEnabled(false)
      .build();
    try {
      await pipeline(await wasm.transformParquetStream(input, properties), createWriteStream(target));
    } catch (error) {
      failure ??= error;
    }
    if (failure) throw failure;
    return fixes;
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
