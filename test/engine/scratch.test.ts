import { existsSync, mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { Scratch } from '../../lib/engine/scratch.ts';

test.runIf(process.platform === 'linux')("a dead process's folder goes, whoever has its id now", () => {
  const parent = mkdtempSync(join(tmpdir(), 'silt-test-'));
  onTestFinished(() => rmSync(parent, { recursive: true }));
  const live = new Scratch(parent, systemRuntime).folder;
  const leftBy = (owner: string) => {
    const folder = live.replace(new RegExp(`-${process.pid}\\.\\d+-`), `-${owner}-`);
    mkdirSync(folder);
    return folder;
  };
  // Release 0.1.0 names only the id, and may be running beside this one.
  const others = [`${process.pid}.1`, `${process.ppid}.1`, `${process.ppid}`].map(leftBy);

  const next = new Scratch(parent, systemRuntime).folder;

  expect([live, next, ...others].map(existsSync)).toEqual([true, true, false, false, true]);
});
