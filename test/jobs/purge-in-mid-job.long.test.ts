import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { toArray } from '../../lib/base/collections.ts';
import { SiltError } from '../../lib/base/errors.ts';
import { PLAN_LIFETIME_MS } from '../../lib/jobs/job.ts';
import { FolderStore } from '../../lib/storage/folder/folder-store.ts';
import { placesOf } from '../support/decoded.ts';
import { hurriedRuntime, intercepted, isLogEntry } from '../support/faults.ts';
import { temporaryFolder, testLake, writeFiles } from '../support/lake.ts';
import { FILES, largeTable } from '../support/large-table.ts';
import { SECRET } from '../support/purging.ts';
import { steppedLake } from '../support/stepped-jobs.ts';

const CREATE = 'CREATE TABLE made PARTITIONED BY (who) AS FROM s';
const VIEW = 'CREATE MATERIALIZED VIEW made AS SELECT who, min(id) AS id FROM s GROUP BY who';
const REPLACE = 'INSERT INTO t REPLACE WHERE id < 3 SELECT * FROM s ORDER BY id LIMIT 5';
const SMALL_REPLACE = 'INSERT INTO t REPLACE WHERE id < 3 SELECT median(id)::INT, who FROM s GROUP BY who';
const MERGE = 'MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *';

type Request = (method: string, key: string) => boolean;
const isResult: Request = (method, key) => method === 'create' && key.includes('/results/');
const isUpload: Request = (method, key) => method === 'createFrom' && key.includes('/part-');
const die = () => Promise.reject(new SiltError('storage_failed', 'The worker died.'));

/** The jobs of `t` run on a store whose requests can be held up or failed. `other` is another process. */
async function setup() {
  const [folder, runtime] = [temporaryFolder(), hurriedRuntime()];
  const store = new FolderStore(folder, runtime);
  const faults = new Map<Request, (carryOut: () => Promise<unknown>) => Promise<unknown>>();
  const t = steppedLake({
    runtime,
    limits: { jobBytes: 1, taskBytes: 20_000 },
    store: intercepted(store, (method, key, carryOut) => {
      const [matches, fault] = [...faults].find(([isIt]) => isIt(method, key)) ?? [];
      faults.delete(matches!);
      return fault ? fault(carryOut) : carryOut();
    }),
  });
  const other = testLake({ folder, runtime });
  await other.lake.sql(`CREATE TABLE s AS FROM (VALUES (1, 'ann'), (2, '${SECRET}')) AS v(id, who);
    CREATE TABLE t AS FROM (VALUES (2, 'bob'), (1, 'cy'), (3, 'di')) AS v(id, who)`);
  const places = () => placesOf(SECRET, `${folder}/tables`);
  const copies = async () => (await places()).filter((place) => !place.includes('main/s/'));
  const step = () => t.lake.jobs.worker.step(t.started.at(-1)!);
  return {
    ...t,
    folder,
    runtime,
    other,
    faults,
    places,
    copies,
    step,
    ledgers: () => toArray(store.list('tables/.silt/jobs/ledgers/')),
    /** Starts a job, and returns the function that runs its first round of tasks. */
    async plan(sql: string, lake = t.lake) {
      expect(await lake.jobs.sql('json', sql, { patienceMs: 600_000 })).toHaveProperty('job');
      const { stage, tasks } = await step().then(step);
      return async () => {
        for (const task of tasks) await t.lake.jobs.worker.runTask({ ...t.started.at(-1)!, stage, task });
      };
    },
    async purge(table = 's') {
      await other.lake.sql(`PURGE FROM ${table} WHERE who = '${SECRET}'`);
      expect(await places()).toEqual([]);
    },
    async expectIds(table: string, ids: number[]) {
      const { job } = await t.finish();
      expect([job.error, await t.column(`SELECT id FROM ${table} ORDER BY id`)]).toEqual([undefined, ids]);
    },
  };
}

test.each([
  [CREATE, 'made', [1]],
  ['CREATE OR REPLACE TABLE t DEEP CLONE s', 't', [1]],
  [REPLACE, 't', [1, 3]],
  [MERGE, 't', [1, 2, 3]],
])(
  'a purge of its source deletes the plan, and the files of all attempts, of %s',
  async (sql, target, ids) => {
    const t = await setup();
    const runTasks = await t.plan(sql);
    t.faults.set(isResult, die);
    await expect(runTasks()).rejects.toThrow('died');
    await runTasks();
    expect(await t.copies()).not.toEqual([]);
    await t.purge();
    await t.expectIds(target, ids);
    expect(await t.places()).toEqual([]);
  },
);

