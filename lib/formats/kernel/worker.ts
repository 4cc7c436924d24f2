// A worker thread, which takes one chunk after another. scripts/build-kernel.mjs bundles it.
import { parentPort, workerData } from 'node:worker_threads';
import { newKernel } from './instance.ts';
import { runTask } from './run-task.ts';
import type { ChunkTask, WorkerMessage } from './task.ts';

const kernel = newKernel(workerData as object);

function tell(message: WorkerMessage, handedOver: ArrayBuffer[] = []): void {
  parentPort?.postMessage(message, handedOver);
}

parentPort?.on('message', (task: ChunkTask) => {
  const chunk = runTask(kernel, task, (next) => tell({ next }));
  tell({ chunk }, chunk && 'pages' in chunk ? [chunk.pages] : []);
});
