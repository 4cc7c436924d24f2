// Runs a target in a child process under caps, and starts another child where one dies. It needs Linux's /proc.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Order, Progress } from './child.ts';

/** A busy machine must not look like a hang, so the tight cap is on CPU time. The clock's is for a deadlock. */
export const CAPS = { memoryMib: 1536, cpuSeconds: 10, clockSeconds: 180 };
const TICKS_PER_SECOND = 100;

export interface Find {
  input: number;
  shown: string;
  failure: string;
}

export interface Run extends Order {
  minutes: number;
  caps: typeof CAPS;
  onFind(find: Find): void;
}

function usageOf(pid: number) {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1)!.split(' ');
  const residentKib = /VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1] ?? 0;
  return {
    cpuSeconds: (Number(fields[11]) + Number(fields[12])) / TICKS_PER_SECOND,
    memoryMib: Number(residentKib) / 1024,
  };
}

export async function supervise({ minutes, caps, onFind, ...order }: Run) {
  const totals = { inputs: 0, results: 0, finds: 0, cpuSeconds: 0, peakMib: 0 };
  let endMs = Infinity;

  /** Gives the number of the input that ended the child, if one did. */
  async function runChild(first: number, cwd: string) {
    const child = fork(join(import.meta.dirname, 'child.ts'), [JSON.stringify({ ...order, first })], {
      cwd,
      execArgv: ['--import', import.meta.resolve('tsx')],
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    });
    let current: Omit<Find, 'failure'> | undefined;
    let usage = { cpuSeconds: 0, memoryMib: 0 };
    let began = { cpuSeconds: 0, ms: Date.now() };
    let [stderr, overCap, isDone] = ['', '', false];
    const found = (failure: string) => {
      totals.finds++;
      onFind({ ...current!, failure });
    };
    const check = () => {
      usage = usageOf(child.pid!);
      totals.peakMib = Math.max(totals.peakMib, usage.memoryMib);
      if (usage.memoryMib > caps.memoryMib) overCap = `It took over ${caps.memoryMib} MiB.`;
      else if (current && usage.cpuSeconds - began.cpuSeconds > caps.cpuSeconds)
        overCap = `It ran for over ${caps.cpuSeconds} CPU seconds.`;
      else if (current && Date.now() - began.ms > caps.clockSeconds * 1000)
        overCap = `It gave no answer for ${caps.clockSeconds} seconds.`;
      if (overCap || isDone) child.kill('SIGKILL');
      else if (Date.now() >= endMs) child.send('stop', () => undefined);
    };
    const timer = setInterval(check, 250);
    child.stderr!.on('data', (text) => (stderr = (stderr + text).slice(-4000)));
    child.on('exit', () => clearInterval(timer));
    child.on('message', (progress: Progress) => {
      if ('starts' in progress) {
        current = { input: progress.starts, shown: progress.shown };
        began = { cpuSeconds: usage.cpuSeconds, ms: Date.now() };
        endMs = Math.min(endMs, Date.now() + minutes * 60_000);
        totals.inputs++;
      } else if ('gaveResult' in progress) totals.results += Number(progress.gaveResult);
      else if ('failure' in progress) found(progress.failure);
      else isDone = true;
    });
    const [status, signal] = await once(child, 'close');
    totals.cpuSeconds += usage.cpuSeconds;
    if (isDone) return undefined;
    const failure = overCap || `The process ended with ${status ?? signal}.\n${stderr}`;
    if (!current) throw new Error(`The target did not start. ${failure}`);
    found(failure);
    return current.input;
  }

  for (let first = order.first; first < order.end && Date.now() < endMs;) {
    const folder = mkdtempSync(join(tmpdir(), 'silt-fuzz-'));
    const fatal = await runChild(first, folder).finally(() => rmSync(folder, { recursive: true }));
    if (fatal === undefined || order.isReplay) break;
    first = fatal + 1;
  }
  return totals;
}
