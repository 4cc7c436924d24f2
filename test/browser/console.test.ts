import { basename } from 'node:path';
import { strFromU8, unzipSync } from 'fflate';
import type { Browser } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import {
  download,
  drag,
  expectCells,
  launchBrowser,
  retype,
  run,
  serveLake,
  watchedPage,
} from './browser.ts';

let browser: Browser;
let lake: Awaited<ReturnType<typeof serveLake>>;

beforeAll(async () => {
  browser = await launchBrowser();
  lake = await serveLake('start');
});
afterAll(() => Promise.all([browser?.close(), lake?.stop()]));

async function open(path: string) {
  const page = await watchedPage(browser, lake.url);
  await page.goto(path);
  return page;
}

const sqlLink = (q: string) => `/sql#${new URLSearchParams({ q }).toString()}`;

test('a dropped file gets its receipt, is found by a column, and goes in once', async () => {
  const page = await open('/');
  const drop = async () => {
    await drag(page, 'Drinks 2026-12-01.csv', 'id,flavour\n1,tea\n2,cocoa\n');
    expect(await page.getByLabel('Table for Drinks').inputValue()).toBe('main.drinks');
    await page.keyboard.press('Enter');
  };
  await drop();
  await page.getByText('2 rows in version 0 of main.drinks').waitFor();
  await drop();
  await page.getByText('These bytes were already loaded').waitFor();
  expect(await lake.sql('SELECT count(*) AS n FROM drinks')).toEqual([{ n: 2 }]);

  await page.keyboard.press('/');
  await retype(page.getByRole('searchbox'), 'flav');
  await page
    .getByRole('heading', { name: 'Catalog' })
    .locator('..')
    .getByText('1 table', { exact: true })
    .waitFor();
  await page.getByRole('main').getByRole('link', { name: 'main.drinks' }).click();
  await retype(page.getByLabel('Filter'), 'id = 2');
  await page.keyboard.press('Enter');
  await expectCells(page, ['2', 'cocoa', 'drinks/Drinks 2026-12-01.csv', expect.stringMatching(/Z$/)]);
});

