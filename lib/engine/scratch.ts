import { mkdirSync, readdirSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { hasErrno, unlessFull } from '../base/errors.ts';
import { sha256 } from '../base/hash.ts';
import type { Runtime } from '../base/runtime.ts';

/** A private folder for temporary files. It is removed when the engine closes. */
export class Scratch {
  readonly #parent: string;
  readonly #runtime: Runtime;
  #folder: string | undefined;
  #files = 0;

  constructor(parent: string, runtime: Runtime) {
    this.#parent = parent;
    this.#runtime = runtime;
  }

  get folder(): string {
    if (this.#folder === undefined) {
      const prefix = `siltlake-${sha256(hostname()).slice(0, 8)}-`;
      try {
        mkdirSync(this.#parent, { recursive: true });
        removeAbandoned(this.#parent, prefix);
        const owner = `${process.pid}.${startOf(process.pid)}`;
        const folder = join(realpathSync(this.#parent), `${prefix}${owner}-${this.#runtime.uuid()}`);
        mkdirSync(folder, { mode: 0o700 });
        this.#folder = folder;
      } catch (error) {
        throw unlessFull(this.#parent, error);
      }
    }
    return this.#folder;
  }

  /** A path that nothing has used yet. */
  newPath(): string {
    return join(this.folder, String(++this.#files));
  }

  /** Gives `work` a new path, and removes the file afterwards. */
  async withPath<T>(work: (path: string) => Promise<T>): Promise<T> {
    const path = this.newPath();
    try {
      return await work(path);
    } finally {
      await rm(path, { force: true });
    }
  }

  async close(): Promise<void> {
    if (this.#folder !== undefined) await rm(this.#folder, { recursive: true, force: true });
    this.#folder = undefined;
  }
}

/** Clears what killed processes of this machine left behind. */
function removeAbandoned(parent: string, prefix: string): void {
  for (const name of readdirSync(parent).filter((entry) => entry.startsWith(prefix))) {
    const [, pid, started] = /^(\d+)\.?(\d*)-/.exec(name.slice(prefix.length)) ?? [];
    if (isRunning(Number(pid), started)) continue;
    try {
      rmSync(join(parent, name), { recursive: true, force: true });
    } catch {
      // It belongs to another user.
    }
  }
}

/** When a process started, in clock ticks since boot. It is empty where there is no /proc to tell. */
function startOf(pid: number): string {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, 'latin1');
    // It is the 22nd field. The second is the command in brackets, which may hold anything.
    return stat.slice(stat.lastIndexOf(')') + 2).split(' ')[19] ?? '';
  } catch {
    return '';
  }
}

/** Lambda and containers keep the disk over a restart, and give the dead process's id to a new process or thread. */
function isRunning(pid: number, started = ''): boolean {
  const holderStarted = startOf(pid);
  if (started !== '' && holderStarted !== '') return started === holderStarted;
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return !hasErrno(error, 'ESRCH');
  }
}
