// What AWS bills for a commit is mostly its requests, so each one is listed here.
import { expect, it, onTestFinished } from 'vitest';
import { toArray } from '../../lib/base/collections.ts';
import { billedFunctions } from '../support/billed-functions.ts';

const T = { schema: 'main', table: 't' };
const HOUR_MS = 3_600_000;
const PROBE = [
  'GET _delta_log/N.json',
  'GET _delta_log/N.json',
  'GET _delta_log/N.json',
  'GET _delta_log/_last_checkpoint',
];
const COMMIT = [
  'PUT part',
  'PUT _delta_log/.tmp/N.json.ID',
  'LIST _delta_log/',
  'GET _silt/lease',
  'QUERY lock',
  'PUTITEM lock',
  'PUT _delta_log/N.json',
  'PUTITEM lock',
  'DELETE _delta_log/.tmp/N.json.ID',
];

/** A table with a checkpoint at version 4, which each function has seen. */
async function deployed() {
  const aws = billedFunctions();
  onTestFinished(aws.close);
  const [writer, follower] = [aws.start(), aws.start()];
  const drop = async (id: number) => {
    await aws.store.put(`landing/t/${id}.csv`, Buffer.from(`id,note\n${id},x\n`));
    const object = { ...(await aws.store.head(`landing/t/${id}.csv`))!, key: `t/${id}.csv`, versionId: 'v' };
    expect((await writer.files.land([object])).receipts).toMatchObject([{ status: 'committed' }]);
  };
  await writer.sql(
    `CREATE TABLE t (id BIGINT, note STRING) TBLPROPERTIES ('delta.checkpointInterval' = '4')`,
  );
  for (let version = 1; version <= 5; version++) {
    await aws.runtime.sleep(2000);
    await drop(version);
    await follower.afterCommit(T, version);
  }
  const requestsOf = async (work: () => Promise<unknown>) =>
    (await aws.requestsOf(work))
      .map((request) =>
        request
          .replace(/tables\/(main\/t\/)?/, '')
          .replace(/part-.*/, 'part')
          .replace(/\d{20}/, 'N')
          .replace(/[\da-f-]{32,}/, 'ID'),
      )
      .toSorted();
  return { ...aws, writer, follower, drop, requestsOf };
}

it('loads a lone file with six PUTs and one LIST, and follows its commit with neither', async () => {
  const { runtime, drop, follower, requestsOf } = await deployed();
  await runtime.sleep(60_000);
  expect(await requestsOf(() => drop(6))).toEqual(
    [
      'GET .silt/routes',
      ...PROBE,
      'GET _silt/receipts/ID',
      'GET landing/t/6.csv',
      'GET _silt/contents/summary',
      'PUT _silt/contents/ID',
      'PUT _silt/receipts/ID',
      'GET .silt/routes',
      ...COMMIT,
      'PUT _silt/receipts/ID',
    ].toSorted(),
  );
  expect(await requestsOf(() => follower.afterCommit(T, 6))).toEqual(
    [...PROBE, 'GET _silt/dependents-stamp', 'GET .silt/tests/ID'].toSorted(),
  );
});

it('appends rows with the requests of a commit alone, and probes the log first after a pause', async () => {
  const { runtime, writer, requestsOf } = await deployed();
  const append = () => writer.table('t').append([{ id: 1, note: 'x' }]);
  expect(await requestsOf(append)).toEqual(COMMIT.toSorted());
  await runtime.sleep(60_000);
  expect(await requestsOf(append)).toEqual([...PROBE, ...COMMIT].toSorted());
});

it.each(['names the new checkpoint', 'was deleted'])(
  'does not take a gap in a half-cleaned log for its end, where the hint %s',
  async (hint) => {
    const { store, start, writer, follower } = await deployed();
    for (const id of [6, 7, 8, 9]) await writer.table('t').append([{ id }]);
    await start().afterCommit(T, 9);
    const gone = (await toArray(store.list('tables/main/t/_delta_log/'))).filter(
      ({ key }) => /0[67]\.json$/.test(key) || (hint === 'was deleted' && key.endsWith('_last_checkpoint')),
    );
    await store.delete(gone.map(({ key }) => key));
    expect((await follower.sql('SELECT count(*)::INT AS n FROM t')).rows).toEqual([{ n: 9 }]);
  },
);

it('refreshes a view that another function has defined since the last commit', async () => {
  const { writer, follower, drop } = await deployed();
  await writer.sql('CREATE MATERIALIZED VIEW total AS SELECT count(*)::INT AS n FROM t');
  await drop(6);
  await follower.afterCommit(T, 6);
  expect((await writer.sql('FROM total')).rows).toEqual([{ n: 6 }]);
});

it('updates the catalog after a commit only if the metadata has changed', async () => {
  const { writer, follower, drop } = await deployed();
  const widths: unknown[] = [];
  const update = async (name: string, read: () => Promise<any>) => {
    if (name === 'main.t') widths.push((await read()).schema.fields.length);
  };
  const follow = async (version: number) => {
    await follower.afterCommit(T, version);
    await follower.outside.registerChanged({ names: async () => [], update }, ['main.t']);
  };
  await follow(5);
  await drop(6);
  await follow(6);
  await writer.sql('ALTER TABLE t ADD COLUMN more INT');
  await follow(7);
  expect(widths).toEqual([2, 3]);
});

it('gives an idle table one turn of maintenance a day, and another after a commit', async () => {
  const { runtime, writer, drop } = await deployed();
  await runtime.sleep(6 * HOUR_MS);
  await writer.maintenance.runAll({ isScheduled: true });
  await runtime.sleep(6 * HOUR_MS);
  expect(await writer.jobs.maintainedTables()).toEqual([]);
  await drop(6);
  await runtime.sleep(6 * HOUR_MS);
  expect(await writer.jobs.maintainedTables()).toEqual(['main.t']);
  await writer.maintenance.runAll({ isScheduled: true });
  expect(await writer.jobs.maintainedTables()).toEqual([]);
  await runtime.sleep(12 * HOUR_MS);
  expect(await writer.jobs.maintainedTables()).toEqual(['main.t']);
});
