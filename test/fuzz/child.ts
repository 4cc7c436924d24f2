// Feeds one target, and tells `supervise.ts` of each input before it runs, since it may be this process's last.
import { inspect } from 'node:util';
import { inputsOf, type Target } from './target.ts';

export interface Order {
  module: string;
  seed: number;
  first: number;
  end: number;
  /** Starts at the beginning of the round that holds `first`. */
  isReplay: boolean;
}

export type Progress =
  | { starts: number; shown: string }
  | { gaveResult: boolean }
  | { failure: string }
  | { isDone: true };

const tell = (progress: Progress) => new Promise((resolve) => process.send!(progress, resolve));
const shortened = (text: string) =>
  text.length > 2000 ? `${text.slice(0, 1200)} … ${text.slice(-800)}` : text;
const { module, seed, first, end, isReplay } = JSON.parse(process.argv[2]!) as Order;
const { target } = (await import(module)) as { target: Target };
const start = isReplay ? first - (first % target.inputsPerRound) : first;
let isStopped = false;
process.on('message', () => (isStopped = true)).on('disconnect', () => process.kill(process.pid, 'SIGKILL'));

for await (const input of inputsOf(target, process.cwd(), seed, start, end)) {
  if (isStopped) break;
  await tell({ starts: input.number, shown: shortened(input.shown) });
  await input.run().then(
    (gaveResult) => tell({ gaveResult }),
    (error: unknown) => tell({ failure: inspect(error, { depth: 3 }) }),
  );
}
await tell({ isDone: true });
