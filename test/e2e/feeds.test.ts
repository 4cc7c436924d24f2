import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { sha256 } from '../../lib/base/hash.ts';
import { queryOver } from '../support/cli.ts';
import { followRecipe, RECIPES } from '../support/cookbook.ts';
import { workspace } from './workspace.ts';

const eventually = <T>(look: () => T) => expect.poll(look, { timeout: 60_000 });

test.each(RECIPES)('the recipe $title gives what the cookbook says', async (recipe) => {
  const { start, folder } = workspace();
  await start();
  await followRecipe(recipe, join(folder, 'lake'));
});

test("a writer that pauses within rows ends with exactly its file's rows", async () => {
  const { start, write, rows, folder } = workspace();
  const { url } = await start();
  write({ 'lake/landing/t/other.csv': 'id,item,price\n0,milk,1\n' });
  const hashes = async () =>
    (await rows('loads')).map((receipt) => receipt.status !== 'pending' && receipt.sha256);
  let written = '';
  // Each pause outlasts the wait. One leaves a row that is short of a cell, and one a row that looks whole.
  for (const piece of ['id,item,price\n1,tea,25\n2,co', 'coa,3', '50\n3,rum,7\n']) {
    appendFileSync(join(folder, 'lake/landing/t/slow.csv'), piece);
    written += piece;
    await eventually(hashes).toContain(sha256(written));
  }
  await eventually(() => queryOver(url, 'SELECT list(price ORDER BY id) AS prices FROM t')).toEqual([
    { prices: [1, 25, 350, 7] },
  ]);
  expect(await rows('loads', '--status', 'rejected')).toEqual([]);
});

test('an unloaded file stays out after a restart, and its neighbour stays in', async () => {
  const { start, write, rows } = workspace();
  write({ 'lake/landing/t/a.csv': 'id\n1\n', 'lake/landing/t/b.csv': 'id\n2\n' });
  const ids = (url: string) => queryOver(url, 'SELECT id FROM t ORDER BY id');
  const first = await start();
  await eventually(() => ids(first.url)).toHaveLength(2);
  expect(await rows('unload', 't', 'a.csv')).toMatchObject([
    { file: 't/a.csv', status: 'removed', version: 0 },
  ]);
  first.child.kill('SIGKILL');
  await first.ended;
  write({ 'lake/landing/t/c.csv': 'id\n3\n' });
  const { url } = await start();
  await eventually(() => ids(url)).toEqual([{ id: 2 }, { id: 3 }]);
});
