// Arrow comes in through Parquet, a few batches at a time: DuckDB's Node build has no Arrow bridge.
// Only the Parquet writer's synchronous call is used. Its streaming one drops errors, or throws them where nothing can catch them.
import { type FileHandle, open } from 'node:fs/promises';
import {
  compressionRegistry,
  CompressionType,
  DataType,
  DateUnit,
  type Field,
  RecordBatch,
  RecordBatchReader,
  type Schema,
  Table,
  tableToIPC,
  TimeUnit,
} from 'apache-arrow';
import * as wasm from 'parquet-wasm';
import { present } from '../../base/collections.ts';
import { MIB } from '../../base/limits.ts';
import type { Session } from '../../engine/session.ts';
import { writableBatch, writableSchema } from './types.ts';
import { assertFileSize, loadZstd } from '../decode.ts';
import { intervalText } from '../convert/durations.ts';
import { registerLayouts } from './layouts.ts';
import { decodeLz4Frame } from './lz4-frame.ts';
import { type LeafFix, openParquetFiles } from '../parquet/parquet.ts';
import { badFile, blameFile, type Source } from '../source.ts';

const ROW_GROUP_ROWS = 122_880;
/** WebAssembly's memory grows to a few times this, and never shrinks. */
const PARQUET_FILE_BYTES = 32 * MIB;
/** What a column of a batch takes in memory besides its values. It counts where batches have a row or two. */
const BYTES_PER_ARRAY = 1024;

let extended: Promise<void> | undefined;

async function extendReader(): Promise<void> {
  registerLayouts();
  const unzstd = await loadZstd();
  compressionRegistry.set(CompressionType.ZSTD, {
    decode: (bytes) => new Uint8Array(Buffer.concat([...unzstd([bytes])])),
  });
  compressionRegistry.set(CompressionType.LZ4_FRAME, { decode: decodeLz4Frame });
}

/** Parquet has no type for seconds or for dates in milliseconds, so those cross the bridge as bare integers. A UUID crosses as bytes. */
function leafFixes({ type, metadata }: Pick<Field<DataType>, 'type' | 'metadata'>): LeafFix[] {
  if (DataType.isDictionary(type)) return leafFixes({ type: type.dictionary, metadata });
  if (type.children?.length) return type.children.flatMap(leafFixes);
  if (metadata.get('ARROW:extension:name') === 'arrow.uuid') return [(value) => `${value}::UUID`];
  if (DataType.isTimestamp(type) && type.unit === TimeUnit.SECOND) {
    return [(value) => `${type.timezone ? 'make_timestamptz' : 'make_timestamp'}(${value} * 1000000)`];
  }
  if (DataType.isDate(type) && type.unit === DateUnit.MILLISECOND)
    return [(value) => `epoch_ms(${value})::DATE`];
  if (DataType.isTime(type) && type.unit === TimeUnit.SECOND)
    return [(value) => `(TIME '00:00' + to_seconds(${value}))`];
  return [DataType.isInterval(type) ? intervalText : undefined];
}

/** The file's batches, of which there is at least one. Streams that were joined end to end are all read. */
async function* batchesOf(file: FileHandle): AsyncGenerator<RecordBatch> {
  const reader = await (await RecordBatchReader.from(file)).open({ autoDestroy: false });
  if (!reader.schema) throw new Error('it has no schema');
  const { schema } = reader;
  let isEmpty = true;
  do {
    for await (const batch of reader) {
      if (batch.schema !== schema && String(batch.schema.fields) !== String(schema.fields))
        throw badFile('The Arrow stream changes its columns part-way. Send each table as a file of its own.');
      if (batch.numRows === 0) continue;
      isEmpty = false;
      yield batch;
    }
  } while (!reader.isFile() && !(await reader.reset().open()).closed);
  if (isEmpty) yield new RecordBatch(schema, undefined);
}

function writerProperties(): wasm.WriterProperties {
  return new wasm.WriterPropertiesBuilder()
    .setMaxRowGroupSize(ROW_GROUP_ROWS)
    .setDictionaryEnabled(false)
    .build();
}

interface Bridged {
  paths: string[];
  size: number;
  rows: number;
  fixes: LeafFix[];
}

async function bridge(session: Session, file: FileHandle): Promise<Bridged> {
  const bridged: Bridged = { paths: [], size: 0, rows: 0, fixes: [] };
  let schema: Schema | undefined;
  let [held, heldBytes, ipcBytes] = [[] as RecordBatch[], 0, 0];
  const write = async (): Promise<void> => {
    const ipc = tableToIPC(new Table(present(schema), held), 'stream');
    [held, heldBytes] = [[], 0];
    assertFileSize((ipcBytes += ipc.length), session.limits);
    const parquet = wasm.writeParquet(wasm.Table.fromIPCStream(ipc), writerProperties());
    bridged.paths.push(await session.newFile(parquet));
    bridged.size += parquet.length;
  };
  for await (const batch of batchesOf(file)) {
    session.throwIfStopped();
    if (!schema) {
      schema = writableSchema(batch.schema);
      bridged.fixes = batch.schema.fields.flatMap(leafFixes);
    }
    bridged.rows += batch.numRows;
    if (batch.numRows === 0) continue;
    held.push(writableBatch(schema, batch));
    heldBytes += batch.data.byteLength + BYTES_PER_ARRAY * bridged.fixes.length;
    if (heldBytes >= PARQUET_FILE_BYTES) await write();
  }
  if (held.length > 0 || bridged.paths.length === 0) await write();
  return bridged;
}

export async function openArrow(session: Session, path: string): Promise<Source> {
  await (extended ??= extendReader());
  const file = await open(path);
  const unreadable = (why: string): string =>
    `The Arrow data cannot be read (${why}). Send it again, or as Parquet.`;
  const { paths, size, rows, fixes } = await bridge(session, file)
    .catch((error: unknown) => blameFile(error, unreadable))
    .finally(() => file.close());
  return { ...(await openParquetFiles(session, paths, size, fixes)), statedRows: rows };
}
