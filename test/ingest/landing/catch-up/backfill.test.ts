import { expect, test } from 'vitest';
import { SiltError } from '../../../../lib/base/errors.ts';
import { MIB } from '../../../../lib/base/limits.ts';
import { intercepted, memoryStore } from '../../../support/faults.ts';
import { temporaryFolder, testLake, writeFiles } from '../../../support/lake.ts';

test('a backfill loads each file under its folder once, through failing tasks and beside the events', async () => {
  let entries = 0;
  const store = intercepted(memoryStore(), async (method, key, carryOut) => {
    if (method === 'createFrom' && key.endsWith('.parquet') && ++entries === 3)
      throw new SiltError('storage_failed', 'down');
    return carryOut();
  });
  const { lake, stores, column, load } = testLake({
    store,
    limits: { jobBytes: 1, taskBytes: 2 * MIB },
  });
  await load('t/old/0.csv', 'id\n0\n');
  const ids = [...Array(10).keys()];
  for (const id of ids.slice(1)) await stores.landing.put(`t/old/${id}.csv`, Buffer.from(`id\n${id}\n`));
  for (const key of ['t/older/x.csv', 't/old/_hidden.csv'])
    await stores.landing.put(key, Buffer.from('id\n99\n'));

  const job = await lake.jobs.backfill('t/old/');
  await lake.files.land([(await stores.landing.head('t/old/9.csv'))!]);
  expect(await lake.jobs.wait(job.id)).toMatchObject({
    status: 'succeeded',
    result: { files: 10, rejected: 0 },
  });
  expect(await column('SELECT id FROM t ORDER BY id')).toEqual(ids);
  expect(entries).toBeGreaterThan(3);
  expect((await lake.jobs.wait((await lake.jobs.backfill('t/old')).id)).result).toMatchObject({
    files: 10,
    committed: 0,
  });
});

test('a backfill loads a folder by its marker, and leaves one that has none pending', async () => {
  const { lake, stores, column, set } = testLake({ limits: { taskBytes: 1 } });
  await set('marker', '_SUCCESS');
  const files = { 'a/1.csv': 'id\n1\n', 'a/x/2.csv': 'id\n2\n', 'a/_SUCCESS': '', 'b/3.csv': 'id\n3\n' };
  for (const [key, text] of Object.entries(files)) await stores.landing.put(`t/${key}`, Buffer.from(text));
  const { result } = await lake.jobs.wait((await lake.jobs.backfill('t')).id);
  expect(result).toEqual({ files: 3, committed: 2, rows: 2, rejected: 0, pending: 1 });
  expect(await column('SELECT id FROM t ORDER BY id')).toEqual([1, 2]);
});

test('a backfill from elsewhere, run again, undoes no unload or correction, and refills a dropped table', async () => {
  const { lake, column, load, set } = testLake();
  const source = temporaryFolder();
  writeFiles(source, { 'a.csv': 'id\n1\n', 'b.csv': 'id\n2\n' });
  const backfilled = async () => {
    expect(await lake.jobs.wait((await lake.jobs.backfill('t', source)).id)).toMatchObject({
      status: 'succeeded',
    });
    return column('SELECT id FROM t ORDER BY id');
  };
  await set('mode', 'replace');
  await backfilled();
  await lake.files.unload('t', 'a.csv');
  await load('t/b.csv', 'id\n3\n');
  expect(await backfilled()).toEqual([3]);
  await lake.sql('DROP TABLE t');
  expect(await backfilled()).toEqual([1, 2]);
});

test('a backfill of no files fails, and one of a URL is told where that goes', async () => {
  const { lake } = testLake();
  expect((await lake.jobs.wait((await lake.jobs.backfill('typo')).id)).error?.detail).toContain(
    '"landing/typo"',
  );
  await expect(lake.jobs.backfill('s3://bucket/t')).rejects.toThrow('silt backfill orders s3://bucket/t');
  await expect(lake.jobs.backfill('../tables')).rejects.toThrow('not a file name');
});
