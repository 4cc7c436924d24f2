import { cpSync, mkdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { systemRuntime } from '../../../lib/base/runtime.ts';
import { temporaryFolder, testLake } from '../../support/lake.ts';

const DAY_MS = 86_400_000;
const TWO_VERSIONS = `CREATE TABLE t TBLPROPERTIES ('delta.checkpointInterval' = '1') AS SELECT 1 AS id;
  INSERT OVERWRITE t VALUES (2)`;

/** The lake in `folder`, as it is opened that many days from now. */
const lakeAt = (days: number, folder = temporaryFolder()) =>
  testLake({ folder, runtime: { ...systemRuntime, now: () => Date.now() + days * DAY_MS } });

async function maintained(days: number, folder: string) {
  const t = lakeAt(days, folder);
  const steps = await t.lake.maintenance.runAll();
  expect(steps.filter(({ outcome }) => outcome === 'failed')).toEqual([]);
  const first = await t.column('SELECT id FROM t VERSION AS OF 0').catch(({ code }) => code);
  await t.lake.close();
  return first;
}

test('a table that is copied in keeps its old versions for a whole retention', async () => {
  const old = lakeAt(-100);
  await old.lake.sql(TWO_VERSIONS);
  await old.lake.close();
  const folder = temporaryFolder();
  cpSync(join(old.folder, 'tables'), join(folder, 'tables'), { recursive: true, preserveTimestamps: true });
  expect([await maintained(0, folder), await maintained(6, folder)]).toEqual([[1], [1]]);
  expect(await maintained(8, folder)).toBe('version_not_found');
  expect(await lakeAt(8, folder).rows('DESCRIBE HISTORY t')).toContainEqual(
    expect.objectContaining({ version: 0 }),
  );
});

test('so does one that is moved in from another lake', async () => {
  const old = lakeAt(0);
  await old.lake.sql(TWO_VERSIONS);
  await old.lake.close();
  await maintained(0, old.folder);
  const folder = temporaryFolder();
  mkdirSync(join(folder, 'tables'));
  renameSync(join(old.folder, 'tables/main'), join(folder, 'tables/main'));
  expect([await maintained(100, folder), await maintained(108, folder)]).toEqual([[1], 'version_not_found']);
});

test("the lake's own table gets no more time, nor does it in a copy of the lake", async () => {
  const own = lakeAt(0);
  await own.lake.sql(TWO_VERSIONS);
  await own.lake.close();
  const [early, copy] = [temporaryFolder(), temporaryFolder()];
  cpSync(own.folder, early, { recursive: true });
  await maintained(0, early);
  cpSync(early, copy, { recursive: true });
  expect([await maintained(8, own.folder), await maintained(8, copy)]).toEqual([
    'version_not_found',
    'version_not_found',
  ]);
});
