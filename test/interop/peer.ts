import { type ChildProcessByStdio, spawn } from 'node:child_process';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable, Writable } from 'node:stream';
import { afterAll, beforeAll } from 'vitest';
import { pythonWith } from '../support/python.ts';

export type Peer = (code: string, variables?: Record<string, unknown>) => Promise<any>;

function dedent(code: string) {
  const indent = /^\n( *)/.exec(code)?.[1] ?? '';
  return code.replaceAll(`\n${indent}`, '\n').trim();
}

/** One Python process for a test file. A call runs a snippet within peer.py, and gives its last expression. */
export function usePeer(): Peer {
  let child: ChildProcessByStdio<Writable, Readable, null> | undefined;
  let answers: AsyncIterator<string>;
  beforeAll(() => {
    const python = pythonWith(join(import.meta.dirname, 'requirements.txt'));
    child = spawn(python, [join(import.meta.dirname, 'peer.py')], { stdio: ['pipe', 'pipe', 'inherit'] });
    answers = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  });
  afterAll(() => void child?.kill());

  return async (code, variables = {}) => {
    child!.stdin.write(`${JSON.stringify({ code: dedent(code), variables })}\n`);
    const answer = await answers.next();
    if (answer.done) throw new Error('The Python process ended.');
    const { value, error } = JSON.parse(answer.value);
    if (error) throw new Error(error);
    return value;
  };
}
