import { join } from 'node:path';
import { expect, test } from 'vitest';
import { toArray } from '../../lib/base/collections.ts';
import { memoryStore } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';

const DAMAGE: Record<string, (text: string) => string> = {
  cut: (text) => text.slice(0, text.length >> 1),
  null: () => 'null',
  'without its fields': () => '{"format":1}',
  'from a newer release': (text) => text.replace('"format":1', '"format":2'),
};

async function fullLake() {
  const [t, outside] = [testLake({ store: memoryStore() }), testLake()];
  await outside.lake.sql('CREATE TABLE t AS SELECT 1 AS id');
  await t.dropAll({ 't/a.csv': 'id\n1\n', 't/b.csv': 'id\n2\n' });
  await t.rejection('t/bad.json', '{"id": ');
  await t.lake.sql(
    `CREATE VIEW v AS FROM t; CREATE TABLE ext LOCATION '${join(outside.folder, 'tables/main/t')}';
    CREATE TABLE c SHALLOW CLONE t; CREATE MATERIALIZED VIEW m AS SELECT count(*) AS n FROM t;
    CREATE ROUTE 'x/*' TO t; CREATE SHARE s`,
    { idempotencyKey: 'k' },
  );
  await t.lake.maintenance.run('t');
  const { job } = (await t.lake.jobs.sql('json', 'SELECT 1 AS one')) as any;
  await t.lake.jobs.wait(job.id);
  await t.lake.jobs.close();
  return { ...t, id: job.id as string };
}

test('whichever stored note is damaged, the status and every listing still answer', async () => {
  const { lake, store, rows, id } = await fullLake();
  const notes = (await toArray(store.list('tables/'))).filter(({ key }) =>
    /[._]silt\/(?!partials)/.test(key),
  );
  const named = new Set<string>();
  for (const { key } of notes) {
    const { bytes } = (await store.get(key))!;
    for (const [name, damage] of Object.entries(DAMAGE)) {
      await store.put(key, Buffer.from(damage(bytes.toString())));
      const [problems, jobs, tables, loads] = await Promise.all([
        lake.status.problems(),
        lake.jobs.list(),
        lake.tables(),
        lake.files.loads(),
        lake.pipelines.lineage(),
        lake.jobs.maintainedTables(),
        rows('SHOW VIEWS'),
      ]);
      expect([jobs.length, tables.rows.length], `${key} ${name}`).toEqual([1, 5]);
      // No committed file's status can be told without the table's restores.
      expect(loads.rows.length, `${key} ${name}`).toBeGreaterThanOrEqual(key.endsWith('/restores') ? 1 : 2);
      // Only its own receipt's damage hides the rejection, and that is named in its place.
      expect(problems.length, `${key} ${name}`).toBeGreaterThan(0);
      for (const { kind, subject } of problems) named.add(`${kind} ${subject}`);
    }
    await store.put(key, bytes);
  }
  expect([...named].toSorted()).toEqual([
    `failed_job ${id}`,
    'rejected_file t/bad.json',
    'unreadable_settings routes',
    'unreadable_settings shares',
    'unreadable_table main.ext',
    'unreadable_table main.t',
    'unreadable_table main.v',
  ]);
});

test('a job whose record is cut can be dismissed, and stops neither the schedule nor a purge', async () => {
  const { lake, store } = testLake();
  await lake.sql('CREATE TABLE t AS SELECT 1 AS id');
  const { id } = await lake.jobs.openMaintenance('main.t', 'first');
  const cut = () => store.put(`tables/.silt/jobs/records/${id}`, Buffer.from('{"id":"'));
  await cut();
  expect(await lake.status.problems()).toMatchObject([
    { subject: id, detail: expect.stringContaining('cannot be read') },
  ]);
  await lake.jobs.cancel(id);
  expect(await lake.status.problems()).toEqual([]);
  await cut();
  await lake.jobs.resume();
  await lake.jobs.runMaintenance();
  expect((await lake.jobs.get(id)).status).toBe('succeeded');
  await cut();
  await lake.sql('PURGE FROM t WHERE id = 1');
  expect(await lake.jobs.list()).toEqual([]);
});

test("a job's rows that are cut are refused, and the job is still shown", async () => {
  const { lake, store, id } = await fullLake();
  for await (const { key } of store.list(`tables/.silt/jobs/files/${id}/`))
    await store.put(key, Buffer.from('{"col'));
  expect((await lake.jobs.get(id)).status).toBe('succeeded');
  await expect(lake.jobs.rowsOf(id)).rejects.toThrow('damaged');
});
