import { expect, test } from 'vitest';
import { testLake } from '../../support/lake.ts';

/** Each has a ‸ before the token that its error must point at. */
const FAULTY = [
  'INSERT INTO p SELECT a,‸, FROM p',
  "INSERT INTO p VALUES ('é€😀',‸, 2)",
  'INSERT INTO p PARTITION (a = 1 ‸+) SELECT 1',
  'INSERT INTO p REPLACE WHERE a ‸> SELECT 1',
  'INSERT INTO p REPLACE WHERE a > 1 (SELECT 1,‸, 2)',
  'SELECT a FROM p VERSION AS OF 0 WHERE a ‸a',
  'SELECT a FROM p VERSION AS OF abs(1,‸, 2)',
  "SELECT a FROM table_changes('p', 1 ‸+)",
  'DESCRIBE SELECT a,‸, FROM p',
  'DELETE FROM p WHERE a = 1‸, a = 2',
  'WITH w AS (SELECT 1,‸, 2) DELETE FROM p',
  'UPDATE p SET a = 1 ‸* WHERE true',
  'UPDATE p SET a ‸1',
  'MERGE INTO p USING (SELECT 1,‸, 2) AS s ON true WHEN MATCHED THEN DELETE',
  'MERGE INTO p USING p AS s ON p.a <=> s.a WHEN MATCHED AND 1 ‸2 THEN DELETE',
  'MERGE INTO p USING p AS s ON true WHEN NOT MATCHED THEN INSERT VALUES (s.a ‸b)',
  'CREATE TABLE q AS SELECT a,‸, FROM p',
  'CREATE TABLE q (a ‸INTT)',
  'CREATE TABLE q (a INT CHECK (a >‸))',
  'CREATE TABLE q (a INT DEFAULT 1 ‸+)',
  'CREATE TABLE q CLONE p VERSION AS OF 1 ‸+',
  'CREATE VIEW v AS SELECT a,‸, FROM p',
  'CREATE MATERIALIZED VIEW m AS SELECT a,‸, FROM p',
  'CREATE STREAMING TABLE s (CONSTRAINT c EXPECT (a ‸>)) AS FROM STREAM(p)',
  'CREATE STREAMING TABLE s AS SELECT a FROM STREAM p WHERE a ‸a',
  'CREATE STREAMING TABLE s AS CHANGES FROM (SELECT a,‸, FROM STREAM(p)) KEYS (a) SEQUENCE BY a',
  'CREATE STREAMING TABLE s AS CHANGES FROM STREAM(p) KEYS (a) SEQUENCE BY a APPLY AS DELETE WHEN a ‸=',
  'ALTER TABLE p ADD CHECK (a a‸)',
  'ALTER TABLE p ALTER COLUMN a TYPE BIGINT USING a ‸*',
  'ALTER TABLE p CREATE TAG x AS OF TIMESTAMP now() ‸-',
  'RESTORE p TO VERSION AS OF 1 ‸1',
  'OPTIMIZE p WHERE a ‸=',
  'PURGE FROM p WHERE a ‸= CASCADE',
  "INSERT INTO p ‸SELECT * FROM read_csv('p.csv')",
  'DELETE FROM p WHERE a = ‸$missing',
  'DELETE FROM p ‸/* WHERE a = 1',
  'DROP TABLE ‸"pq',
  "SELECT ‸'open",
  '‸DELET FROM p',
];

test('a script with a fault in any query or expression runs nothing, and the error gives its place', async () => {
  const t = testLake();
  await t.lake.sql('CREATE TABLE p AS SELECT 1 AS a');
  for (const marked of FAULTY) {
    const column = Array.from(marked).indexOf('‸') + 3;
    const script = `DELETE FROM p; -- größer\r\n/* two\nlines */\n  ${marked.replace('‸', '')}`;
    await expect.soft(t.lake.sql(script), marked).rejects.toThrow(`At line 4, column ${column}: `);
  }
  expect(await t.column('FROM p')).toEqual([1]);
});

test('a place counts the script as written, whatever its parameters hold', async () => {
  const { lake } = testLake();
  await expect(lake.sql('SELECT ?, ?,, 1', { params: ['two\nlines', new Date(0)] })).rejects.toMatchObject({
    code: 'invalid_sql',
    message: 'At line 1, column 13: The SQL cannot be parsed: syntax error at or near ","',
  });
});

test('a statement that fails as it runs is named by its place', async () => {
  await expect(testLake().lake.sql('SELECT 1;\n SELECT * FROM absent')).rejects.toThrow(
    /^Statement 2 failed, after those before it ran: .* starts at line 2, column 2\./,
  );
});
