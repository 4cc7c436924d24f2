import { describe, expect, test } from 'vitest';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { ReadVersions } from '../../lib/catalog/read-versions.ts';
import type { Lake } from '../../lib/lake/lake.ts';
import { testLake } from '../support/lake.ts';
import { MemoryStore } from '../support/memory-store.ts';
import { recipientOf, tablePath } from '../support/sharing.ts';

const HIDDEN = /SECRET|vault/i;

/** Ana may read the rows 1 and 3 of a hidden table, without its column `ssn`. */
async function team(setup?: Parameters<typeof testLake>[0]) {
  const t = testLake(setup);
  await t.lake.sql(`
    CREATE TABLE vault.people AS FROM (VALUES (1, 'ana', '10', 'SECRET-1'), (2, 'bob', 'SECRET-2', 'SECRET-3')) v(id, who, code, ssn);
    INSERT INTO vault.people VALUES (3, 'ana', '30', 'SECRET-4'), (4, 'bob', 'SECRET-5', 'SECRET-6');
    CREATE VIEW mine AS SELECT id, code FROM vault.people WHERE md5(who) = md5(current_user);
    CREATE SCHEMA work; CREATE USER ana; CREATE USER bob; CREATE ROLE hr; GRANT SELECT ON VIEW mine TO ana, bob; GRANT ALL ON SCHEMA work TO ana`);
  return { ...t, ana: await t.lake.as('ana'), bob: await t.lake.as('bob') };
}

async function values(lake: Lake, sql: string) {
  return (await lake.sql(sql)).rows.map((row) => Object.values(row).map(String).join(' '));
}

async function failure(work: Promise<unknown>) {
  const error: any = await work.then(
    () => expect.unreachable('It should have failed.'),
    (thrown) => thrown,
  );
  return `${error.code}: ${error.message}`;
}