test.each([
  [VIEW, 'made', [1]],
  [SMALL_REPLACE, 't', [1, 3]],
  [MERGE, 't', [1, 2, 3]],
])(
  'a worker that pauses as it commits %s commits no row that is purged meanwhile',
  async (sql, target, ids) => {
    const t = await setup();
    const runTasks = await t.plan(sql);
    await runTasks();
    let left: string[] | undefined;
    t.faults.set(isLogEntry, async (carryOut) => {
      await t.other.lake.sql(`PURGE FROM s WHERE who = '${SECRET}'`);
      left = await t.places();
      return carryOut();
    });
    await t.expectIds(target, ids);
    expect([left, await t.places()]).toEqual([[], []]);
  },
);

test('a purge keeps the files of a commit whose worker has not heard that it landed, and names their table', async () => {
  const t = await setup();
  const runTasks = await t.plan('INSERT INTO t FROM s');
  await runTasks();
  let purged: unknown;
  t.faults.set(isLogEntry, async (carryOut) => {
    await carryOut();
    purged = await t.other.rows(`PURGE FROM s WHERE who = '${SECRET}'`);
    return die();
  });
  await t.expectIds('t', [1, 1, 2, 2, 3]);
  expect([purged, await t.ledgers()]).toMatchObject([[{ otherTables: ['main.t'] }], []]);
});

test('a purge names the dropped rows of a first fill that it keeps from committing', async () => {
  const t = await setup();
  const runTasks = await t.plan(
    'CREATE STREAMING TABLE made (CONSTRAINT one EXPECT (id = 1) ON VIOLATION DROP ROW) AS FROM STREAM(s)',
  );
  await runTasks();
  let purged: unknown;
  t.faults.set(
    (method, key) => isLogEntry(method, key) && key.includes('main/made/'),
    async (carryOut) => {
      purged = await t.other.rows(`PURGE FROM s WHERE who = '${SECRET}'`);
      return carryOut();
    },
  );
  await t.expectIds('made', [1]);
  expect(purged).toMatchObject([{ otherTables: ['main.made_dropped'] }]);
  expect((await t.places()).filter((place) => !place.includes('main/made_dropped/'))).toEqual([]);
});

test('a purge names the dropped rows of a first fill that has died in one process', async () => {
  const t = await setup();
  t.faults.set((method, key) => method === 'put' && key.includes('main/made/_silt/creat'), die);
  await expect(
    t.lake.sql(
      'CREATE STREAMING TABLE made (CONSTRAINT one EXPECT (id = 1) ON VIOLATION DROP ROW) AS FROM STREAM(s)',
    ),
  ).rejects.toThrow('died');
  expect(await t.copies()).toContainEqual(expect.stringContaining('main/made_dropped/'));
  expect(await t.other.rows(`PURGE FROM s WHERE who = '${SECRET}'`)).toMatchObject([
    { otherTables: ['main.made_dropped'] },
  ]);
});

test('a repeated purge does not name the dropped rows of a derived table that it has rebuilt', async () => {
  const { lake, rows } = (await setup()).other;
  await lake.sql(`CREATE STREAMING TABLE made (CONSTRAINT one EXPECT (id = 2) ON VIOLATION DROP ROW) AS FROM STREAM(s);
    PURGE FROM s WHERE who = '${SECRET}' CASCADE`);
  expect(await rows(`PURGE FROM s WHERE who = '${SECRET}' CASCADE`)).toMatchObject([{ otherTables: [] }]);
});

test("a ledger that is restored from before its plan's commit deletes no committed file", async () => {
  const t = await setup();
  const runTasks = await t.plan('INSERT INTO t FROM s');
  await runTasks();
  const path = `${t.folder}/${(await t.ledgers())[0]!.key}`;
  const backup = readFileSync(path);
  await t.finish();
  writeFileSync(path, backup);
  await t.runtime.sleep(2 * PLAN_LIFETIME_MS);
  await t.lake.jobs.expire();
  expect([await t.column('SELECT id FROM t ORDER BY id'), await t.ledgers()]).toEqual([[1, 1, 2, 2, 3], []]);
});

