import { join } from 'node:path';
import { expect, test } from 'vitest';
import { systemRuntime } from '../../lib/base/runtime.ts';
import type { PlanResult } from '../../lib/lake/index.ts';
import { FolderStore } from '../../lib/storage/folder/folder-store.ts';
import { temporaryFolder, testLake, writeFiles } from '../support/lake.ts';

const brief = ({ changes }: PlanResult) => changes.map(({ action, name }) => `${action} ${name}`);

function definedLake(setup?: Parameters<typeof testLake>[0]) {
  const made = testLake(setup);
  const { definitions } = made.lake;
  return {
    ...made,
    plan: (sql: string, options = {}) => definitions.plan({ 'a.sql': sql }, options),
    apply: (sql: string, options = {}) => definitions.apply({ 'a.sql': sql }, options),
    names: async () => (await made.lake.tables()).rows.map(({ schema, name }) => `${schema}.${name}`),
    version: async (table: string) => (await made.rows(`DESCRIBE DETAIL ${table}`))[0].version,
  };
}

const PIPELINE = `
  CREATE MATERIALIZED VIEW gold AS SELECT tag, sum(n) AS total FROM silver GROUP BY tag;
  CREATE STREAMING TABLE silver AS SELECT n, 'Tag' AS tag FROM STREAM(bronze) WHERE n > 0;
  CREATE TABLE bronze (n INT);`;

test('case, spacing and comments are no difference, but a string and an output name are', async () => {
  const { lake, plan, apply, rows, version } = definedLake();
  expect(brief(await apply(PIPELINE))).toEqual([
    'create main.bronze',
    'create main.silver',
    'create main.gold',
  ]);
  await lake.sql('INSERT INTO bronze VALUES (1), (2), (-1)');
  await lake.pipelines.settled();
  const silver = `streaming table SILVER as /* why */ select N,'Tag' as tag\nfrom stream( Bronze ) where "n">0`;
  const gold = 'materialized view Gold as select TAG, SUM(N) as total from SILVER group by TAG';
  expect(brief(await plan(`create table BRONZE (N integer); create ${silver}; create ${gold}`))).toEqual([]);

  const before = [await version('silver'), await version('gold')];
  await lake.sql(`CREATE OR REFRESH ${silver}; CREATE OR REPLACE ${silver}; CREATE OR REPLACE ${gold}`);
  expect([await version('silver'), await version('gold')]).toEqual(before);

  expect(brief(await plan(PIPELINE.replace('AS total', 'AS Total')))).toEqual(['rebuild main.gold']);
  const { changes } = await apply(PIPELINE.replace("'Tag'", "'tag'"));
  expect(changes).toMatchObject([
    { action: 'rebuild', name: 'main.silver', rows: 2, bytes: expect.any(Number), loss: null },
    { action: 'rebuild', name: 'main.gold', rows: 1, detail: 'it follows the streaming table main.silver' },
  ]);
  expect(changes[0]!.sourceBytes).toBe((await rows('DESCRIBE DETAIL bronze'))[0].sizeInBytes);
  expect(await rows('FROM gold')).toEqual([{ tag: 'tag', total: 3 }]);
});

test('a derived table takes new settings and counting expectations without a rebuild', async () => {
  const { lake, plan, apply, rows } = definedLake();
  const sql = (clauses: string) =>
    `CREATE TABLE t (n INT); CREATE STREAMING TABLE s ${clauses} AS SELECT n, uuid()::VARCHAR AS mark FROM STREAM(t)`;
  await apply(sql("TBLPROPERTIES ('old' = '1')"));
  await lake.sql('INSERT INTO t VALUES (1)');
  await lake.pipelines.settled();
  const before = await rows('FROM s');
  const next = sql("(CONSTRAINT small EXPECT (n < 5)) CLUSTER BY (n) COMMENT 'new'");
  expect(brief(await apply(next))).toEqual(['alter main.s', 'alter main.s']);
  expect(brief(await plan(next))).toEqual([]);
  expect(await rows('FROM s')).toEqual(before);
  const [detail] = await rows('DESCRIBE DETAIL s');
  expect(detail).toMatchObject({ description: 'new', clusteringColumns: ['n'] });
  expect(detail.properties.old).toBeUndefined();
});

