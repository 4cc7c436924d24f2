import { expect, test } from 'vitest';
import { FILES, largeTable } from '../support/large-table.ts';

const SPLIT = [
  'SELECT shop, count(*), sum(price), avg(price), avg(qty), avg(id), min(note), bool_or(qty > 9) FROM sales GROUP BY 1 ORDER BY 1',
  'SELECT id % 50 AS k, avg(price) FROM sales GROUP BY 1 HAVING k > 3 AND max(qty) > 0 ORDER BY -k',
  'SELECT shop, min(note) FROM sales GROUP BY ALL HAVING max(qty) > 2 ORDER BY shop DESC',
  'SELECT count(*), avg(price), sum(qty) FILTER (qty > 3), count_if(qty = 1) FROM sales WHERE note = shop::VARCHAR',
  `SELECT city, sum(price) AS price, count(*) AS n, n * 2, {'city': city, 'n': count(*)} FROM sales LEFT JOIN shops USING (shop)
    GROUP BY city HAVING n > 600 OR city IS NULL ORDER BY price DESC LIMIT 2 OFFSET 1`,
  'SELECT s.shop, s.shop + max(qty) FROM sales AS s GROUP BY s.shop, qty % 2 HAVING shop > 1 ORDER BY min(id) DESC, s.shop',
  "SELECT left(note, 1) AS note, count(*) FROM sales GROUP BY 1 HAVING note < '5' ORDER BY ALL",
  'SELECT shop, sum(qty) / sum(sum(qty)) OVER (), rank() OVER (ORDER BY sum(price)) AS place FROM sales GROUP BY 1 QUALIFY place < 4 ORDER BY place',
  "SELECT k::INT AS k, k::INT + count(*) FROM (SELECT left(note, 1) AS k FROM sales) GROUP BY k HAVING k < 'a' ORDER BY 1",
  "SELECT left(note, 1)::INT AS n, n + 1, qty % 2 AS odd, odd + n FROM sales GROUP BY left(note, 1), odd HAVING max(note) < 'a' ORDER BY ALL",
  'SELECT DISTINCT count(*) FROM sales GROUP BY shop ORDER BY 1',
  'SELECT DISTINCT shop, qty FROM sales ORDER BY shop DESC NULLS FIRST, qty LIMIT 15',
  'SELECT DISTINCT ON (shop) shop, note FROM sales ORDER BY shop, price DESC, id',
  'SELECT * FROM sales ORDER BY price * qty DESC, id LIMIT 5 OFFSET 3',
  "SELECT id, note FROM sales WHERE note LIKE 'a1%' AND shop IN (SELECT shop FROM shops) ORDER BY id",
  'SELECT count(*), max(n) FROM (SELECT left(note, 2), count(*) AS n FROM sales GROUP BY 1)',
  'WITH cheap AS (FROM sales WHERE price < 10), totals AS (SELECT shop, sum(qty) FROM cheap GROUP BY shop) FROM totals JOIN shops USING (shop) ORDER BY shop',
  'SELECT city, sum(doubled(qty)) FROM named GROUP BY city ORDER BY city',
  'WITH a AS (SELECT id, qty FROM sales), b AS (FROM a WHERE qty = 1 ORDER BY id DESC) FROM b LIMIT 3',
  'SELECT qty FROM sales GROUP BY ALL ORDER BY qty',
  'SELECT * FROM per_shop WHERE shop > 2 ORDER BY total',
  'SELECT count(*), sum(qty), count(note) FROM sales VERSION AS OF 0',
  'SELECT p, count(*) FROM sales GROUP BY p ORDER BY p',
  "SELECT count(*) FROM sales WHERE note LIKE '%zz' GROUP BY 'a'",
  "SELECT max(('12:00:0' || qty % 10 || '+03')::TIMETZ)::VARCHAR FROM sales",
  'SELECT id, (SELECT count(*) FROM shops WHERE shop < s.shop) FROM sales AS s ORDER BY id LIMIT 3',
];

