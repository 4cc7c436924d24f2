import { tmpdir } from 'node:os';
import { expect, onTestFinished, test } from 'vitest';
import { DEFAULT_LIMITS } from '../../../lib/base/limits.ts';
import { systemRuntime } from '../../../lib/base/runtime.ts';
import { Engine } from '../../../lib/engine/engine.ts';
import { bindParameters } from '../../../lib/query/parse/parameters.ts';
import { textOf, tokenize } from '../../../lib/query/parse/tokens.ts';
import { parseStatement } from '../../../lib/sql/parse/statement.ts';
import { STATEMENTS } from '../../faults/generated.ts';
import { testLake } from '../../support/lake.ts';

async function tokensOf(...texts: string[]) {
  const engine = new Engine({
    runtime: systemRuntime,
    limits: DEFAULT_LIMITS,
    scratchFolder: tmpdir(),
    tablesFolder: undefined,
  });
  onTestFinished(() => engine.close());
  return engine.withSession(undefined, async (session) => {
    const all = [];
    for (const text of texts) all.push(await tokenize(session, text));
    return all;
  });
}

test('a statement is plain data, which JSON carries whole', async () => {
  const texts = STATEMENTS.map((words) => words.join(' ').replace(/ ;.*/, ''));
  for (const tokens of await tokensOf('CREATE RECIPIENT r', 'VACUUM t DRY RUN', ...texts)) {
    const { statement } = parseStatement(tokens);
    expect(JSON.parse(JSON.stringify(statement))).toEqual(statement);
  }
});

test('a statement that is parsed once can be bound to any values', async () => {
  const [tokens] = await tokensOf('INSERT INTO t SELECT ?, $2, ? + 1');
  const { statement } = parseStatement(tokens!);
  const queryWith = (values: unknown[]) => {
    const bound = bindParameters(statement, values);
    return bound.kind === 'insert' && textOf(bound.query);
  };
  expect([queryWith(["it's", 2]), queryWith([null, -1])]).toEqual([
    "SELECT 'it''s' , 2, 2 + 1",
    'SELECT NULL , (-1), (-1) + 1',
  ]);
});

test('a parameter can stand in a clause, a partition and a stored expression', async () => {
  const { lake, rows } = testLake();
  await lake.sql(
    `CREATE TABLE t (n INT CHECK (n < $most), p STRING) COMMENT $note TBLPROPERTIES ($note = $note);
    INSERT INTO t VALUES (1, '01'), (2, '1'); INSERT OVERWRITE t PARTITION (p = $one) VALUES (3);
    CREATE VIEW v AS FROM t WHERE n < $most`,
    { params: { most: 5, note: 'why?', one: 1 } },
  );
  expect(await rows('SELECT n FROM v ORDER BY n')).toEqual([{ n: 1 }, { n: 3 }]);
  expect(await rows('DESCRIBE DETAIL t')).toMatchObject([
    { description: 'why?', properties: { 'why?': 'why?', 'delta.constraints.n_check': 'n < 5' } },
  ]);
});

test('WITH TIME ZONE belongs to its type, and starts no query', async () => {
  const { lake, column } = testLake();
  await lake.sql(`CREATE TABLE t (t TIMESTAMP); INSERT INTO t VALUES ('2026-01-01'), ('2026-03-01');
    INSERT INTO t REPLACE WHERE t >= TIMESTAMP WITH TIME ZONE '2026-02-01 00:00Z' WITH w AS (SELECT '2026-04-01') FROM w`);
  for (const time of ["TIMESTAMP WITH TIME ZONE '2999-01-01'", "'2999-01-01'::TIMESTAMP WITH TIME ZONE"])
    expect(await column(`SELECT month(u.t) FROM t TIMESTAMP AS OF ${time} u ORDER BY 1`)).toEqual([1, 4]);
});

test('a materialized view reads a table named stream, and a string is not the clock', async () => {
  const { lake, rows } = testLake();
  await lake.sql(`CREATE TABLE stream AS SELECT 1 AS n;
    CREATE MATERIALIZED VIEW m AS SELECT s.n, 'now()' AS note FROM stream s`);
  expect(await rows('FROM m')).toEqual([{ n: 1, note: 'now()' }]);
  expect(await rows('REFRESH m')).toMatchObject([{ mode: 'none' }]);
});

test("a generated column may hold the string 'now()', and not the time", async () => {
  const { lake, column } = testLake();
  await lake.sql(
    "CREATE TABLE t (n INT, s STRING GENERATED ALWAYS AS ('now()')); INSERT INTO t (n) VALUES (1)",
  );
  expect(await column('SELECT s FROM t')).toEqual(['now()']);
  for (const clock of ['now()', 'current_date', 'current_timestamp'])
    await expect(
      lake.sql(`CREATE TABLE u (n INT, y INT GENERATED ALWAYS AS (year(${clock})))`),
    ).rejects.toThrow('the time of the write');
});

test('ADD and DROP may come again after a comma, and a column may be named like them', async () => {
  const { lake, types, rows } = testLake();
  await lake.sql('CREATE TABLE t (n INT)');
  expect(
    await rows(`ALTER TABLE t ADD COLUMN a INT, ADD COLUMN IF NOT EXISTS n DATE, ADD date DATE, add STRING,
      ADD CONSTRAINT c CHECK (n > 0), ADD COLUMNS (b INT, drop INT)`),
  ).toEqual([{ version: 1 }]);
  await lake.sql('ALTER TABLE t DROP COLUMN a, drop, DROP COLUMN IF EXISTS gone');
  expect(await types()).toEqual({ n: 'integer', date: 'date', add: 'string', b: 'integer' });
  await expect(lake.sql('ALTER TABLE t ADD COLUMN c INT, DROP COLUMN b')).rejects.toThrow(
    'a statement of its own',
  );
});

test('NULL names no table for a route, unless it is in quotes', async () => {
  const { lake, rows } = testLake();
  await expect(lake.sql("CREATE ROUTE 'a/*' TO NULL")).rejects.toThrow("Expected a table's name");
  await lake.sql('CREATE ROUTE \'b/*\' TO "null"');
  expect(await rows('SHOW ROUTES')).toMatchObject([{ pattern: 'b/*' }]);
});
