// Has the kernel write text files as Parquet: as data files where it can, and elsewhere as scratch files for SQL to finish.
import { mkdir, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { present } from '../../base/collections.ts';
import { unlessFull } from '../../base/errors.ts';
import type { GrowingFile } from '../../base/growing-file.ts';
import type { Session } from '../../engine/session.ts';
import { ChunkFile, type ChunkFileColumn } from '../../formats/kernel/chunk-file.ts';
import { encodedChunks, type TextFiles } from '../../formats/kernel/chunks.ts';
import { RAW_TEXT } from '../../formats/kernel/column-types.ts';
import { type Partition, partitionChunks, sortByPartition } from '../../formats/kernel/partitions.ts';
import type { EncodedChunk } from '../../formats/kernel/task.ts';
import { SINGLE_FILE_INPUT_BYTES, TARGET_FILE_BYTES } from '../../table/write/write.ts';
import type { TextPlan } from './text-plan.ts';

/** Odd values that are strewn through a file must not break it into many. After this many changes, their columns stay raw. */
const MOST_CHANGES = 3;

/** Neighbouring chunks that were encoded alike. */
export interface TextSegment {
  file: ChunkFile;
  /** Set for a scratch file, which has `file` and each `c<index>`: for each of the plan's columns, whether it is raw. */
  raw?: boolean[];
  /** For a data file of a partitioned table. */
  partition?: Partition;
}

export interface EncodedText {
  segments: TextSegment[];
  /** The rows of each text file. */
  counts: number[];
}

/** Undefined where the chunk can go into a data file. */
function rawColumnsOf(stored: TextPlan['stored'], { columns }: EncodedChunk): boolean[] | undefined {
  const raw = columns.map(({ isRaw }) => isRaw);
  const hasNoNulls = ({ from }: ChunkFileColumn): boolean =>
    typeof from === 'number' ? columns[from]?.nulls === 0 : from !== undefined;
  const isFinished = !raw.includes(true) && stored?.every((column) => column.nullable || hasNoNulls(column));
  return isFinished ? undefined : raw;
}

function scratchColumns({ columns, paths }: TextPlan, raw: boolean[]): ChunkFileColumn[] {
  return [
    { name: 'file', type: 'long', from: paths.map((_, file) => BigInt(file)) },
    ...columns.map(({ index, type }, at) => ({
      name: `c${index}`,
      type: raw[at] || typeof type !== 'string' ? 'string' : type,
      from: at,
    })),
  ];
}

export async function discardSegments(segments: readonly TextSegment[]): Promise<void> {
  for (const { file } of segments) {
    await file.close();
    await rm(file.path, { force: true });
  }
}

/** Undefined where the rows must go to their partitions through SQL, which also words what is wrong with them. */
async function partitionsOf(
  session: Session,
  { partitions: by }: TextPlan,
  files: TextFiles,
  path: string,
): Promise<Partition[] | undefined> {
  const partitions = await sortByPartition(
    session,
    files,
    by.map(({ from }) => from),
    path,
  );
  const isSound = ({ key }: Partition): boolean =>
    key.every((value, at) => value !== '' && (value !== null || by[at]?.nullable));
  return partitions?.every(isSound) ? partitions : undefined;
}

/** Writes into `folder`, which it makes. Undefined where the kernel declines. */
export async function encodeText(
  session: Session,
  plan: TextPlan,
  {
    folder,
    signal,
    isSynced,
    growing,
  }: { folder: string; signal: AbortSignal; isSynced: boolean; growing?: GrowingFile },
): Promise<EncodedText | undefined> {
  const { layout, columns, paths, size, lineBytes } = plan;
  const files: TextFiles = { layout, columns, paths, size, lineBytes };
  const [segments, counts, sortedPath] = [[] as TextSegment[], paths.map(() => 0), join(folder, 'sorted')];
  const mostFileBytes = size > SINGLE_FILE_INPUT_BYTES ? TARGET_FILE_BYTES : Number.POSITIVE_INFINITY;
  let changes = 0;
  const fileFor = async (
    raw: boolean[] | undefined,
    partition: Partition | undefined,
  ): Promise<ChunkFile> => {
    const last = segments.at(-1);
    const isAlike = last !== undefined && String(last.raw) === String(raw);
    if (isAlike && (raw || (last.partition === partition && last.file.size < mostFileBytes)))
      return last.file;
    await last?.file.finish();
    const file = new ChunkFile(
      join(folder, String(segments.length)),
      raw ? scratchColumns(plan, raw) : present(plan.stored),
    );
    segments.push({ file, raw, partition });
    if (last && !isAlike && ++changes >= MOST_CHANGES)
      files.columns = columns.map((column, at) =>
        segments.some((segment) => segment.raw?.[at]) ? { ...column, ...RAW_TEXT } : column,
      );
    return file;
  };
  try {
    await mkdir(folder);
    const isPartitioned = plan.partitions.length > 0;
    const partitions = isPartitioned ? await partitionsOf(session, plan, files, sortedPath) : undefined;
    const stored = isPartitioned && !partitions ? undefined : plan.stored;
    const chunks: AsyncIterable<(EncodedChunk & { partition?: Partition }) | undefined> = partitions
      ? partitionChunks(files, sortedPath, partitions)
      : encodedChunks(files, growing);
    for await (const chunk of chunks) {
      session.throwIfStopped();
      signal.throwIfAborted();
      if (!chunk) {
        await discardSegments(segments);
        return undefined;
      }
      if (chunk.rows === 0) continue;
      const raw = rawColumnsOf(stored, chunk);
      const written = await fileFor(raw, chunk.partition);
      await written.append(chunk);
      if (isSynced && !raw) written.syncSoon();
      for (const { file, rows } of chunk.files) counts[file] = present(counts[file]) + rows;
    }
    await segments.at(-1)?.file.finish();
    return { segments, counts };
  } catch (error) {
    await discardSegments(segments);
    throw unlessFull(dirname(folder), error);
  } finally {
    if (plan.partitions.length > 0) await rm(sortedPath, { force: true });
  }
}