const REFUSED = {
  'SELECT median(price) FROM sales': 'the aggregate median',
  'SELECT count(DISTINCT note) FROM sales': 'the aggregate count(DISTINCT …)',
  'SELECT id, row_number() OVER (ORDER BY id) FROM sales': 'a window',
  'SELECT count(*) FROM sales AS a JOIN sales AS b USING (id)': 'a join of two large tables',
  'SELECT count(id) FROM sales RIGHT JOIN shops USING (shop)':
    'a join whose rows depend on all of the large table',
  'SELECT id FROM sales WHERE price > (SELECT avg(price) FROM sales)': 'a large table in a subquery',
  'SELECT id FROM sales JOIN per_shop USING (shop)': 'an aggregate',
  'SELECT sum(qty) FROM sales JOIN (FROM shops WHERE random() < 0.5) USING (shop)':
    'a subquery or view that may give other rows each time',
  'SELECT shop, sum(qty) FROM sales GROUP BY ROLLUP (shop)': 'GROUPING SETS, ROLLUP or CUBE',
  'SELECT min(note COLLATE nocase) FROM sales': 'a collation',
  'SELECT (SELECT sum(qty)) FROM sales': 'an aggregate of its own rows inside a subquery',
  'SELECT max(n) FROM (SELECT (SELECT max(s.qty) FROM shops WHERE shop = 1) AS n FROM sales AS s)':
    'an aggregate of its own rows inside a subquery',
  'SELECT r, max(note) FROM sales, unnest([random()]) AS t(r) GROUP BY r':
    'a subquery or view that may give other rows each time',
  'SELECT max(note) FROM sales, shops TABLESAMPLE 50%': 'a sample',
  'SELECT DISTINCT txid_current(), qty FROM sales': 'txid_current',
  'SELECT DISTINCT system.main.now(), qty FROM sales': 'system.main.now',
};

test('a query of a table that does not fit the disk gives the one-process answer, or says why it cannot', async () => {
  const { whole, small } = await largeTable();
  await whole.lake.sql(`
    CREATE VIEW named AS FROM sales JOIN shops USING (shop);
    CREATE VIEW per_shop AS SELECT shop, sum(price) AS total FROM sales GROUP BY shop;
    CREATE MACRO doubled(x) AS x * 2;
    ALTER TABLE sales SET TBLPROPERTIES ('delta.enableDeletionVectors' = 'true');
    DELETE FROM sales WHERE id % 500 = 1`);
  for (const sql of SPLIT)
    expect
      .soft(await small.text(sql, 'json').catch(String), sql)
      .toBe(await whole.text(sql, 'json').catch(() => 'invalid'));
  for (const [sql, why] of Object.entries(REFUSED)) {
    const message = await small.rows(sql).catch(String);
    expect.soft(message, sql).toContain(`It cannot be split into tasks, because of ${why}.`);
    expect.soft(message, sql).toContain('--engine athena');
  }
});

test('a LIMIT with no order stops fetching early', async () => {
  const { small } = await largeTable();
  const filesFor = async (sql: string, rows: number) => {
    const result = await small.lake.sql(sql);
    expect(result.rows).toHaveLength(rows);
    return result.stats.filesRead;
  };
  expect(await filesFor('FROM sales LIMIT 10', 10)).toBe(1);
  expect(await filesFor("FROM sales WHERE note LIKE '%a' LIMIT 10", 10)).toBe(1);
  expect(await filesFor('FROM sales LIMIT 10 OFFSET 2995', 10)).toBe(FILES);
  expect(await filesFor('FROM sales WHERE id % 1000 = 0 LIMIT 2', 2)).toBe(2);
  expect(await filesFor('FROM sales WHERE id % 1000 = 0 LIMIT 9', FILES)).toBe(FILES);
});