test('a rejected file shows its reason, and loads on a retry once the remedy has run', async () => {
  const page = await open('/files');
  await drag(page, 'visits.csv', 'id,day\n1,03/04/2026\n');
  await page.getByRole('button', { name: 'Load', exact: true }).click();
  const upload = page.getByRole('region', { name: 'Your uploads' });
  await upload.getByText('03/04/2026').waitFor();
  await upload.getByRole('button', { name: 'Retry', exact: true }).click();
  await upload.getByText('It was rejected again').waitFor();
  await upload.getByRole('link', { name: /dateFormat' = 'DMY'/ }).click();
  await page.getByText('This statement has not been run').waitFor();
  await page.getByRole('button', { name: 'Run' }).click();
  await page.getByText('Done', { exact: true }).waitFor();
  await page.getByRole('link', { name: 'Activity' }).click();
  await page.getByRole('button', { name: 'Retry', exact: true }).click();
  await page.getByText('No rejected files').waitFor();
  expect(await lake.sql('SELECT day FROM visits')).toEqual([{ day: '2026-04-03' }]);
});

test('a version shows its rows and what it changed, and is restored only once that is confirmed', async () => {
  await lake.sql(`CREATE TABLE stock AS FROM (VALUES ('cocoa', 5), ('tea', 7)) AS t(item, units);
    UPDATE stock SET units = 0 WHERE item = 'tea'`);
  const page = await open('/tables/main.stock/history');
  await expectCells(page, ['removed', 'tea', '7', 'added', 'tea', '0']);
  await page.getByRole('button', { name: 'Version 1' }).press('ArrowDown');
  await page.getByRole('button', { name: 'Rows' }).click();
  await page.reload();
  await expectCells(page, ['cocoa', '5', 'tea', '7']);

  const total = async () => (await lake.sql('SELECT sum(units) AS n FROM stock'))[0].n;
  await page.getByRole('button', { name: 'Restore…' }).click();
  // The keyboard must not land on the button that restores.
  await page.keyboard.press('Enter');
  await page.getByRole('dialog').waitFor({ state: 'detached' });
  expect(await total()).toBe(5);
  await page.getByRole('button', { name: 'Restore…' }).click();
  await page.getByRole('dialog').getByRole('button', { name: 'Restore' }).click();
  await page.getByRole('region', { name: 'Version 2' }).waitFor();
  await expectCells(page, ['removed', 'tea', '0', 'added', 'tea', '7']);
  expect(await total()).toBe(12);

  await lake.sql("CREATE OR REPLACE TABLE stock AS SELECT 'other' AS kind");
  await page.reload();
  await page.getByText('cannot be compared with the one before').waitFor();
});

test('markup in a cell, a name or a comment is only text', async () => {
  const [script, image] = ['<script>alert(1)</script>', '<img/src/onerror="alert`2`">'];
  await lake.sql(
    `CREATE TABLE markup COMMENT '${image}' AS SELECT '${script}' AS "<b>name</b>", '${image}' AS image`,
  );
  const page = await open('/tables/main.markup');
  await expectCells(page, [script, image]);
  await page.getByRole('columnheader', { name: '<b>name</b>' }).waitFor();
  await page.getByRole('grid').press('Enter');
  expect(await page.getByRole('dialog').locator('pre').textContent()).toBe(script);
  expect(await page.getByRole('main').locator('script, img, b').count()).toBe(0);
});

test('completion quotes a table whose name needs it', async () => {
  await lake.sql('CREATE TABLE "order" (id INT); CREATE TABLE "2026_sales" (id INT)');
  const page = await open('/sql');
  const editor = page.getByRole('textbox', { name: 'SQL' });
  await page.getByRole('link', { name: '2026_sales' }).first().waitFor();
  await retype(editor, 'FROM orde');
  await page.keyboard.press('Control+Space');
  await page.locator('li:has(.cm-completionIcon-type)', { hasText: /^order$/ }).click();
  await page.keyboard.insertText(', 2026');
  await page.keyboard.press('Control+Space');
  await page.getByRole('option', { name: '2026_sales' }).click();
  expect(await editor.textContent()).toBe('FROM "order", "2026_sales"');
});

test('a query completes names, keeps every digit, tells null from text, and is charted', async () => {
  const page = await open('/sql');
  await retype(page.getByRole('textbox', { name: 'SQL' }), 'FROM sample_sales SELECT ');
  await page.keyboard.type('prod');
  await page.getByRole('option', { name: 'product' }).click();
  await page.keyboard.insertText(', sum(units) AS units GROUP BY ALL ORDER BY 1');
  await page.keyboard.press('ControlOrMeta+Enter');
  await expectCells(page, ['cocoa', '14', 'coffee', '71', 'tea', '21']);
  await page.getByRole('button', { name: 'Chart' }).click();
  await page.getByRole('img', { name: 'units by product' }).waitFor();
  await page.getByRole('button', { name: 'Grid' }).click();

  const decimal = '12345678901234567890123456.789000';
  await run(
    page,
    `SELECT 9007199254740993, ${decimal} AS d, [9007199254740993] AS __proto__, NULL AS a, 'NULL' AS b, '' AS c`,
  );
  await expectCells(page, ['9007199254740993', decimal, '[9007199254740993]', 'NULL', 'NULL', 'EMPTY']);
  expect(
    await page
      .locator('[role=gridcell]:has(.mark)')
      .evaluateAll((cells) => cells.map((cell) => cell.ariaColIndex)),
  ).toEqual(['4', '6']);
  await run(page, 'SELECT absent FROM sample_sales');
  await page.getByRole('alert').getByText('absent').waitFor();
});

test('a link runs a query, and never a statement that writes', async () => {
  const page = await open(sqlLink('SELECT 1; DROP TABLE sample_sales'));
  await page.getByText('This statement has not been run').waitFor();
  await page.goto(sqlLink('SELECT count(*) FROM sample_sales'));
  await expectCells(page, ['5']);
});

test('a large result shows its first rows, and its workbook has all, with text as text', async () => {
  const page = await open(sqlLink('SELECT range AS n FROM range(100500)'));
  await page.getByText('The first 100,000 rows').waitFor();
  await page.getByRole('grid').press('Control+End');
  await page.getByRole('gridcell', { name: '99999', selected: true }).waitFor();
  expect(await page.getByRole('row').count()).toBeLessThan(100);

  const workbook = async () => {
    const files = unzipSync(await download(page, 'Excel'));
    const part = (name: string) => strFromU8(files[`xl/${name}.xml`]!);
    const texts = Array.from(part('sharedStrings').matchAll(/<t\b[^>]*>(.*?)<\/t>/g), ([, text]) => text);
    const cells = part('worksheets/sheet1').matchAll(/<c ([^>]*)><v>(.*?)<\/v>/g);
    return Array.from(cells, ([, attributes, value]) =>
      attributes!.includes('t="s"') ? texts[Number(value)] : Number(value),
    );
  };
  const all = await workbook();
  expect([all.length, all.at(-1)]).toEqual([100_501, 100_499]);
  await run(
    page,
    "SELECT '007' AS a, '=1+1' AS b, 9007199254740993 AS c, 2.50 AS d, DATE '2026-12-01' AS e, chr(1) AS f",
  );
  await page.getByRole('gridcell', { name: '007', exact: true }).waitFor();
  expect((await workbook()).slice(6)).toEqual(['007', '=1+1', '9007199254740993', 2.5, 46_357, '_x0001_']);
});

test('lineage shows freshness and expectations, health the files, and activity the jobs', async () => {
  await lake.sql(
    'CREATE STREAMING TABLE big_sales (CONSTRAINT sells_well EXPECT (units > 12)) AS FROM STREAM(sample_sales)',
  );
  const page = await open('/lineage');
  const node = page.getByRole('article', { name: 'main.big_sales' });
  await node.getByRole('row', { name: 'sells_well 2 2 kept' }).waitFor();
  expect(await node.textContent()).toContain('Up to date');
  await node.getByRole('link', { name: 'main.big_sales' }).click();
  await page.getByRole('link', { name: 'Health' }).click();
  expect(await page.getByText('Under 64 KiB').locator('..').textContent()).toMatch(/1 file, /);
  await lake.silt('sql', '--job', 'DELETE FROM absent');
  await page.keyboard.type('ga');
  await page.getByRole('row', { name: /DELETE FROM absent.*Failed/ }).waitFor();
  await page.getByRole('button', { name: 'Dismiss' }).click();
  await page.getByText('No rejected files, late feeds, failed tests or failed work').waitFor();
  await page.getByRole('row', { name: /DELETE FROM absent.*Failed dismissed/ }).waitFor();
});

test('a lake with a token asks for it', async () => {
  const token = 'a-long-enough-secret';
  const guarded = await serveLake('console', '--token', token);
  onTestFinished(guarded.stop);
  const page = await watchedPage(browser, guarded.url);
  await page.goto('/tables/sample_sales');
  await retype(page.getByLabel('Token'), 'wrong');
  await page.keyboard.press('Enter');
  await page.getByText('This lake knows no such token').waitFor();
  await retype(page.getByLabel('Token'), token);
  await page.keyboard.press('Enter');
  await page.getByRole('gridcell', { name: 'cocoa' }).waitFor();
  // Drafts are kept under the lake's name, which only those who have a token are told.
  await page.getByText(basename(guarded.folder)).waitFor();
  expect((await fetch(`${guarded.url}/v1/me`)).headers.has('silt-lake')).toBe(false);
  await drag(page, 'more.csv', 'day,product,units,price\n2026-12-04,milk,1,2.5\n');
  await page.getByRole('button', { name: 'Load', exact: true }).click();
  await page.getByText('1 row in version 1 of main.sample_sales').waitFor();

  const linked = await watchedPage(browser, guarded.url);
  await linked.goto(`/tables/sample_sales#token=${token}`);
  await linked.getByRole('gridcell', { name: 'cocoa' }).waitFor();
  expect(linked.url()).toBe(`${guarded.url}/tables/sample_sales?version=1`);
});
