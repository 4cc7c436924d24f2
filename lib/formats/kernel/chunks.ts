// Encodes text files a chunk at a time on every core, and hands the chunks over in their order.
import { present } from '../../base/collections.ts';
import { readRange } from '../../base/files.ts';
import type { GrowingFile } from '../../base/growing-file.ts';
import { MIB } from '../../base/limits.ts';
import type { AnswerTo, ChunkTask, EncodedChunk, TextCursor } from './task.ts';
import { runHere, runInThread, THREADS } from './threads.ts';

/** Less than this is encoded sooner than a thread starts. */
const THREADED_BYTES = 4 * MIB;
const GROUP = { rows: 2 ** 17, cells: 2 ** 22, leastBytes: MIB, mostBytes: 24 * MIB };
const HEAD_BYTES = 64 * 1024;

export interface TextFiles extends Pick<ChunkTask, 'layout' | 'columns' | 'paths' | 'lineBytes'> {
  /** Roughly, of all the files. */
  size: number;
}

/** The bytes of a row group, as far as the first records tell. */
export async function chunkBytesOf({ layout, columns, paths, size }: TextFiles): Promise<number> {
  if (layout.chunkBytes) return layout.chunkBytes;
  if (size <= GROUP.leastBytes) return size + HEAD_BYTES;
  const head = (await readRange(present(paths[0]), 0, HEAD_BYTES)).toString('latin1');
  const records = (layout.framing === 'csv' ? head.replace(/"[^"]*"/g, '') : head).split(
    layout.framing === 'array' ? /\},\s*\{/ : '\n',
  ).length;
  const rows = Math.min(GROUP.rows, GROUP.cells / columns.length);
  const wanted = Math.min(GROUP.mostBytes, Math.max(GROUP.leastBytes, (rows * head.length) / records));
  // Equal chunks leave no small row group at the end.
  return Math.ceil(size / Math.max(1, Math.round(size / wanted))) + HEAD_BYTES;
}

export function runnerFor({ size }: TextFiles): { run: typeof runHere; mostAhead: number } {
  return size < THREADED_BYTES
    ? { run: runHere, mostAhead: 1 }
    : { run: runInThread, mostAhead: THREADS + 2 };
}

/**
 * The answer to the task that `taskOf` makes for each chunk. Undefined means that the kernel declines, and is the last.
 * A chunk starts where the one before it was cut, so only the reading is done in turn.
 * Where the only file is `growing`, a chunk also waits for its bytes.
 */
export async function* inChunks<T extends ChunkTask>(
  files: TextFiles,
  taskOf: (chunk: ChunkTask) => T,
  growing?: GrowingFile,
): AsyncGenerator<AnswerTo<T> | undefined> {
  const [{ run, mostAhead }, bytes] = [runnerFor(files), await chunkBytesOf(files)];
  const ahead: Promise<AnswerTo<T> | undefined>[] = [];
  let [from, isStopped]: [TextCursor | undefined, boolean] = [{ file: 0, offset: 0 }, false];
  const startNext = (): void => {
    if (!from || isStopped || ahead.length >= mostAhead) return;
    const task = taskOf({ ...files, from, bytes });
    from = undefined;
    const runChunk = async (): Promise<AnswerTo<T> | undefined> =>
      run({ ...task, isGrowing: await growing?.reach(task.from.offset + bytes) }, (next) => {
        from = next;
        queueMicrotask(startNext);
      }) as Promise<AnswerTo<T> | undefined>;
    const answer = runChunk();
    // Its failure is thrown when its turn comes.
    answer.catch(() => undefined);
    ahead.push(answer);
  };
  try {
    for (startNext(); ahead.length > 0; startNext()) {
      const answer = await ahead[0];
      yield answer;
      if (!answer) return;
      void ahead.shift();
    }
  } finally {
    isStopped = true;
    await Promise.allSettled(ahead);
  }
}

/** A chunk's pages last until the next is asked for. `files.columns` may change on the way. */
export async function* encodedChunks(
  files: TextFiles,
  growing?: GrowingFile,
): AsyncGenerator<EncodedChunk | undefined> {
  const spares: ArrayBuffer[] = [];
  for await (const chunk of inChunks<ChunkTask>(
    files,
    (task) => ({ ...task, spare: spares.pop() }),
    growing,
  )) {
    yield chunk;
    if (chunk) spares.push(chunk.pages);
  }
}