describe('a view', () => {
  test("never has its reader's expressions run on a hidden row", async () => {
    const { lake, ana } = await team();
    await lake.sql(`CREATE VIEW outer_view AS FROM mine;
      CREATE VIEW numbers AS SELECT id, code::INT AS n FROM vault.people WHERE id IN (SELECT range * 2 + 1 FROM range(2));
      GRANT SELECT ON VIEW outer_view TO ana; GRANT SELECT ON VIEW numbers TO ana`);
    await ana.sql('CREATE VIEW work.own AS SELECT id, code::INT AS n FROM mine');
    for (const sql of [
      'SELECT id FROM mine WHERE code::INT = 30',
      "SELECT id FROM mine WHERE CASE WHEN code LIKE 'S%' THEN error(code) ELSE id = 3 END",
      'SELECT id FROM mine JOIN (VALUES (30)) v(n) ON code::INT = n',
      'SELECT n // 10 FROM (VALUES (30)) v(n) WHERE EXISTS (FROM mine WHERE code::INT = n)',
      'SELECT id FROM mine ORDER BY code::INT DESC LIMIT 1',
      'SELECT id FROM outer_view WHERE code::INT > 10',
      'SELECT id FROM work.own WHERE n = 30',
      'SELECT id FROM numbers WHERE n = 30',
      'SELECT max(id) FROM (PIVOT mine ON code USING count(*))',
    ])
      expect([sql, await values(ana, sql)]).toEqual([sql, ['3']]);
    expect((await ana.table('mine').read({ where: 'code::INT = 30' })).rows).toEqual([{ id: 3, code: '30' }]);
    await ana.sql(`CREATE TABLE work.t AS SELECT range::INT AS id, 0 AS n FROM range(5);
      DELETE FROM work.t WHERE id IN (SELECT id FROM mine WHERE code::INT = 10);
      MERGE INTO work.t t USING mine m ON t.id = m.id AND m.code::INT > 0 WHEN MATCHED THEN UPDATE SET n = m.code::INT`);
    expect(await values(ana, 'FROM work.t ORDER BY id')).toEqual(['0 0', '2 0', '3 30', '4 0']);
    expect(await failure(ana.sql('SELECT error(code) FROM mine WHERE id = 3'))).toMatch(/Error: 30/);
  });

  test('tells nothing of its tables in statistics, plans, errors or descriptions', async () => {
    const { lake, ana } = await team({ store: new MemoryStore(systemRuntime) });
    await lake.sql(`CREATE VIEW broken AS SELECT ssn::INT AS n FROM vault.people;
      CREATE TABLE vault.gone (a INT); CREATE VIEW orphan AS FROM vault.gone; DROP TABLE vault.gone;
      CREATE VIEW first AS SELECT code FROM vault.people WHERE id % 2 = 1; GRANT SELECT ON VIEW first TO ana;
      GRANT SELECT ON VIEW broken TO ana; GRANT SELECT ON VIEW orphan TO ana`);
    const versions = new ReadVersions({ 'vault.people': { id: 'a guess', version: 0 } });
    const { stats, rows } = await ana.sql('FROM mine WHERE id > 2', { versions, readOnly: true });
    expect([rows.length, stats]).toEqual([1, { filesRead: 0, filesSkipped: 0, bytesFetched: 0 }]);
    const noted = new ReadVersions({});
    await ana.sql('FROM mine', { versions: noted, readOnly: true });
    expect(Object.keys(noted.toJSON())).toEqual(['main.mine']);
    const plan = async (id: number) =>
      (await values(ana, `EXPLAIN FROM mine WHERE id = ${id}`)).join('\n').replaceAll(String(id), 'N');
    expect(await plan(4)).toBe(await plan(9));
    await ana.sql(
      'CREATE TABLE work.copy AS FROM mine; CREATE VIEW work.bounds AS SELECT stats(code) AS s FROM first',
    );
    await lake.sql('CREATE VIEW work.wrapped AS FROM work.bounds');
    for (const sql of [
      'EXPLAIN ANALYZE FROM mine',
      'SELECT stats(code) FROM mine',
      'FROM work.wrapped',
      'SUMMARIZE mine',
      'FROM broken',
      'FROM broken WHERE n = 1',
      'FROM orphan',
      'SELECT ssn FROM mine',
      'FROM mine VERSION AS OF 0',
      "FROM table_changes('mine', 0)",
      'SHOW CREATE VIEW mine',
      'SHOW VIEWS',
      'DESCRIBE EXTENDED mine',
      'DESCRIBE HISTORY work.copy',
      'FROM information_schema.views',
      'FROM information_schema.columns',
    ]) {
      const answer = await ana.sql(sql).then(
        (result) => JSON.stringify(result.rows, (_, value) => (typeof value === 'bigint' ? 0 : value)),
        (error: Error) => error.message,
      );
      expect([sql, answer]).toEqual([sql, expect.not.stringMatching(HIDDEN)]);
    }
    expect(await failure(lake.sql('FROM broken'))).toMatch(/SECRET/);
    expect(await failure(ana.sql('FROM mine, vault.people'))).toMatch(/^table_not_found/);
  });

  test('speaks of its reader in current_user and is_member, whoever asked the same before', async () => {
    const { lake, ana, bob } = await team();
    await lake.sql(`CREATE VIEW masked AS SELECT user AS me, CASE WHEN is_member('HR') THEN ssn ELSE '***' END FROM vault.people WHERE id = 1;
      GRANT SELECT ON VIEW masked TO ana, bob; GRANT hr TO bob`);
    const all = (sql: string) => Promise.all([ana, bob, lake].map((one) => values(one, sql)));
    expect(await all('FROM masked')).toEqual([['ana ***'], ['bob SECRET-1'], ['owner ***']]);
    expect(await all('SELECT id FROM mine ORDER BY id')).toEqual([['1', '3'], ['2', '4'], []]);
    expect(await all("SELECT current_user, is_member('hr')")).toEqual([
      ['ana false'],
      ['bob true'],
      ['owner false'],
    ]);
    await lake.sql('REVOKE hr FROM bob');
    expect(await values(bob, 'FROM masked')).toEqual(['bob ***']);
  });

  test('gives the same rows and types behind a barrier as to a reader of its tables, who skips files', async () => {
    const { lake, ana, bob } = await team();
    await lake.sql(`CREATE VIEW wide (id, big, span, nested, day, name, nothing) AS
        SELECT id, id::HUGEINT << 100, to_days(id), {'a': id, 'b': [1.5]}, DATE '2026-01-01' + id, upper(who) COLLATE NOCASE, NULL FROM vault.people;
      GRANT SELECT ON VIEW wide TO ana, bob; GRANT SELECT ON SCHEMA vault TO bob`);
    for (const rest of [
      '* FROM wide',
      'count(*) FROM wide',
      'id FROM wide WHERE nested.a >= 3 OR id = 1',
      "id FROM wide WHERE day = '2026-01-03' AND nothing IS NULL",
      "id FROM wide WHERE name = 'ana'",
      'id FROM wide WHERE id NOT IN (1, 2)',
      'a.id FROM wide a JOIN wide b ON a.id = b.id + 1 WHERE b.id = 2',
      'count(*) FROM (FROM wide LIMIT 2 OFFSET 1)',
      'count(*) FROM (FROM wide WHERE id % 2 = 0 LIMIT 2)',
    ]) {
      const sql = `SELECT ${rest} ORDER BY 1`;
      const [behind, open] = [await ana.sql(sql), await bob.sql(sql)];
      expect([sql, behind.columns, behind.rows]).toEqual([sql, open.columns, open.rows]);
    }
    expect((await bob.sql('FROM wide WHERE id = 4')).stats).toMatchObject({ filesRead: 1, filesSkipped: 1 });
  });

  test('reads no more behind a barrier than a constant filter or a limit needs', async () => {
    const { lake, ana, stores } = await team();
    await lake.sql(`CREATE VIEW endless AS SELECT range AS n FROM range(10000000000000), (FROM vault.people LIMIT 1);
      GRANT SELECT ON VIEW endless TO ana`);
    expect(await values(ana, 'FROM endless LIMIT 2 OFFSET 1')).toEqual(['1', '2']);
    const before = new Set<string>();
    for await (const { key } of stores.tables.list('vault/people/')) before.add(key);
    await lake.sql("INSERT INTO vault.people VALUES (9, 'ana', '90', '')");
    await stores.tables.delete([...before].filter((key) => key.endsWith('.parquet')));
    expect(await values(ana, 'FROM mine WHERE id = 9')).toEqual(['9 90']);
    expect(await failure(ana.sql('FROM mine'))).toMatch(/The view main.mine failed/);
  });

  test('reads nothing behind a barrier for a query that wants no rows', async () => {
    const { lake, ana } = await team();
    await lake.sql(`CREATE VIEW untidy AS SELECT id FROM vault.people WHERE code::INT > 0;
      GRANT SELECT ON VIEW untidy TO ana`);
    for (const sql of ['FROM untidy LIMIT 0', 'FROM untidy WHERE 1 = 0'])
      expect(await values(ana, sql)).toEqual([]);
  });

  test("fails or not whatever its reader's constants, where a hidden row can make it fail", async () => {
    const { lake, ana } = await team();
    const fallible = [
      'code::INT > 0',
      'code = 10',
      '{a: code}.a::INT > 0',
      "CASE WHEN who = 'bob' THEN error('no') ELSE true END",
      "CASE WHEN who = 'bob' THEN 'x'::INT ELSE 1 END = 1",
      '(2147483646 + (id + 1) % 2 * 2) % 7 = 1',
      "strptime(code, '%S') IS NOT NULL",
      "code::JSON <> '0'",
      "CASE WHEN who = 'bob' THEN substr(code, 99999999999) END = ''",
      "(CASE WHEN who = 'bob' THEN make_timestamp(-9223372036854775806) END)::VARCHAR <> ''",
      "who = (SELECT q.who FROM vault.people q WHERE q.id = p.id OR p.who = 'bob')",
    ];
    for (const condition of fallible) {
      await lake.sql(`CREATE OR REPLACE VIEW untidy AS SELECT id FROM vault.people p WHERE (${condition}) OR who = 'ana';
        GRANT SELECT ON VIEW untidy TO ana`);
      const outcomeOf = (id: number) => ana.sql(`FROM untidy WHERE id = ${id}`).then(() => 'rows', String);
      // Row 2 is the untidy one, and there is no row 9.
      const outcomes = [await outcomeOf(2), await outcomeOf(9)];
      expect([condition, ...outcomes]).toEqual([condition, expect.stringMatching(/failed/), outcomes[0]]);
    }
  });

  test("fails whatever its reader's constants, where a hidden row is an aggregate's bad argument", async () => {
    const { lake, ana } = await team();
    await lake.sql(`CREATE VIEW tops AS SELECT id, max(code, CASE WHEN who = 'bob' THEN 0 ELSE 1 END) AS top
        FROM vault.people GROUP BY id HAVING min(who) = 'ana';
      GRANT SELECT ON VIEW tops TO ana`);
    for (const id of [2, 9]) expect(await failure(ana.sql(`FROM tops WHERE id = ${id}`))).toMatch(/failed/);
  });

  test('lets no LIMIT find the place of a hidden row that makes it fail', async () => {
    const { lake, ana } = await team();
    await lake.sql(`CREATE VIEW untidy AS SELECT range AS id FROM range(900000), (FROM vault.people LIMIT 1)
        WHERE CASE WHEN range = 800000 THEN error(ssn) ELSE true END;
      GRANT SELECT ON VIEW untidy TO ana`);
    for (const limit of [20_000, 850_000])
      expect(await failure(ana.sql(`SELECT max(id) FROM (FROM untidy LIMIT ${limit})`))).toMatch(/failed/);
  });

  test('takes constants across the barrier where no row can make it fail', async () => {
    const { lake, ana, stores } = await team();
    const before: string[] = [];
    for await (const { key } of stores.tables.list('vault/people/')) before.push(key);
    await lake.sql(`INSERT INTO vault.people VALUES (9, 'ana', '90', '');
      CREATE TABLE vault.staff AS SELECT 'ana' AS who, now() AS since`);
    const safe = [
      "SELECT id, CASE WHEN is_member('hr') THEN ssn ELSE left(ssn, 1) || '***' END FROM vault.people",
      'SELECT id, TRY_CAST(code AS INT), try(id * 2) FROM vault.people WHERE who IN (SELECT who FROM vault.staff)',
      "SELECT id FROM vault.people JOIN vault.staff USING (who) WHERE since > now() - INTERVAL 1 DAY AND who LIKE 'a%'",
      'SELECT id, count(*), sum(id) FROM vault.people GROUP BY id',
      'FROM mine',
    ];
    for (const [index, sql] of safe.entries())
      await lake.sql(`CREATE VIEW v${index} AS ${sql}; GRANT SELECT ON VIEW v${index} TO ana`);
    await stores.tables.delete(before.filter((key) => key.endsWith('.parquet')));
    for (const [index, sql] of safe.entries())
      expect([sql, await values(ana, `SELECT id FROM v${index} WHERE id = 9`).catch(String)]).toEqual([
        sql,
        ['9'],
      ]);
  });

  test("has its creator's present rights, and a macro has its caller's", async () => {
    const { lake, ana, bob } = await team();
    await lake.sql('CREATE MACRO everyone() AS TABLE FROM vault.people; GRANT SELECT ON SCHEMA vault TO ana');
    await ana.sql('CREATE VIEW work.ids AS SELECT id FROM everyone()');
    await lake.sql('GRANT SELECT ON VIEW work.ids TO bob');
    expect(await values(bob, 'SELECT count(*) FROM work.ids')).toEqual(['4']);
    expect(await failure(bob.sql('FROM everyone()'))).toMatch(/^table_not_found/);
    await lake.sql('REVOKE SELECT ON SCHEMA vault FROM ana');
    for (const reader of [bob, lake])
      expect(await failure(reader.sql('FROM work.ids'))).toMatch(/^access_denied: .* rights of ana/);
    await lake.sql('CREATE OR REPLACE VIEW work.ids AS SELECT id FROM vault.people');
    expect(await values(ana, 'SELECT count(*) FROM work.ids')).toEqual(['4']);
    expect(await failure(ana.sql('CREATE OR REPLACE VIEW work.ids AS FROM vault.people'))).toMatch(
      /^table_not_found/,
    );
  });

  test('is shared as its present rows, with the recipient as its reader', async () => {
    const { lake, rows } = await team();
    const [profile] = await rows(`CREATE SHARE s; ALTER SHARE s ADD VIEW mine AS t; CREATE RECIPIENT bob;
      GRANT SELECT ON SHARE s TO RECIPIENT bob`);
    const { read, lines, files, status, send } = recipientOf(lake, profile.bearerToken);
    expect(await read()).toEqual([]);
    await lake.sql("INSERT INTO vault.people VALUES (5, 'recipient:bob', '50', 'SECRET-7')");
    expect(await read()).toEqual([{ id: 5, code: '50' }]);
    const [{ id }] = await files();
    await lake.sql('DELETE FROM vault.people WHERE id = 2');
    expect(await files()).toMatchObject([{ id }]);
    expect(JSON.stringify([await lines(`${tablePath()}/metadata`), await files()])).not.toMatch(HIDDEN);
    expect((await send(`${tablePath()}/version`)).headers.get('delta-table-version')).toBe('0');
    expect(await status(`${tablePath()}/query`, { version: 0 })).toBe(403);
    expect(await status(`${tablePath()}/changes?startingVersion=0`)).toBe(403);
    expect(await failure(lake.sql('ALTER SHARE s ALTER VIEW mine WITH HISTORY'))).toMatch(/has no history/);
    await lake.sql('CREATE OR REPLACE VIEW mine AS SELECT ssn::INT AS n FROM vault.people');
    const broken = await send(`${tablePath()}/query`, {});
    expect([broken.status, await broken.text()]).toEqual([500, expect.not.stringMatching(HIDDEN)]);
    await lake.sql('DROP VIEW mine; CREATE VIEW mine AS FROM vault.people');
    expect(await status(`${tablePath()}/query`, {})).toBe(404);
  });
});