test('a table is altered in place, and keeps its rows and all that the files never named', async () => {
  const { lake, plan, apply, rows, load, data } = definedLake();
  await apply(`CREATE TABLE t (a INT CHECK (a > 0), b STRING COMMENT 'x', gone INT, s STRUCT<p INT, q INT>,
    _source_file STRING, _ingested_at TIMESTAMP) TBLPROPERTIES ('silt.ingest.newColumns' = 'add', 'old' = '1')`);
  const file = '{"a": 1, "b": "x", "gone": 2, "s": {"p": 3, "q": 4}, "fed": 5}\n';
  await load('t/1.jsonl', file);
  await lake.sql("ALTER TABLE t ADD COLUMN manual INT; ALTER TABLE t SET TBLPROPERTIES ('mine' = '1')");
  const next = `CREATE TABLE t (b STRING NOT NULL, a BIGINT CHECK (a < 9), c STRING DEFAULT 'c', s STRUCT<p BIGINT, r DATE>)
    PARTITIONED BY (b) TBLPROPERTIES ('silt.ingest.newColumns' = 'add')`;
  await expect(apply(next)).rejects.toMatchObject({
    code: 'would_lose_data',
    message: expect.stringMatching(/column gone.*column s\.q/),
  });
  expect(await data()).toEqual([{ a: 1, b: 'x', gone: 2, s: { p: 3, q: 4 }, fed: 5, manual: null }]);

  await apply(next, { allowLoss: true });
  expect(brief(await plan(next))).toEqual([]);
  await load('t/2.jsonl', '{"a": -1, "b": "y"}\n');
  expect((await lake.files.ingest('t', writeFiles(temporaryFolder(), { '1.jsonl': file })))[0]!.status).toBe(
    'duplicate',
  );
  expect(await data('t ORDER BY b')).toEqual([
    { b: 'x', a: 1, c: null, s: { p: 3, r: null }, fed: 5, manual: null },
    { b: 'y', a: -1, c: 'c', s: null, fed: null, manual: null },
  ]);
  const [{ properties, partitionColumns }] = await rows('DESCRIBE DETAIL t');
  expect([properties.mine, properties.old, partitionColumns]).toEqual(['1', undefined, ['b']]);
  await expect(lake.sql("INSERT INTO t (a, b) VALUES (9, 'z')")).rejects.toThrow('a < 9');
});

test('a fault anywhere is found before anything is changed, and named by its file and line', async () => {
  const { lake, apply, names, version } = definedLake();
  const table = 'CREATE TABLE t (n STRING, m INT);';
  await apply(`${table} CREATE VIEW v AS SELECT m FROM t`);
  await lake.sql("INSERT INTO t VALUES ('x', NULL)");
  const faults: [string, RegExp][] = [
    [
      `${table}\nCREATE VIEW a AS FROM b;\nCREATE VIEW b AS FROM a`,
      /circle: main.a \(a.sql, line 3\) needs main.b \(a.sql, line 4\)/,
    ],
    [`${table}\nCREATE VIEW T AS SELECT 1`, /a.sql, line 3: .* defined twice, here and in a.sql, line 2/],
    [`${table}\nINSERT INTO t VALUES (1, 2)`, /a.sql: At line 3.*INSERT INTO t is not a definition/],
    [`${table}\nCREATE VIEW w AS SELECT nope FROM first`, /a.sql, line 3: The view main.w: .*nope/],
    [
      `${table}\nCREATE STREAMING TABLE s AS SELECT count(*) AS n FROM STREAM(t)`,
      /line 3.*a piece at a time/,
    ],
    [`${table}\nCREATE SCHEDULE s EVERY '1 hour' AS SELEC 1`, /line 3.*SELEC/],
    [`${table}\nGRANT SELECT ON SHARE s TO RECIPIENT r`, /line 3.*no share s/],
    ['CREATE TABLE t (n STRING); CREATE VIEW v AS SELECT m FROM t', /The view main.v: .*"m"/],
    ['CREATE VIEW v AS SELECT m FROM t', /needs the table main.t, which has been taken out/],
    ['CREATE TABLE t (n INT, m INT)', /line 2: .*"x"/],
    ['CREATE TABLE t (n STRING, m INT NOT NULL)', /line 2: .*null/i],
    ["CREATE TABLE t (n STRING CHECK (n <> 'x'), m INT)", /line 2: .*n <> 'x'/],
    ['CREATE TABLE t (n STRING, m INT, k INT NOT NULL)', /line 2: .*null/i],
  ];
  for (const [sql, message] of faults)
    await expect(apply(`CREATE TABLE first (a INT);\n${sql}`, { allowLoss: true })).rejects.toThrow(message);
  expect([await names(), await version('t')]).toEqual([['main.t', 'main.v'], 1]);
});

