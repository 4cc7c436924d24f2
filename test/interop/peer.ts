import { type ChildProcessByStdio, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable, Writable } from 'node:stream';
import { beforeAll } from 'vitest';
import { pythonWith } from '../support/python.ts';

const INSTALL_TIMEOUT_MS = 900_000;

export type Peer = (code: string, variables?: Record<string, unknown>) => Promise<any>;

function dedent(code: string) {
  const indent = /^\n( *)/.exec(code)?.[1] ?? '';
  return code.replaceAll(`\n${indent}`, '\n').trim();
}

/**
 * One Python process for a test file. A call runs a snippet within the peer.py of `folder`, which is delta-rs by
 * default, and gives its last expression.
 */
export function usePeer(folder = import.meta.dirname, environment = (): NodeJS.ProcessEnv => ({})): Peer {
  let child: ChildProcessByStdio<Writable, Readable, null> | undefined;
  let answers: AsyncIterator<string>;
  beforeAll(() => {
    const env = { ...process.env, ...environment(), PYTHONPATH: import.meta.dirname };
    const python = pythonWith(join(folder, 'requirements.txt'));
    const cwd = mkdtempSync(join(tmpdir(), 'silt-peer-'));
    child = spawn(python, [join(folder, 'peer.py')], { cwd, env, stdio: ['pipe', 'pipe', 'inherit'] });
    answers = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
    const ended = once(child, 'close');
    return async () => {
      child!.kill();
      await ended;
      rmSync(cwd, { recursive: true, force: true, maxRetries: 5 });
    };
  }, INSTALL_TIMEOUT_MS);

  return async (code, variables = {}) => {
    child!.stdin.write(`${JSON.stringify({ code: dedent(code), variables })}\n`);
    const answer = await answers.next();
    if (answer.done) throw new Error('The Python process ended.');
    const { value, error } = JSON.parse(answer.value);
    if (error) throw new Error(error);
    return value;
  };
}
