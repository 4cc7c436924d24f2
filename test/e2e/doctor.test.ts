import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { workspace } from './workspace.ts';

const filesIn = (folder: string) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile() || entry.name.includes('doctor'))
    .map((entry) => join(entry.parentPath, entry.name))
    .toSorted();

test("doctor tries a lake in a folder, leaves it as it was, and sends nothing down a user's route", async () => {
  const { folder, silt, rows } = workspace();
  await silt('sql', 'CREATE TABLE salaries AS SELECT 1 AS id');
  const before = filesIn(folder);
  const { status, stdout } = await silt('doctor');
  expect([status, stdout.trimEnd().split('\n').at(-1)]).toEqual([
    0,
    expect.stringMatching(/^\d checks passed(; warning: disk)?\.$/),
  ]);
  expect(stdout).toMatch(/^ok +load[^]*^ok +query .* 2 rows[^]*^ok +job[^]*^ok +cleanup/m);
  expect(filesIn(folder)).toEqual(before);

  await rows('sql', "CREATE ROUTE '**/*.csv' TO salaries");
  expect(await rows('doctor')).toContainEqual(expect.objectContaining({ check: 'load', status: 'skipped' }));
  expect(await rows('sql', 'FROM salaries')).toEqual([{ id: 1 }]);
});

test('doctor names a folder that cannot hold tables, without its path', async () => {
  const { folder, silt, write } = workspace();
  write({ 'lake/tables': 'a file' });
  const { status, stdout } = await silt('doctor');
  expect(status).toBe(1);
  expect(stdout).toMatch(/^failed +storage .*<lake>.*\n +To mend: /m);
  expect(stdout).not.toContain(folder);
});