test("a copy of a lake leaves alone the files of the original's job in a table that lives elsewhere", async () => {
  const t = await setup();
  const [elsewhere, copy] = [temporaryFolder(), temporaryFolder()];
  cpSync(`${t.folder}/tables/main/t`, elsewhere, { recursive: true });
  await t.lake.sql(`CREATE TABLE far LOCATION '${elsewhere}'`);
  const runTasks = await t.plan('INSERT INTO far FROM s');
  await runTasks();
  cpSync(t.folder, copy, { recursive: true });
  await testLake({ folder: copy, runtime: t.runtime }).lake.sql(`PURGE FROM s WHERE who = '${SECRET}'`);
  await t.expectIds('far', [1, 1, 2, 2, 3]);
});

test("a purge that a job's damaged table holds up says how to go on", async () => {
  const t = await setup();
  const runTasks = await t.plan('INSERT INTO t FROM s');
  await runTasks();
  writeFiles(`${t.folder}/tables/main/t`, { '_delta_log/00000000000000000001.json': 'damaged' });
  const path = `${t.folder}/${(await t.ledgers())[0]!.key}`;
  const purge = () => t.other.rows(`PURGE FROM s WHERE who = '${SECRET}'`);
  await expect(purge()).rejects.toThrow(new RegExp(`in main.t\\..*first delete ${path} `, 's'));
  rmSync(path);
  await purge();
  expect((await t.places()).filter((place) => !place.includes('main/t/'))).toEqual([]);
});

test('a task that uploads after a purge deletes its file, and if it dies first, maintenance does', async () => {
  const t = await setup();
  const runTasks = await t.plan('CREATE TABLE made AS FROM s');
  let stray = '';
  t.faults.set(isUpload, async (carryOut) => {
    await t.purge();
    await carryOut();
    [stray] = (await t.copies()) as [string];
    return die();
  });
  await runTasks();
  expect([stray, await t.places()]).toEqual([expect.stringContaining('main/made/part-'), []]);

  await t.lake.jobs.cancel(t.started[0]!.id);
  const unpublished = stray.replace(/part-.{42}/, '.$&');
  writeFiles(`${t.folder}/tables`, { [stray]: SECRET, [`${unpublished}.tmp`]: SECRET });
  await t.runtime.sleep(2 * PLAN_LIFETIME_MS);
  await t.lake.jobs.expire();
  expect([await t.places(), await t.ledgers()]).toEqual([[], []]);
});

test('a plan leaves no file when it expires, is cancelled after its last task, or fails to commit', async () => {
  const t = await setup();
  const planAndRun = async () => {
    const runTasks = await t.plan(CREATE);
    await runTasks();
    expect((await t.copies()).filter((place) => place.endsWith('.parquet'))).toHaveLength(1);
  };
  await planAndRun();
  await t.runtime.sleep(PLAN_LIFETIME_MS);
  await t.step();
  expect(await t.copies()).toEqual([]);
  await t.lake.jobs.cancel(t.started.at(-1)!.id);

  await planAndRun();
  expect([(await t.lake.jobs.cancel(t.started.at(-1)!.id)).status, await t.copies()]).toEqual([
    'cancelled',
    [],
  ]);

  await planAndRun();
  t.faults.set(isLogEntry, () => Promise.reject(new SiltError('disk_full', 'The disk is full.')));
  await t.step().catch(() => t.lake.jobs.worker.fail(t.started.at(-1)!, { code: 'disk_full', detail: '' }));
  expect([(await t.lake.jobs.get(t.started.at(-1)!.id)).status, await t.copies()]).toEqual(['failed', []]);
});

test('a write in one process, split or not, leaves nothing when its commit fails', async () => {
  const isCreator: Request = (method, key) => method === 'put' && key.includes('main/made/');
  const t = await setup();
  t.faults.set(isCreator, die);
  await expect(t.lake.sql(CREATE)).rejects.toThrow('died');
  expect(await t.copies()).toEqual([]);

  let uploads = 0;
  const { small, store } = await largeTable((bucket) =>
    intercepted(bucket, (method, key, carryOut) => {
      uploads += Number(isUpload(method, key));
      return isCreator(method, key) ? die() : carryOut();
    }),
  );
  await expect(small.lake.sql('CREATE TABLE made AS FROM sales')).rejects.toThrow('died');
  expect([uploads, await toArray(store.list('tables/main/made/'))]).toEqual([FILES, []]);
});

