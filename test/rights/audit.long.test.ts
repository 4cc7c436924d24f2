import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { beforeFreeze, instrumented } from '../../functions/telemetry.ts';
import { createApp } from '../../lib/api/app.ts';
import { toArray } from '../../lib/base/collections.ts';
import { DAY_MS } from '../../lib/base/limits.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { temporaryFolder, testLake } from '../support/lake.ts';
import { recipientOf, tablePath } from '../support/sharing.ts';

const EVENTS = `SELECT DISTINCT concat_ws(' ', user_name, action, outcome, table_name, through_view, version)
  FROM information_schema.audit ORDER BY 1`;

async function team(sleep = systemRuntime.sleep) {
  const clock = { aheadMs: 0 };
  const t = testLake({ runtime: { ...systemRuntime, sleep, now: () => Date.now() + clock.aheadMs } });
  const [{ token }] = await t.rows(`CREATE TABLE t AS SELECT 'SECRET-1' AS a; CREATE TABLE hidden AS FROM t;
    CREATE USER ana; GRANT SELECT, MODIFY ON TABLE t TO ana`);
  const keys = async () => (await toArray(t.stores.audit.list(''))).map(({ key }) => key);
  const count = async (where = 'true') =>
    Number((await t.column(`SELECT count(*) FROM information_schema.audit WHERE ${where}`))[0]);
  return { ...t, clock, token, keys, count, ana: await t.lake.as('ana') };
}

test('the trail says who read, changed and was refused what, and holds no value', async () => {
  const { lake, ana, column, keys, stores } = await team();
  await lake.sql('CREATE VIEW v AS FROM hidden; GRANT SELECT ON VIEW v TO ana');
  await ana.sql("FROM v WHERE a = 'SECRET-2'; INSERT INTO t VALUES ('SECRET-3')");
  for (const sql of [
    'FROM hidden',
    'FROM secret_4',
    'DROP TABLE t',
    'CREATE USER secret_5',
    'FROM information_schema.audit',
  ])
    await expect(ana.sql(sql)).rejects.toThrow(/./);
  expect(await column(EVENTS)).toEqual([
    'ana The audit trail refused',
    'ana commit allowed main.t 1',
    'ana createUser refused',
    'ana define refused main.t',
    'ana insert allowed main.t',
    'ana read allowed main.hidden main.v',
    'ana read allowed main.v',
    'ana read refused main.hidden',
  ]);
  for (const key of await keys()) expect(String((await stores.audit.get(key))?.bytes)).not.toMatch(/secret/i);
});

test('each door leaves an event', async () => {
  const { lake, ana, token, rows, count } = await team();
  const [profile] = await rows(
    'CREATE SHARE s; ALTER SHARE s ADD TABLE t; CREATE RECIPIENT r; GRANT SELECT ON SHARE s TO RECIPIENT r',
  );
  const recipient = recipientOf(lake, profile.bearerToken);
  const app = createApp(lake, { onError: () => undefined });
  const send = async (path: string, body?: string) =>
    (
      await app.request(path, {
        method: body ? 'POST' : 'GET',
        body,
        headers: { authorization: `Bearer ${token}` },
      })
    ).text();
  const read = "user_name = 'ana' AND action = 'read' AND table_name = 'main.t'";
  const doors: [() => Promise<unknown>, string][] = [
    [() => send('/v1/tables/t/rows'), read],
    [() => send('/v1/query', '{"sql": "FROM t"}'), read],
    [() => ana.table('t').dataset(), read],
    [() => ana.table('t').export(join(temporaryFolder(), 'out')), read],
    [() => ana.transaction((calls) => calls.sql('FROM t')), read],
    [() => ana.table('t').append([{ a: 'x' }]), "action = 'commit'"],
    [() => ana.transfers.receive('t', 'a.csv', Buffer.from('a\nx\n')), "action = 'append'"],
    [
      () => send('/v1/definitions/plan', '{}'),
      "action = 'POST /v1/definitions/plan' AND outcome = 'refused'",
    ],
    [() => ana.check().catch(() => undefined), "action = 'lake.check'"],
    [() => recipient.read(), "user_name = 'recipient:r' AND table_name = 'main.t' AND version = 1"],
    [
      () => recipient.status(`${tablePath('hidden')}/query`, {}),
      "user_name = 'recipient:r' AND outcome = 'refused'",
    ],
    [
      () =>
        ana
          .sql("CREATE SCHEDULE s EVERY '1 day' AS INSERT INTO t FROM t")
          .then(() => lake.sql('RUN SCHEDULE s')),
      "action = 'commit'",
    ],
  ];
  for (const [use, where] of doors) {
    const before = await count(where);
    await use();
    expect([String(use), (await count(where)) > before]).toEqual([String(use), true]);
  }
});

test('the owner, a listing, a query of no table and an unknown token store nothing', async () => {
  const { lake, ana, keys } = await team();
  await lake.sql("FROM t; INSERT INTO t VALUES ('x')");
  await ana.sql('SELECT 1; SHOW TABLES; FROM information_schema.columns');
  await ana.status.problems();
  expect(await recipientOf(lake, 'unknown').status('/shares')).toBe(401);
  await lake.audit.flush();
  expect(await keys()).toEqual([]);
});

test('merges that race lose and double nothing, a query skips days, and old days expire', async () => {
  const { lake, ana, clock, keys, count, stores } = await team();
  const read = () => ana.sql('FROM t').then(() => lake.audit.flush());
  await read();
  const first = (await stores.audit.get((await keys())[0] ?? ''))!;
  for (let round = 0; round < 2; round++) {
    await read();
    await Promise.all([lake.audit.tidy(), lake.audit.tidy(), count()]);
  }
  expect(await keys()).toEqual([expect.stringMatching(/merged/)]);
  // A merge that was killed leaves its batches behind.
  await stores.audit.put(first.key, first.bytes);
  expect(await count()).toBe(3);
  clock.aheadMs = 3 * DAY_MS;
  await read();
  const download = vi.spyOn(stores.audit, 'download');
  expect(await count('event_time > now() + INTERVAL 2 DAYS')).toBe(1);
  expect(download).not.toHaveBeenCalled();
  clock.aheadMs = 402 * DAY_MS;
  await lake.maintenance.runAll();
  expect(await count()).toBe(1);
});

test('events that cannot be stored are warned of, and stored later', async () => {
  const { lake, ana, count, stores, warnings } = await team();
  vi.spyOn(stores.audit, 'put').mockRejectedValueOnce(new Error('The store is down.'));
  await ana.sql('FROM t');
  await lake.audit.flush();
  expect(warnings).toEqual([expect.stringMatching(/not stored yet.*"table":"main.t"/s)]);
  expect(await count()).toBe(1);
});

test('a Lambda function stores its events before it answers, also with an error', async () => {
  const { lake, ana, keys } = await team(() => new Promise(() => undefined));
  beforeFreeze(() => lake.audit.flush());
  const handler = instrumented<string, unknown>((sql) => ana.sql(sql));
  await handler('FROM t', {} as never);
  expect(await keys()).toHaveLength(1);
  await expect(handler('FROM hidden', {} as never)).rejects.toThrow('does not exist');
  expect(await keys()).toHaveLength(2);
});
