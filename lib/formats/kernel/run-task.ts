import { encodeChunk } from './encode-chunk.ts';
import { groupChunk } from './group-chunk.ts';
import type { Kernel } from './instance.ts';
import type { AnswerTo, ChunkTask, OnCut } from './task.ts';

/** Undefined where the kernel declines. */
export function runTask<T extends ChunkTask>(kernel: Kernel, task: T, onCut: OnCut): AnswerTo<T> | undefined {
  const { by, to } = task;
  const answer = by && to ? groupChunk(kernel, { ...task, by, to }, onCut) : encodeChunk(kernel, task, onCut);
  return answer as AnswerTo<T> | undefined;
}
