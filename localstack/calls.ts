// The calls that roles have made, each with its policy's verdict, as serve.py records them.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Emulator } from './emulator.ts';

export interface Call {
  role: string;
  action: string;
  resource: string;
  isAllowed: boolean;
}

export function recordedCalls({ folder }: Pick<Emulator, 'folder'>): Call[] {
  const path = join(folder, 'calls.jsonl');
  if (!existsSync(path)) return [];
  // What follows the last line's end may be half written.
  return readFileSync(path, 'utf8')
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));
}

/** A line for each role, action and top folder, with the number of resources that it was called on. */
export function callSummary(calls: Call[]) {
  const counts = new Map<string, number>();
  for (const { role, action, resource, isAllowed } of calls) {
    const line = [role, action, resource.split('/', 2).join('/'), isAllowed ? 'allowed' : 'REFUSED'].join(
      '\t',
    );
    counts.set(line, (counts.get(line) ?? 0) + 1);
  }
  return [...counts]
    .map(([line, count]) => `${line}\t${count}\n`)
    .toSorted()
    .join('');
}

/** The refused calls since the last time that this was asked, by any process. A test that provokes one takes it. */
export function takeRefusals(emulator: Pick<Emulator, 'folder'>): Call[] {
  const path = join(emulator.folder, 'calls-taken');
  const calls = recordedCalls(emulator);
  const taken = existsSync(path) ? Number(readFileSync(path, 'utf8')) : 0;
  writeFileSync(path, String(calls.length));
  return calls.slice(taken).filter(({ isAllowed }) => !isAllowed);
}