test('each folder removes only what it alone has named, wherever it is checked out', async () => {
  const { lake, names } = definedLake();
  const root = temporaryFolder();
  const apply = (folder: string, sql: string, allowLoss = true) => {
    writeFiles(join(root, folder), { 'deep/a.sql': sql });
    return lake.definitions.apply(join(root, folder), { allowLoss });
  };
  const view = (name: string) => `CREATE VIEW ${name} AS SELECT 1 AS n;`;
  await lake.sql(view('manual'));
  await apply('one/sql', ['a', 'b', 'c', 'both'].map(view).join(''));
  await apply('two/sql', view('x') + view('both'));
  const moved = await apply('elsewhere/sql', view('a') + view('b'), false);
  expect([brief(moved), moved.notes]).toEqual([
    ['drop main.c'],
    [expect.stringContaining('main.both stays')],
  ]);
  await expect(apply('two/sql', '-- nothing', false)).rejects.toMatchObject({ code: 'would_lose_data' });
  await expect(lake.definitions.apply(join(root, 'typo'), { allowLoss: true })).rejects.toThrow('no folder');
  await expect(lake.definitions.apply(temporaryFolder(), { allowLoss: true })).rejects.toThrow(
    'no .sql file',
  );

  // Someone else's table has taken the name of one that the files made.
  await apply('three', 'CREATE TABLE t (n INT); CREATE TABLE u (n INT)');
  await lake.sql('DROP TABLE t; CREATE TABLE t (other INT)');
  expect(brief(await apply('three', '-- nothing'))).toEqual(['drop main.u']);
  expect(await names()).toEqual(['main.a', 'main.b', 'main.both', 'main.manual', 'main.t', 'main.x']);
});

test('a variable is one name, number or text, and tells dev from prod in one lake', async () => {
  const { apply, rows, names } = definedLake();
  const sql =
    "CREATE VIEW ${env}_gold.v AS SELECT $text AS a, '<${text}>' AS b, ${n} + 1 AS c, '$${n}' AS d -- ${no}";
  const text = "'); DROP TABLE t; -- $& ${n}";
  await apply(sql, { variables: { env: 'dev', text, n: '2' } });
  await apply(sql, { variables: { env: 'prod', text: '', n: '2' } });
  expect(await names()).toEqual(['dev_gold.v', 'prod_gold.v']);
  expect(await rows('FROM dev_gold.v')).toEqual([{ a: text, b: `<${text}>`, c: 3, d: '${n}' }]);
  await expect(apply(sql, { variables: { env: 'dev', n: '2' } })).rejects.toThrow(
    /a.sql: At line 1.*variable text needs a value/,
  );
  await expect(apply(sql, { variables: { env: 'dev', text, n: '1 FROM secrets' } })).rejects.toThrow(
    'letters, digits',
  );
});

test('a rebuild that would lose the rows that a streaming table has kept needs leave', async () => {
  const { lake, apply, column } = definedLake();
  const sql = (value: string) => `CREATE TABLE t (n INT); CREATE STREAMING TABLE s
    TBLPROPERTIES ('silt.stream.keepDeletedRows' = 'true') AS SELECT ${value} AS n FROM STREAM(t)`;
  await apply(sql('n'));
  await lake.sql('INSERT INTO t VALUES (1), (2); REFRESH s; DELETE FROM t WHERE n = 1; REFRESH s');
  await expect(apply(sql('-n'))).rejects.toMatchObject({ code: 'would_lose_data' });
  expect(await column('FROM s ORDER BY n')).toEqual([1, 2]);
  await apply(sql('-n'), { allowLoss: true });
  expect(await column('FROM s')).toEqual([-2]);
});

test('what the files stop naming is removed, and access ends before any is given', async () => {
  const { apply, plan, rows } = definedLake();
  const kept = 'CREATE TABLE t (n INT); CREATE SHARE s; CREATE RECIPIENT r;';
  await apply(`${kept} GRANT SELECT ON SHARE s TO RECIPIENT r; CREATE ROUTE 'x/*' TO t; CREATE SCHEMA e;
    CREATE MACRO m(a) AS a; CREATE TEST none ON t AS FROM t; CREATE SCHEDULE j EVERY '1 day' AS SELECT 1`);
  const next = `${kept} ALTER SHARE s ADD TABLE t`;
  expect(brief(await apply(next))).toEqual([
    'drop j',
    'drop s to r',
    'drop none on main.t',
    'create main.t in s',
    'drop x/*',
    'drop main.m',
    'drop e',
  ]);
  expect(brief(await plan(next))).toEqual([]);
  for (const what of ['GRANTS', 'ROUTES', 'MACROS', 'TESTS', 'SCHEDULES'])
    expect(await rows(`SHOW ${what}`)).toEqual([]);
});

