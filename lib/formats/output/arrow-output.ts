import { createWriteStream, openAsBlob } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { type RecordBatch, RecordBatchStreamWriter, tableFromIPC } from 'apache-arrow';
import { ParquetFile } from 'parquet-wasm';

/** Rewrites a Parquet file as an Arrow IPC stream, holding one row group at a time. */
export async function parquetToArrow(source: string, target: string): Promise<void> {
  const file = await ParquetFile.fromFile(await openAsBlob(source));
  const metadata = file.metadata();
  const writer = new RecordBatchStreamWriter();
  try {
    const { schema } = tableFromIPC(file.schema().intoIPCStream());
    writer.reset(undefined, schema);
    const written = pipeline(writer, createWriteStream(target));
    for (let group = 0; group < metadata.numRowGroups(); group++) {
      const table = await file.read({ rowGroups: [group], batchSize: 65_536 });
      tableFromIPC(table.intoIPCStream()).batches.forEach((batch: RecordBatch) => writer.write(batch));
    }
    writer.finish().close();
    await written;
  } finally {
    metadata.free();
    file.free();
  }
}