describe("what runs later has its creator's present rights", () => {
  test('a derived table follows the tables behind a view, until a revocation', async () => {
    const { lake, ana } = await team();
    await ana.sql(
      'CREATE MATERIALIZED VIEW work.total AS SELECT current_user AS me, sum(code::INT) AS n FROM mine',
    );
    const add = async (id: number) => {
      await lake.sql(`INSERT INTO vault.people VALUES (${id}, 'ana', '1', '')`);
      await lake.pipelines.settled();
      return values(lake, 'FROM work.total');
    };
    expect(await add(5)).toEqual(['ana 41']);
    await lake.sql('REVOKE SELECT ON VIEW mine FROM ana');
    expect(await add(6)).toEqual(['ana 41']);
    expect(JSON.stringify(await lake.status.problems())).toMatch(/work.total runs with the rights of ana/);
    await lake.sql('DROP USER ana; CREATE USER ana; GRANT SELECT ON VIEW mine TO ana');
    expect(await failure(lake.sql('REFRESH work.total'))).toMatch(/ana, who has been dropped/);
    await lake.sql(
      'CREATE OR REPLACE MATERIALIZED VIEW work.total AS SELECT current_user AS me, sum(code::INT) AS n FROM mine',
    );
    expect(await values(lake, 'FROM work.total')).toEqual(['owner null']);
  });

  test("a user can refresh the owner's derived table, but learns nothing and cannot borrow its rights", async () => {
    const { lake, ana } = await team();
    const query = 'SELECT sum(code::INT) AS n FROM vault.people WHERE id % 2 = 1';
    await lake.sql(`CREATE MATERIALIZED VIEW work.total AS ${query}`);
    expect((await ana.sql('REFRESH work.total FULL')).rows).toMatchObject([{ mode: 'full' }]);
    expect(await failure(ana.sql(`CREATE OR REPLACE MATERIALIZED VIEW work.total AS ${query}`))).toMatch(
      /^table_not_found/,
    );
    await lake.sql("INSERT INTO vault.people VALUES (5, '', 'SECRET-7', '')");
    expect(await failure(ana.sql('REFRESH work.total'))).not.toMatch(HIDDEN);
    const expecting = "CREATE MATERIALIZED VIEW work.m (CONSTRAINT c EXPECT (is_member('hr'))) AS FROM mine";
    expect(await failure(ana.sql(expecting))).toMatch(/cannot use is_member/);
  });

  test('a test and a schedule fail once their creator is dropped', async () => {
    const { lake, ana } = await team();
    await lake.sql(
      'CREATE TABLE work.t (id INT); CREATE TEST theirs ON work.t AS SELECT ssn FROM vault.people',
    );
    await ana.sql(`CREATE TEST hers ON work.t AS SELECT code FROM mine WHERE id = 1;
      CREATE SCHEDULE copy EVERY '1 day' AS INSERT INTO work.t SELECT id FROM mine`);
    expect(await failure(ana.sql('CREATE OR REPLACE TEST theirs ON work.t AS SELECT 1'))).toMatch(
      /^access_denied/,
    );
    await lake.sql('RUN SCHEDULE copy');
    await lake.tests.settled();
    expect(await values(lake, 'FROM work.t ORDER BY id')).toEqual(['1', '3']);
    const shown = JSON.stringify(await ana.status.problems());
    expect(shown).toMatch(/hers found 1 failing row/);
    expect(shown).not.toMatch(HIDDEN);
    await lake.sql('DROP USER ana');
    await lake.sql('RUN SCHEDULE copy').catch(() => undefined);
    await lake.tests.run();
    const status = JSON.stringify(await lake.status.problems());
    expect(status).toMatch(/The schedule copy runs with the rights of ana, who has been dropped/);
    expect(status).toMatch(/The test hers runs with the rights of ana, who has been dropped/);
    expect(await values(lake, 'SELECT count(*) FROM work.t')).toEqual(['2']);
  });
});
