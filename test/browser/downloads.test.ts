import { strFromU8, unzipSync } from 'fflate';
import { parquetReadObjects } from 'hyparquet';
import type { Browser } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { download, expectCells, launchBrowser, run, serveLake, watchedPage } from './browser.ts';

let browser: Browser;
let lake: Awaited<ReturnType<typeof serveLake>>;

beforeAll(async () => {
  browser = await launchBrowser();
  lake = await serveLake('start');
});
afterAll(() => Promise.all([browser?.close(), lake?.stop()]));

async function show(sql: string) {
  const page = await watchedPage(browser, lake.url);
  await page.goto('/sql');
  await run(page, sql);
  await page.getByRole('group', { name: 'Download' }).waitFor();
  return page;
}

test.each([0, 3, 100_500])(
  'each download has all %i rows that were there when the result was shown',
  async (count) => {
    await lake.sql(`CREATE TABLE t${count} AS SELECT range::INT AS n FROM range(${count});
    CREATE VIEW v${count} AS FROM t${count}`);
    const page = await show(`FROM v${count} ORDER BY n`);
    await lake.sql(`DELETE FROM t${count} WHERE n = 1; INSERT INTO t${count} VALUES (-1), (-2)`);
    const expected = Array.from({ length: count }, (_, n) => n);

    expect((await download(page, 'CSV')).toString()).toBe(`${['n', ...expected].join('\n')}\n`);
    const file = new Uint8Array(await download(page, 'Parquet')).buffer;
    expect((await parquetReadObjects({ file })).map(({ n }) => n)).toEqual(expected);
    const sheet = strFromU8(unzipSync(await download(page, 'Excel'))['xl/worksheets/sheet1.xml']!);
    expect(Array.from(sheet.matchAll(/<v>(.*?)<\/v>/g), ([, n]) => Number(n)).slice(1)).toEqual(expected);
  },
);

test('a download whose rows cannot be had again fails, and never gives others', async () => {
  await lake.sql('CREATE VIEW latest AS SELECT 1 AS n');
  const page = await show('FROM latest');
  await lake.sql('CREATE OR REPLACE VIEW latest AS SELECT 2 AS n');
  await page.getByRole('button', { name: 'Parquet' }).click();
  await page.getByRole('alert').getByText('main.latest has been replaced').waitFor();
  expect((await download(page, 'CSV')).toString()).toBe('n\n1\n');

  await run(page, 'SHOW TABLES');
  await page.getByRole('gridcell', { name: 'latest' }).waitFor();
  await lake.sql('CREATE TABLE later (n INT)');
  expect(await page.getByRole('group', { name: 'Download' }).getByRole('button').allTextContents()).toEqual([
    'Excel',
    'CSV',
  ]);
  expect((await download(page, 'CSV')).toString()).not.toContain('later');
});

test("text stays text in the console's CSV, and exact in the API's and the command's", async () => {
  const sql = `SELECT '=1+1' AS "=a", '+1' AS b, '-1' AS c, '@x' AS d, ' =1,"2"' AS e, -1.50 AS f, '' AS g, NULL AS h, 9007199254740993 AS i`;
  const page = await show(sql);
  expect((await download(page, 'CSV')).toString()).toBe(
    `'=a,b,c,d,e,f,g,h,i\n'=1+1,'+1,'-1,'@x,"' =1,""2""",-1.50,"",,9007199254740993\n`,
  );
  const exact = `=a,b,c,d,e,f,g,h,i\n=1+1,+1,-1,@x," =1,""2""",-1.50,"",,9007199254740993\n`;
  const request = { method: 'POST', headers: { accept: 'text/csv' }, body: JSON.stringify({ sql }) };
  expect(await (await fetch(`${lake.url}/v1/query`, request)).text()).toBe(exact);
  expect((await lake.silt('sql', '--format', 'csv', sql)).stdout).toBe(exact);

  await run(page, "SELECT 'Zoë' AS name");
  await expectCells(page, ['Zoë']);
  expect((await download(page, 'CSV')).toString()).toBe('\uFEFFname\nZoë\n');
});
