// A partitioned table needs one file for each partition, from rows that come in any order. So the text is read twice:
// first each chunk's rows are sorted by partition into a scratch file, and then each partition's rows are encoded.
import { writeFile } from 'node:fs/promises';
import { pMapIterable } from 'p-map';
import type { Session } from '../../engine/session.ts';
import { chunkBytesOf, inChunks, runnerFor, type TextFiles } from './chunks.ts';
import { RAW_TEXT } from './column-types.ts';
import type { ByteRange, EncodedChunk, GroupedChunk } from './task.ts';

export interface Partition {
  key: GroupedChunk['groups'][number]['key'];
  /** Its rows in the scratch file, in their order. */
  ranges: ByteRange[];
}

/** For one file, by the columns at `by`. Undefined where the kernel declines, or finds too many partitions. */
export async function sortByPartition(
  session: Session,
  files: TextFiles,
  by: readonly number[],
  to: string,
): Promise<Partition[] | undefined> {
  const columns = files.columns.map((column, at) => (by.includes(at) ? column : { ...column, ...RAW_TEXT }));
  const partitions = new Map<string, Partition>();
  await writeFile(to, '');
  for await (const chunk of inChunks(files, (task) => ({ ...task, columns, by, to }))) {
    session.throwIfStopped();
    for (const { key, ...range } of chunk?.groups ?? []) {
      const id = JSON.stringify(key.map((value) => (value === null ? null : String(value))));
      const partition = partitions.get(id) ?? { key, ranges: [] };
      partition.ranges.push(range);
      partitions.set(id, partition);
    }
    if (!chunk || partitions.size > session.limits.partitionsPerWrite) return undefined;
  }
  return [...partitions.values()];
}

function* rowGroupsOf(
  partitions: readonly Partition[],
  bytes: number,
): Generator<{ partition: Partition; ranges: ByteRange[] }> {
  for (const partition of partitions) {
    let [ranges, length] = [[] as ByteRange[], 0];
    for (const range of partition.ranges) {
      ranges.push(range);
      length += range.length;
      if (length < bytes * 0.9 && range !== partition.ranges.at(-1)) continue;
      yield { partition, ranges };
      [ranges, length] = [[], 0];
    }
  }
}

/** As `encodedChunks`, one partition after another. `path` is the scratch file. */
export async function* partitionChunks(
  files: TextFiles,
  path: string,
  partitions: readonly Partition[],
): AsyncGenerator<(EncodedChunk & { partition: Partition }) | undefined> {
  const [{ run, mostAhead }, bytes] = [runnerFor(files), await chunkBytesOf(files)];
  yield* pMapIterable(
    rowGroupsOf(partitions, bytes),
    async ({ ranges, partition }) => {
      const task = { ...files, paths: [path], from: { file: 0, offset: 0 }, bytes, ranges };
      const chunk = await run(task, () => undefined);
      return chunk && { ...chunk, partition };
    },
    { concurrency: mostAhead },
  );
}
