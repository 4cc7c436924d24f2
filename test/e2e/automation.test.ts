import { expect, test } from 'vitest';
import { workspace } from './workspace.ts';

test('silt start runs a schedule, whose rows fail a test that silt test and silt status show', async () => {
  const { start, silt, rows } = workspace();
  await rows(
    'sql',
    `CREATE TABLE t (word STRING); CREATE TEST quiet ON t AS FROM t;
    CREATE SCHEDULE tick EVERY '1 second' AS INSERT INTO t VALUES ('loud')`,
  );
  expect((await silt('test')).status).toBe(0);
  const { output, child, ended } = await start();
  await expect.poll(() => output.stderr, { timeout: 60_000 }).toContain('The test quiet found');
  child.kill('SIGTERM');
  expect((await ended).status).toBe(0);

  for (const command of ['test', 'status'])
    expect(await silt(command)).toMatchObject({
      status: 1,
      stdout: expect.stringContaining('{"word":"loud"}'),
    });
});
