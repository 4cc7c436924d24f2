import { execFileSync } from 'node:child_process';
import { open } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { DEFAULT_LIMITS } from '../../lib/base/limits.ts';
import { literal } from '../../lib/base/quote.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { abandonedCalls, runningCalls } from '../../lib/engine/calls.ts';
import { Engine } from '../../lib/engine/engine.ts';
import { launchSilt } from '../support/cli.ts';
import { temporaryFolder } from '../support/lake.ts';

/** One call of one function, which takes hours and never looks for an interrupt. */
const DEAF_QUERY = "SELECT levenshtein(repeat('a', 3000000), repeat('b', 3000000))";

function testEngine(tablesFolder: string) {
  const limits = { ...DEFAULT_LIMITS, queryTimeMs: 1000 };
  const engine = new Engine({ runtime: systemRuntime, limits, scratchFolder: tmpdir(), tablesFolder });
  onTestFinished(() => engine.close());
  return engine;
}

test.each([
  ['a cancel', 'withSession', /^Cancelled.*did not stop/],
  ['its deadline', 'withLockedSession', /time limit of 1 s.*did not stop/],
] as const)('a call that ignores %s ends in an error, and the engine goes on', async (_, door, message) => {
  const folder = temporaryFolder();
  const engine = testEngine(folder);
  // Opening a pipe blocks until it has a writer.
  const pipe = join(folder, 'pipe');
  execFileSync('mkfifo', [pipe]);
  const controller = new AbortController();
  const stuck = engine[door](controller.signal, async (session) => {
    await session.enterPrivateCatalog();
    await session.temporary('SELECT 1');
    const reading = session.run(`FROM read_csv(${literal(pipe)})`);
    if (door === 'withSession') setTimeout(() => controller.abort(), 1000);
    await reading;
  });
  await expect(stuck).rejects.toMatchObject({
    code: 'engine_failed',
    message: expect.stringMatching(message),
  });
  expect(abandonedCalls()).toBe(1);
  expect(await engine[door](undefined, (session) => session.row('SELECT 1 AS one'))).toEqual({ one: 1 });

  await (await open(pipe, 'w')).close();
  await expect.poll(() => [abandonedCalls(), runningCalls()], { timeout: 30_000 }).toEqual([0, 0]);
});

test('a command whose query ignores its deadline says so and ends', async () => {
  const { child, ended } = launchSilt(['--lake', temporaryFolder(), 'sql', DEAF_QUERY], {
    env: { ...process.env, SILT_LIMIT_QUERY_TIME_MS: '2000' },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const { status, stderr } = await ended;
  expect(stderr).toMatch(/time limit.*did not stop/);
  expect(status).not.toBe(0);
});
