import { appendFileSync, cpSync, readdirSync, renameSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { hurriedRuntime, overtakenBy } from '../../support/faults.ts';
import { temporaryFolder, testLake, writeFiles } from '../../support/lake.ts';
import { versionedStore } from '../../support/uploads.ts';

type TestLake = ReturnType<typeof testLake>;
const file = (...ids: (number | string)[]) => `id,name\n${ids.map((id) => `${id},x\n`).join('')}`;
const ids = (t: TestLake) => t.column('SELECT id FROM t ORDER BY id');
const statuses = async (t: TestLake) => (await t.lake.files.loads()).rows.map(({ status }) => status);

async function bucket(mode?: string) {
  const { store, upload } = versionedStore();
  const t = testLake({ store });
  if (mode) await t.set('mode', mode);
  const deliver = async (...events: Awaited<ReturnType<typeof upload>>[]) => {
    const answers = [];
    for (const event of events) {
      const { receipts, failures } = await t.lake.files.land([event]);
      if (failures[0]) throw failures[0].error;
      answers.push(...receipts.map(({ status }) => status));
    }
    return answers;
  };
  return { t, store, upload, deliver };
}

describe('a grown file', () => {
  test('adds its new rows in one commit, and its receipt stands for the whole file', async () => {
    const t = testLake();
    await t.dropAll({ 't/a.csv': file(1), 't/b.csv': file(7) });
    expect(await t.load('t/a.csv', file(1, 2))).toMatchObject({ version: 1, rows: 2 });
    expect([await ids(t), await statuses(t)]).toEqual([
      [1, 2, 7],
      ['superseded', 'committed', 'committed'],
    ]);
  });

  test('is not doubled where its earlier rows came before the columns that would find them', async () => {
    const t = testLake();
    await t.lake.sql('CREATE TABLE t (id INT, name STRING)');
    await t.load('t/a.csv', file(1));
    await t.lake.sql('ALTER TABLE t ADD COLUMNS (_source_file STRING, _ingested_at TIMESTAMP)');
    await expect(t.lake.files.unload('t', 'a.csv')).rejects.toThrow('Take them out with DELETE');
    await t.load('t/a.csv', file(1, 2));
    await expect(t.lake.files.unload('t', 'a.csv')).rejects.toThrow('Take them out with DELETE');
    await t.lake.sql('DELETE FROM t WHERE _source_file IS NULL');
    await t.lake.files.ingest('t', [join(t.folder, 'landing/t/a.csv')], { force: true });
    await t.load('t/a.csv', file(1, 2, 3));
    expect(await ids(t)).toEqual([1, 2, 3]);
  });

  test('in append mode goes on from its own batch, and its start never loads again', async () => {
    const t = testLake();
    await t.set('mode', 'append');
    for (const content of [file(5), file(1), file(1, 2)]) await t.load('t/a.csv', content);
    expect(await t.drop('t/a.csv', file(1))).toMatchObject({ status: 'superseded' });
    expect(await ids(t)).toEqual([1, 2, 5]);
  });

  test('is not doubled by the late event of its start', async () => {
    const { t, upload, deliver } = await bucket('append');
    const [start, whole] = [await upload('t/a.csv', file(1)), await upload('t/a.csv', file(1, 2))];
    expect([await deliver(whole, start), await ids(t)]).toEqual([
      ['committed', 'superseded'],
      [1, 2],
    ]);
  });

  test('is rejected by a table that must find or give up its earlier rows, and cannot', async () => {
    const t = testLake();
    await t.lake.sql(
      "CREATE TABLE t (id BIGINT, name STRING); CREATE TABLE u TBLPROPERTIES ('delta.appendOnly' = 'true')",
    );
    await t.set('mode', 'replace');
    await t.dropAll({ 't/a.csv': file(1), 'u/a.csv': file(1).trimEnd() });
    expect(await t.rejection('t/a.csv', file(1, 2))).toContain('_source_file');
    expect(await t.rejection('u/a.csv', `${file(1).trimEnd()}y\n`)).toContain('delta.appendOnly');
  });
});

describe('a writer that pauses', () => {
  const whole = 'id,day,isPaid\n1,2026-01-02,true\n22,2026-01-03,false\n';

  test.each([5, 20, 28, 33, 46])(
    'after %i bytes ends with the rows and types of the whole file',
    async (cut) => {
      const t = testLake({ runtime: hurriedRuntime() });
      const [path] = writeFiles(t.folder, { 'landing/t/a.csv': whole.slice(0, cut) });
      await t.lake.files.sweep();
      appendFileSync(path!, whole.slice(cut));
      await t.lake.files.sweep();
      expect(await t.data()).toEqual([
        { id: 1, day: '2026-01-02', isPaid: true },
        { id: 22, day: '2026-01-03', isPaid: false },
      ]);
      expect((await statuses(t)).filter((status) => status !== 'superseded')).toEqual(['committed']);
    },
  );

  test.each([undefined, 'append', 'replace'])(
    'while it writes a loaded file again changes nothing (%s)',
    async (mode) => {
      const t = testLake();
      if (mode) await t.set('mode', mode);
      for (const content of [file(1, 2), file(1), file(1, 2)]) await t.drop('t/a.csv', content);
      expect(await ids(t)).toEqual([1, 2]);
      expect(await statuses(t)).not.toContain('rejected');
    },
  );
});

describe.each(['replace', 'snapshot'])('in %s mode', (mode) => {
  test('a rejected correction loads by retry, and bytes A, B, A end at A', async () => {
    const t = testLake();
    await t.load('t/a.csv', file(1));
    expect(await t.rejection('t/a.csv', file(2))).toMatch(/'replace'.*'append'.*'snapshot'.*key/);
    await t.set('mode', mode);
    await t.lake.files.retry();
    expect(await ids(t)).toEqual([2]);
    await t.load('t/a.csv', file(1));
    expect(await t.drop('t/a.csv', file(1))).toMatchObject({ status: 'duplicate' });
    expect([await ids(t), await statuses(t)]).toEqual([[1], ['superseded', 'superseded', 'committed']]);
  });

  test("versions of one path go by the bucket's order, whatever their times", async () => {
    const { t, upload, deliver } = await bucket(mode);
    const [a, b, c] = [
      await upload('t/a.csv', file(1), 900),
      await upload('t/a.csv', file(2), 0),
      await upload('t/a.csv', file(3), 0),
    ];
    expect([await deliver(a, c, b, a), await ids(t)]).toEqual([
      ['committed', 'committed', 'superseded'],
      [3],
    ]);
  });

  test('bytes that are sent again outrank an upload in between, late or racing', async () => {
    const { t, store, upload, deliver } = await bucket(mode);
    const other = mode === 'snapshot' ? 't/b.csv' : 't/a.csv';
    const [a, b, again] = [
      await upload('t/a.csv', file(1)),
      await upload(other, file(2)),
      await upload('t/a.csv', file(1)),
    ];
    expect(await deliver(a, again, b)).toEqual(['committed', 'duplicate', 'superseded']);
    const [c, third] = [await upload(other, file(3)), await upload('t/a.csv', file(1))];
    await testLake({ store: overtakenBy(store, () => deliver(third)) }).lake.files.land([c]);
    expect(await ids(t)).toEqual([1]);
  });

  test('a bad file leaves the rows, and a file that widens a column replaces them', async () => {
    const t = testLake();
    await t.set('mode', mode);
    await t.dropAll({ 't/0.csv': file(9), 't/a.csv': file(1) });
    await t.rejection('t/a.csv', file('x'));
    expect(await t.load('t/a.csv', file(1.5))).toMatchObject({ version: 3 });
    expect(await ids(t)).toEqual(mode === 'replace' ? [1.5, 9] : [1.5]);
  });

  test('a file that comes back with its old time and size is a new upload', async () => {
    const t = testLake();
    await t.set('mode', mode);
    const [path] = writeFiles(t.folder, { 'landing/t/a.csv': '' });
    for (const [id, seconds] of [
      [1, 2000],
      [2, 1000],
      [1, 2000],
    ] as const) {
      writeFileSync(path!, file(id));
      utimesSync(path!, seconds, seconds);
      await t.lake.files.land([(await t.stores.landing.head('t/a.csv'))!]);
      expect(await ids(t)).toEqual([id]);
    }
  });
});

describe('in snapshot mode', () => {
  test('the newest sound file of a batch is the table, in one commit', async () => {
    const { t, upload } = await bucket('snapshot');
    const events = [
      await upload('t/z.csv', file(1)),
      await upload('t/b.csv', file(2)),
      await upload('t/c.csv', '1,2\n'),
    ];
    const { receipts } = await t.lake.files.land(events);
    expect([receipts.map(({ status }) => status), await ids(t)]).toEqual([
      ['superseded', 'committed', 'rejected'],
      [2],
    ]);
  });

  test('a rejected file that a newer one has passed is superseded by its retry', async () => {
    const t = testLake();
    await t.load('t/a.csv', file(1));
    await t.rejection('t/a.csv', file(2));
    await t.load('t/b.csv', file(3));
    await t.set('mode', 'snapshot');
    expect(await t.lake.files.retry()).toMatchObject([{ status: 'superseded' }]);
  });

  test('a file counts from when it was moved in, not from when it was written', async () => {
    const t = testLake();
    await t.set('mode', 'snapshot');
    const [old] = writeFiles(t.folder, { 'old.csv': file(1) });
    utimesSync(old!, 1000, 1000);
    await t.load('t/b.csv', file(2));
    renameSync(old!, join(t.folder, 'landing/t/a.csv'));
    await t.lake.files.sweep();
    expect(await ids(t)).toEqual([1]);
  });

  test('ingest takes its paths in the order given', async () => {
    const t = testLake();
    await t.set('mode', 'snapshot');
    await t.lake.files.ingest('t', writeFiles(temporaryFolder(), { 'b.csv': file(1), 'a.csv': file(2) }));
    expect(await ids(t)).toEqual([2]);
  });

  test('a copy of the lake, with new times on every file, stays at its snapshot', async () => {
    const t = testLake();
    await t.set('mode', 'snapshot');
    await t.load('t/b.csv', file(1));
    await t.load('t/a.csv', file(2));
    const copy = testLake();
    cpSync(t.folder, copy.folder, { recursive: true });
    const tomorrow = Date.now() / 1000 + 86_400;
    for (const name of readdirSync(copy.folder, { recursive: true, encoding: 'utf8' }))
      utimesSync(join(copy.folder, name), tomorrow, tomorrow);
    await copy.lake.files.sweep();
    expect(await ids(copy)).toEqual([2]);
  });
});
