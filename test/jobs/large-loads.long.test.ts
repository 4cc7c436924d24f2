import { expect, test } from 'vitest';
import { memoryStore, withDyingTasks } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';
import { steppedLake } from '../support/stepped-jobs.ts';

const ROWS = 'SELECT * EXCLUDE (_ingested_at) FROM t ORDER BY id';
const csv = (header: string, count: number, row: (index: number) => string) =>
  `${header}\n${Array.from({ length: count }, (_, index) => `${row(index)}\n`).join('')}`;

/** Two lakes with the same table of three files. In `t`, that is more than one function may rewrite. */
async function setup(properties: string, died?: Set<string>) {
  const whole = testLake({ store: memoryStore() });
  const store = memoryStore();
  const other = testLake({ store });
  const t = steppedLake({
    store: died ? withDyingTasks(store, died) : store,
    limits: { wholeFileBytes: 2500, taskBytes: 3000 },
  });
  const both = (work: (lake: typeof whole) => Promise<unknown>) => Promise.all([whole, other].map(work));
  await both(async ({ lake, load }) => {
    await lake.sql(`CREATE TABLE t TBLPROPERTIES (${properties})`);
    for (const file of [0, 1, 2])
      await load(
        `t/${file}.csv`,
        csv('id,seq,name,city', 20, (row) => `${row * 3 + file},5,old${row},c${row}`),
      );
  });
  const expectSame = async (sql = ROWS) => {
    expect(await t.rows(sql)).toEqual(await whole.rows(sql));
    expect(await t.types()).toEqual(await whole.types());
  };
  return { whole, t, both, expectSame };
}

const KEYED = `'silt.ingest.key' = 'id', 'silt.ingest.sequenceBy' = 'seq'`;

test('files that widen a column of a large table are one job, with the one commit of one process', async () => {
  const { whole, t, expectSame } = await setup(`'delta.columnMapping.mode' = 'name'`);
  const files = { 't/a.csv': 'id,seq,name,city,extra\n100,0.5,x,y,z\n', 't/b.csv': 'id,seq\n101,2\n' };
  const expected = await whole.dropAll(files);
  expect((await t.dropAll(files)).map(({ status }) => status)).toEqual(['pending', 'pending']);
  const { job, rounds } = await t.finish();
  expect([job.error, t.started.length, rounds.length, rounds[1]! > 1]).toEqual([undefined, 1, 2, true]);
  expect(job.result).toMatchObject(expected.map(({ status, version, rows }) => ({ status, version, rows })));
  await expectSame();
});

test('an upsert that touches much of a table is a job, and gives way to an upload that overtakes it', async () => {
  const { whole, t, both, expectSame } = await setup(`'silt.ingest.key' = 'id'`);
  const content = csv('id,name', 30, (row) => `${70 - row * 2},new${row}`);
  await whole.load('t/a.csv', content);
  expect((await t.drop('t/a.csv', content)).status).toBe('pending');
  const { job } = await t.finish(
    (round) =>
      round === 1 && both(({ load }) => load('t/b.csv', 'id,seq,name,city\n12,6,later,x\n70,6,later,x\n')),
  );
  expect(job.error).toBeUndefined();
  await expectSame();
});

test('a split file upserts by its sequence across pieces, and keeps the columns that it lacks', async () => {
  const { whole, t, expectSame } = await setup(`${KEYED}, 'delta.enableChangeDataFeed' = 'true'`);
  // Each key comes twice, far apart. Some of its rows are older than the table's, and some keys are new.
  const content = csv('id,seq,name', 180, (row) => `${row % 90},${(row * 7) % 11},a longer name ${row}`);
  const { version, rows } = await whole.load('t/a.csv', content);
  expect((await t.drop('t/a.csv', content)).status).toBe('pending');
  const { job } = await t.finish();
  expect([job.error, job.result]).toMatchObject([undefined, [{ status: 'committed', version, rows }]]);
  await expectSame();
  await expectSame(
    `SELECT id, seq, name, city, _change_type FROM table_changes('t', ${version}) ORDER BY ALL`,
  );

  const tied = csv('id,seq,name', 180, (row) => `${row % 179},20,a longer name ${row}`);
  await t.drop('t/b.csv', tied);
  expect((await t.finish()).job.error?.detail).toBe(await whole.rejection('t/b.csv', tied));
  await expectSame();
});

