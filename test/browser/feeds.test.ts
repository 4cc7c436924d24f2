import type { Browser, Locator, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { drag, expectCells, launchBrowser, retype, serveLake, watchedPage } from './browser.ts';

let browser: Browser;
let lake: Awaited<ReturnType<typeof serveLake>>;

beforeAll(async () => {
  browser = await launchBrowser();
  lake = await serveLake('start');
});
afterAll(() => Promise.all([browser?.close(), lake?.stop()]));

async function open(path: string) {
  const page = await watchedPage(browser, lake.url);
  await page.setViewportSize({ width: 1280, height: 800 });
  await page.goto(path);
  return page;
}

const button = (scope: Page | Locator, name: string) => scope.getByRole('button', { name, exact: true });
const ids = async (table: string) =>
  (await lake.sql(`SELECT id FROM ${table} ORDER BY id`)).map(({ id }) => id);

/** Puts a file in landing, as another program would, and waits for its receipt. */
async function land(table: string, name: string, content: string) {
  await fetch(`${lake.url}/v1/tables/${table}/uploads?name=${name}`, { method: 'PUT', body: content });
  const answer = async () => (await fetch(`${lake.url}/v1/tables/${table}/loads?file=${name}`)).text();
  await expect.poll(answer, { timeout: 60_000 }).toMatch(/"status":"(committed|rejected)"/);
}

test('the Load dialog shows how each file will be read, keeps what was typed, and writes nothing', async () => {
  await land('orders', 'first.csv', 'id,item\n1,tea\n');
  const page = await open('/files');
  await drag(page, 'orders (1).csv', 'id,item,day\n2.5,cocoa,2026-12-01\n');
  const entry = page.getByRole('listitem', { name: 'orders (1).csv' });
  expect(await entry.getByLabel('Table for').inputValue()).toBe('main.orders');
  await entry.getByRole('row', { name: '2.5 cocoa 2026-12-01' }).waitFor();
  expect((await entry.locator('th').allTextContents()).join()).toMatch(
    /^id.* was long,itemstring ,daydate new$/,
  );
  await entry.getByText('Existing table').waitFor();
  await retype(entry.getByLabel('Table for'), 'Fresh Orders');
  await entry.getByText('It goes to main.fresh_orders').waitFor();
  await entry.getByText('New table').waitFor();
  await drag(page, 'orders (2).csv', 'id,item\n1,tea\n');
  await page.getByRole('listitem', { name: 'orders (2).csv' }).getByText('May double rows').waitFor();

  await page.locator('input[type=file]').setInputFiles(
    Array.from({ length: 11 }, (_, index) => ({
      name: `more${index}.csv`,
      mimeType: 'text/csv',
      buffer: Buffer.from('id,day\n1,03/04/2026\n'),
    })),
  );
  await page.getByRole('listitem', { name: 'more0.csv' }).getByText('Would be rejected').waitFor();
  expect(await entry.getByLabel('Table for').inputValue()).toBe('Fresh Orders');
  const [load, dialog] = [
    await button(page, 'Load').boundingBox(),
    await page.getByRole('dialog').boundingBox(),
  ];
  expect(load!.y + load!.height).toBeLessThan(Math.min(dialog!.y + dialog!.height, 800));
  expect((await lake.sql('SHOW TABLES')).map((row) => Object.values(row).join()).join()).not.toMatch(
    /fresh|more/,
  );
  expect(await ids('orders')).toEqual([1]);
});

test('a remedy is applied before a load or from a card, and a failed upload is sent again', async () => {
  const page = await open('/files');
  await drag(page, 'visits.csv', 'id,day\n1,03/04/2026\n');
  await button(page.getByRole('dialog'), 'Apply').first().click();
  await page.getByRole('row', { name: '1 2026-04-03' }).waitFor();
  await page.route('**/uploads?*', (route) => route.abort(), { times: 1 });
  await button(page, 'Load').click();
  await button(page, 'Send again').click();
  const cards = page.getByRole('region', { name: 'Your uploads' }).getByRole('article');
  await cards.getByText('1 row in version 2').waitFor();
  expect(await cards.count()).toBe(1);

  // The file lands while the page is open, and what it says in a cell gets no button.
  await land('visits', 'b.csv', 'id,day\nALTER TABLE orders ALTER COLUMN id TYPE STRING,04/04/2026\n');
  await button(page, 'Apply and retry').waitFor();
  await button(page, 'Apply and retry').click();
  await page.getByRole('row', { name: /Committed visits\/b.csv/ }).waitFor();
  expect(await ids('visits')).toEqual(['1', expect.stringContaining('ALTER')]);
});

test('a wrong file is unloaded without the good one after it, and a stray one is dismissed', async () => {
  await land('feed', 'wrong.csv', 'id,name\n1,x\n');
  await land('feed', 'good.csv', 'id,name\n2,y\n');
  await land('feed', 'stray.png', '\x89PNG\r\n\x1a\n\0\0\0\rIHDR');
  const page = await open('/tables/main.feed/files');
  await button(page, 'Unload feed/wrong.csv').click();
  await button(page, 'Unload').click();
  await page.getByRole('row', { name: /Removed feed\/wrong.csv/ }).waitFor();
  await button(page, 'Dismiss').click();
  await page.getByRole('row', { name: /Removed feed\/stray.png/ }).waitFor();
  expect(await ids('feed')).toEqual([2]);
});

test('Restore names the files that will go, and its changes show a column that it narrowed or removed', async () => {
  await land('widened', 'a.csv', 'id,name\n1,x\n');
  await land('widened', 'b.csv', 'id,name\n2.5,y\n');
  await land('widened', 'c.csv', 'id,name,more\n3,z,m\n');
  const page = await open('/');
  for (const [version, files, removed] of [
    [1, ['widened/c.csv in version 2'], /removed.* z .*m$/],
    [0, ['widened/b.csv in version 1'], /removed 2.5/],
  ] as const) {
    await page.goto(`/tables/main.widened/history?version=${version}`);
    await button(page, 'Restore…').click();
    await page.getByLabel('Files that will go').waitFor();
    expect(await page.getByLabel('Files that will go').getByRole('listitem').allTextContents()).toEqual(
      files,
    );
    await button(page, 'Restore').click();
    await page.getByText('1 row removed').waitFor();
    await page.getByRole('row', { name: removed }).waitFor();
  }
  expect(await ids('widened')).toEqual([1]);
});

test('bad, dropped and kept rows are one click away, and their counts outlast a clean file', async () => {
  await land('raw', 'a.csv', 'id,units\n1,1\n');
  await lake.sql(`ALTER TABLE raw SET TBLPROPERTIES ('silt.ingest.badRows' = 'quarantine');
    CREATE STREAMING TABLE clean (
      CONSTRAINT positive EXPECT (units > 0) ON VIOLATION DROP ROW, CONSTRAINT few EXPECT (units < 10)
    ) AS SELECT id, units FROM STREAM(raw)`);
  await land('raw', 'b.csv', 'id,units\n2,-1\n3,50\n4,many\n');
  await lake.sql('REFRESH clean');
  await land('raw', 'c.csv', 'id,units\n5,5\n');
  await lake.sql('REFRESH clean');
  const page = await open('/tables/main.clean/lineage');
  await page.getByRole('row', { name: 'positive 0 1 dropped' }).getByRole('link').click();
  await expectCells(page, ['positive', expect.any(String), '2', '-1']);
  await page.goto('/tables/main.clean/lineage');
  await page.getByRole('row', { name: 'few 0 1 kept' }).waitFor();
  await page.getByRole('row', { name: 'few 0 1 kept' }).getByRole('link').click();
  await expectCells(page, ['3', '50']);
  await page.goto('/tables/main.raw/files');
  await page.getByText('Bad rows', { exact: true }).locator('..').getByRole('link', { name: '1' }).waitFor();
  await page.getByRole('link', { name: '1 bad row' }).click();
  await page.getByRole('gridcell', { name: '4,many' }).waitFor();
});

test('an open Lineage page learns of a failed refresh, its expectation, and what that holds up', async () => {
  await lake.sql(`CREATE TABLE bronze AS SELECT 1 AS id;
    CREATE STREAMING TABLE silver (CONSTRAINT sane EXPECT (id > 0) ON VIOLATION FAIL UPDATE) AS FROM STREAM(bronze);
    CREATE MATERIALIZED VIEW gold AS SELECT count(*) AS n FROM silver;
    INSERT INTO bronze VALUES (-1), (-2)`);
  await expect(lake.sql('REFRESH silver')).rejects.toThrow('sane');
  const page = await watchedPage(browser, lake.url);
  // The first answer is the one that a slow refresh would have given. No commit comes after it.
  await page.route(
    '**/v1/lineage',
    async (route) => {
      const json: any = await (await fetch(`${lake.url}/v1/lineage`)).json();
      Object.assign(json.states['main.silver'], { freshness: 'behind', refreshError: null });
      await route.fulfill({ json });
    },
    { times: 1 },
  );
  await page.goto('/lineage');
  const node = (name: string) => page.getByRole('article', { name: `main.${name}` });
  await node('silver').getByText('Behind').waitFor();
  await node('silver').getByText('Refresh failed').waitFor();
  await node('silver').getByRole('row', { name: 'sane 2 stopped it' }).waitFor();
  await node('gold').getByText('Source failed').waitFor();
  await lake.sql('DELETE FROM bronze WHERE id < 0; REFRESH silver; REFRESH gold');
  await page.goto('/tables/main.gold');
  await page.getByText('Up to date').waitFor();
});