test('a purge finds the plans that read its table under an earlier name', async () => {
  const t = await setup();
  const runTasks = await t.plan(MERGE);
  await runTasks();
  await t.other.lake.sql('ALTER TABLE s RENAME TO u');
  await t.purge('u');
});

test.each(['INSERT INTO t FROM s', MERGE])(
  'a rename of its target leaves no file of %s for a purge to miss',
  async (sql) => {
    const t = await setup();
    const runTasks = await t.plan(sql);
    await runTasks();
    expect(await t.copies()).not.toEqual([]);
    await t.other.lake.sql('ALTER TABLE t RENAME TO u');
    await t.purge();
    expect((await t.finish()).job.error?.detail).toContain('renamed to main.u');
    expect(await t.column('SELECT who FROM u ORDER BY id')).toEqual(['cy', 'bob', 'di']);
  },
);

test('a plan that is stored after a purge of its source is made again', async () => {
  const t = await setup();
  t.faults.set(
    (method, key) => method === 'create' && key.includes('/ledgers/'),
    (carryOut) => t.purge().then(carryOut),
  );
  await t.lake.jobs.sql('json', MERGE);
  await t.step();
  expect([t.faults.size, await t.places()]).toEqual([0, []]);
  await t.expectIds('t', [1, 2, 3]);
  expect(await t.places()).toEqual([]);
});

test('an edit commits nothing if SELECT on its source is revoked while it finishes', async () => {
  const t = await setup();
  await t.lake.sql('CREATE USER ana; GRANT ALL ON TABLE t TO ana');
  for (const sql of [MERGE, SMALL_REPLACE]) {
    await t.lake.sql('GRANT SELECT ON TABLE s TO ana');
    const runTasks = await t.plan(sql, await t.lake.as('ana'));
    await runTasks();
    t.faults.set(
      (method, key) => method === 'get' && key.includes('/results/'),
      (carryOut) => t.other.lake.sql('REVOKE SELECT ON TABLE s FROM ana').then(carryOut),
    );
    expect([(await t.finish()).job.status, await t.copies()]).toEqual(['failed', []]);
  }
});

test("a fill goes by the present rights of its table's creator, whoever started it", async () => {
  const t = await setup();
  await t.lake.sql('CREATE USER ana; CREATE USER bo; CREATE SCHEMA w; GRANT ALL ON SCHEMA w TO ana, bo');
  const [ana, bo] = [await t.lake.as('ana'), await t.lake.as('bo')];
  const run = async (sql: string, lake: typeof ana, isRevoked: boolean) => {
    await t.lake.sql('GRANT SELECT ON TABLE s TO ana');
    const runTasks = await t.plan(sql, lake);
    await runTasks();
    if (isRevoked) await t.other.lake.sql('REVOKE SELECT ON TABLE s FROM ana');
    return (await t.finish()).job.error?.detail;
  };
  const create = 'CREATE STREAMING TABLE w.made AS FROM STREAM(s)';
  const refusal = /^w.made is filled with the rights of ana, who has lost one/;
  expect(await run(create, ana, true)).toMatch(refusal);
  expect(await t.copies()).toEqual([]);
  expect(await run(create, ana, false)).toBeUndefined();
  expect(await run('REFRESH w.made FULL', bo, false)).toBeUndefined();
  expect(await run('REFRESH w.made FULL', t.lake, true)).toMatch(refusal);
});

test('a purge that is a job rebuilds each derived table once, and ends its history', async () => {
  const t = await setup();
  await t.other.lake.sql(`${VIEW}; CREATE STREAMING TABLE fed AS FROM STREAM(s)`);
  await t.lake.jobs.sql('json', `PURGE FROM s WHERE who = '${SECRET}' CASCADE`);
  await t.expectIds('made', [1]);
  expect([await t.column('SELECT id FROM fed'), await t.places()]).toEqual([[1], []]);
});

test("a user rebuilds the owner's derived table as a job, with no right on its source", async () => {
  const t = await setup();
  await t.other.lake.sql(`CREATE STREAMING TABLE fed AS FROM STREAM(s);
    CREATE USER bo; GRANT SELECT, MODIFY ON TABLE fed TO bo`);
  await t.plan('REFRESH fed FULL', await t.lake.as('bo'));
  const { job } = await t.finish();
  expect([job.error, job.result?.rows]).toMatchObject([undefined, [{ mode: 'full' }]]);
});