test.each([
  ['widens its key', 'append', 't/a.csv'],
  ['replaces the rows of its path', 'replace', 't/1.csv'],
  ['is a snapshot', 'snapshot', 't/a.csv'],
])('a split file that upserts and %s gives the rows of a whole load', async (_, mode, file) => {
  const { whole, t, both, expectSame } = await setup(KEYED);
  await both(({ set }) => set('mode', mode));
  const odd = mode === 'append' ? '0.5' : '1';
  const content = csv(
    'id,seq,name',
    130,
    (row) => `${row === 129 ? odd : 30 + (row % 70)},${row},a longer name`,
  );
  await whole.load(file, content);
  expect((await t.drop(file, content)).status).toBe('pending');
  expect((await t.finish()).job.error).toBeUndefined();
  await expectSame();
});

test.each([
  ['purged', "PURGE FROM t WHERE name = 'old19'", 't'],
  ['renamed', 'ALTER TABLE t RENAME TO u', 'u'],
])('a load goes on when its table is %s before the tasks run', async (_, sql, table) => {
  const { whole, t, both } = await setup(`'silt.ingest.key' = 'id'`);
  const content = 'id,name\n3,a\n4,b\n5,c\n,nameless\n';
  expect((await t.drop('t/a.csv', content)).status).toBe('pending');
  await t.lake.jobs.worker.step(t.started[0]!);
  await both(({ lake }) => lake.sql(sql));
  await whole.drop('t/a.csv', content);
  expect((await t.finish()).job).toMatchObject({ result: [{ status: 'committed' }] });
  const rows = `SELECT id, name FROM ${table} ORDER BY id`;
  expect(await t.rows(rows)).toEqual(await whole.rows(rows));
});

test('a split file matches null keys, and gives way to an upload that overtakes it', async () => {
  const { whole, t, both, expectSame } = await setup(`'silt.ingest.key' = 'id'`);
  await both(({ load }) => load('t/n.csv', 'id,name,city\n,old,kept\n'));
  const content = csv('id,name', 130, (row) => `${row === 70 ? '' : row},a much longer name ${row}`);
  await whole.load('t/a.csv', content);
  expect((await t.drop('t/a.csv', content)).status).toBe('pending');
  const { job } = await t.finish(
    (round) => round === 4 && both(({ load }) => load('t/b.csv', 'id,name\n12,later\n100,later\n')),
  );
  expect(job.error).toBeUndefined();
  await expectSame();
});

test('a split upsert loads once when its tasks die and it is delivered again, and outlasts a purge elsewhere', async () => {
  const died = new Set<string>();
  const { whole, t, expectSame } = await setup(KEYED, died);
  await t.lake.sql('CREATE TABLE u AS FROM range(2) AS r(id)');
  const content = csv('id,seq,name', 130, (row) => `${row % 90},${row},a much longer name ${row}`);
  const { version, rows } = await whole.load('t/a.csv', content);
  expect((await t.drop('t/a.csv', content)).status).toBe('pending');
  const { job, rounds } = await t.finish(async (round) => {
    if (round !== 4) return;
    const { receipts } = await t.lake.files.land([(await t.stores.landing.head('t/a.csv'))!]);
    expect(receipts).toMatchObject([{ status: 'pending' }]);
    await t.lake.sql('PURGE FROM u WHERE id = 1');
  });
  // Two rounds read the file, and three upsert it. None is done twice.
  expect([job.error, rounds.length, died.size]).toEqual([undefined, 5, rounds.reduce((a, b) => a + b)]);
  expect(job.result).toMatchObject([{ status: 'committed', version, rows }]);
  await expectSame();
});
