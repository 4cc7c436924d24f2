import { expect, test } from 'vitest';
import { workspace } from './workspace.ts';

test('plan, apply and dump say by their exit status whether the lake matches', async () => {
  const { silt, rows, write } = workspace();
  const status = async (...args: string[]) => (await silt(...args)).status;
  write({ 'sql/t.sql': 'CREATE TABLE ${name} (a INT, b INT)' });
  expect(await silt('plan', 'sql', '--check', '--var', 'name=t')).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/create +\| table +\| main.t/),
  });
  expect(await rows('apply', 'sql', '--var', 'name=t')).toMatchObject([{ action: 'create', name: 'main.t' }]);

  write({ 'sql/t.sql': 'CREATE TABLE t (a INT)' });
  expect(await silt('plan', 'sql')).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('LOSES the column b'),
  });
  expect(await silt('apply', 'sql')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('--allow-loss'),
  });
  expect(await status('apply', 'sql', '--allow-loss')).toBe(0);
  expect(await status('dump', 'dumped')).toBe(0);
  expect(await status('plan', 'dumped', '--check')).toBe(0);
});
