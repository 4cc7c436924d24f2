// Where chunks are encoded: in this thread, or in worker threads that all of the process's loads share.
import { availableParallelism } from 'node:os';
import { Worker } from 'node:worker_threads';
import pLimit from 'p-limit';
import { WASM_BASE64, WORKER_SCRIPT } from './compiled.js';
import { compileKernel, type Kernel, newKernel } from './instance.ts';
import { runTask } from './run-task.ts';
import type { AnswerTo, ChunkTask, OnCut, WorkerMessage } from './task.ts';

/** Chunks are read one after another, which cannot keep more than this many busy. */
export const THREADS = Math.min(availableParallelism(), 16);
/** WebAssembly's memory never shrinks, so an idle thread is ended to give it back. */
const IDLE_MS = 5000;

const kernelModule = compileKernel(Buffer.from(WASM_BASE64, 'base64'));
const inTurn = pLimit(THREADS);
const idle = new Map<Worker, NodeJS.Timeout>();
let ownKernel: Kernel | undefined;

export async function runHere<T extends ChunkTask>(task: T, onCut: OnCut): Promise<AnswerTo<T> | undefined> {
  return runTask((ownKernel ??= newKernel(kernelModule)), task, onCut);
}

function newWorker(): Worker {
  // The process's own flags, such as a loader or `--input-type`, are not meant for this script.
  const worker = new Worker(WORKER_SCRIPT, { eval: true, workerData: kernelModule, execArgv: [] });
  return worker.on('error', () => idle.delete(worker));
}

function rest(worker: Worker): void {
  const end = (): void => {
    idle.delete(worker);
    void worker.terminate();
  };
  worker.unref();
  idle.set(worker, setTimeout(end, IDLE_MS).unref());
}

function takeWorker(): Worker {
  const [worker = newWorker()] = idle.keys();
  clearTimeout(idle.get(worker));
  idle.delete(worker);
  worker.ref();
  return worker;
}

export function runInThread<T extends ChunkTask>(task: T, onCut: OnCut): Promise<AnswerTo<T> | undefined> {
  return inTurn(
    () =>
      new Promise<AnswerTo<T> | undefined>((resolve, reject) => {
        const worker = takeWorker();
        const onMessage = (message: WorkerMessage): void => {
          if ('next' in message) return onCut(message.next);
          rest(worker.off('message', onMessage).off('error', reject));
          resolve(message.chunk as AnswerTo<T> | undefined);
        };
        worker.on('message', onMessage).on('error', reject);
        worker.postMessage(task, task.spare && [task.spare]);
      }),
  );
}
