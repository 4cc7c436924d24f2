// Has the kernel sort one chunk's rows by partition, and writes them to a scratch file, still as text.
import { closeSync, openSync, writeSync } from 'node:fs';
import { bytesIn, type Kernel } from './instance.ts';
import { readChunk } from './read-rows.ts';
import { type GroupedChunk, type GroupTask, KERNEL_KINDS, type OnCut } from './task.ts';

type Key = GroupedChunk['groups'][number]['key'];

function entriesOf(kernel: Kernel, count: number): Buffer[] {
  const start = kernel.entriesAt();
  return Array.from({ length: count }, (_, entry) =>
    bytesIn(kernel, start + entry * 8, start + entry * 8 + 8),
  );
}

/** Undefined where a column is not plain, or has too many values. */
function keysOf(kernel: Kernel, by: readonly number[]): Key[] | undefined {
  let keys: Key[] = [[]];
  kernel.startGroups();
  for (const index of by) {
    const kind = KERNEL_KINDS[kernel.kindOf(index)];
    const count = kernel.indexValues(index);
    if (kind === 'raw' || count < 0) return undefined;
    const values = entriesOf(kernel, count).map((entry) => {
      if (kind !== 'string') return entry.readBigInt64LE();
      return bytesIn(kernel, entry.readUInt32LE(), entry.readUInt32LE() + entry.readUInt32LE(4)).toString();
    });
    const former = keys;
    keys = entriesOf(kernel, kernel.splitGroups()).map((entry) => [
      ...(former[entry.readUInt32LE()] ?? []),
      values[entry.readUInt32LE(4) - 1] ?? null,
    ]);
    if (keys.length === 0) return undefined;
  }
  return keys;
}

/** The rows go where they lay in their own file. They are no longer than they were, so chunks never overlap. */
export function groupChunk(kernel: Kernel, task: GroupTask, onCut: OnCut): GroupedChunk | undefined {
  const read = readChunk(kernel, task, onCut);
  if (read?.rows === 0) return { groups: [] };
  const keys = read && keysOf(kernel, task.by);
  if (!keys) return undefined;
  const start = kernel.reserve(read.textBytes);
  kernel.gatherRows(keys.length, start);
  const ends = entriesOf(kernel, keys.length).map((entry) => entry.readUInt32LE() - start);
  const text = bytesIn(kernel, start, start + (ends.at(-1) ?? 0));
  const file = openSync(task.to, 'r+');
  try {
    for (let done = 0; done < text.length;)
      done += writeSync(file, text, done, text.length - done, task.from.offset + done);
  } finally {
    closeSync(file);
  }
  return {
    groups: keys.map((key, group) => {
      const before = ends[group - 1] ?? 0;
      return { key, offset: task.from.offset + before, length: (ends[group] ?? 0) - before };
    }),
  };
}