test('a table is renamed by ALTER TABLE and then in the files, and neither half alone loses or hides it', async () => {
  const { lake, apply, column } = definedLake();
  const sql = (name: string) =>
    `CREATE TABLE ${name} (n INT); CREATE STREAMING TABLE s AS FROM STREAM(${name})`;
  await apply(sql('t'));
  await lake.sql('INSERT INTO t VALUES (1)');
  await expect(apply(sql('u'))).rejects.toThrow(/main.t would lose all its rows.*RENAME/);
  await lake.sql('ALTER TABLE t RENAME TO u');
  await expect(apply(sql('t'), { allowLoss: true })).rejects.toThrow('has been renamed to main.u');
  expect(brief(await apply(sql('u'), { allowLoss: true }))).toEqual([]);
  expect(await column('FROM u')).toEqual([1]);
  expect(brief(await lake.definitions.plan((await lake.definitions.dump()).files))).toEqual([]);
});

test('a registered table, a past version and a change of kind are defined like any other', async () => {
  const other = definedLake();
  await other.lake.sql('CREATE TABLE far AS SELECT 7 AS n');
  const { lake, plan, apply, column } = definedLake();
  await lake.sql('CREATE TABLE t (n INT); INSERT INTO t VALUES (1); INSERT INTO t VALUES (2)');
  const variables = { far: join(other.folder, 'tables/main/far/') };
  const sql = (kind: string) => `CREATE TABLE far LOCATION $far;
    CREATE ${kind} near AS FROM far; CREATE VIEW past AS FROM t VERSION AS OF 1; CREATE VIEW both_ AS FROM near UNION FROM past`;
  await apply(sql('VIEW'), { variables });
  expect(brief(await apply(sql('MATERIALIZED VIEW'), { variables }))).toEqual([
    'drop main.near',
    'create main.near',
  ]);
  expect(brief(await plan(sql('MATERIALIZED VIEW'), { variables }))).toEqual([]);
  expect(await column('FROM both_ ORDER BY n')).toEqual([1, 7]);
  await expect(apply(sql('VIEW'), { variables })).rejects.toMatchObject({ code: 'would_lose_data' });
});

test('an apply that dies at any write is finished by the next', async () => {
  const before =
    'CREATE TABLE t (n INT, old INT); CREATE VIEW v AS SELECT 1 AS n; CREATE VIEW x AS SELECT 2 AS n';
  const after = `CREATE TABLE t (n INT, note STRING DEFAULT 'a' CHECK (n > 0));
    CREATE TABLE x (n INT); CREATE SHARE s; ALTER SHARE s ADD TABLE x`;
  const folder = temporaryFolder();
  const healthy = definedLake({ folder });
  await healthy.apply(before);
  await healthy.lake.sql('INSERT INTO t VALUES (1, 2)');
  // Each run gets one write further than the one before it, which always has the record to write first.
  let deaths = 0;
  for (let isDone = false; !isDone; deaths++) {
    let writesLeft = 2;
    const store = new Proxy(new FolderStore(folder, systemRuntime), {
      get(target: any, name: string) {
        if (typeof target[name] !== 'function') return target[name];
        return (...args: any[]) => {
          const counts =
            /^(create|swap|put|delete)/.test(name) &&
            !/_silt\/(creating|lease)/.test(JSON.stringify(args[0]));
          if (counts && writesLeft-- <= 0) throw new Error('killed');
          return target[name](...args);
        };
      },
    });
    isDone = await definedLake({ folder, store })
      .apply(after, { allowLoss: true })
      .then(
        () => true,
        (error) => (expect(String(error.cause ?? error)).toContain('killed'), false),
      );
    expect(deaths).toBeLessThan(20);
  }
  expect(deaths).toBeGreaterThan(7);
  expect(brief(await healthy.plan(after))).toEqual([]);
  expect(await healthy.names()).toEqual(['main.t', 'main.x']);
  expect(await healthy.rows('FROM t')).toEqual([{ n: 1, note: null }]);
});
