import type { Browser, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { drag, launchBrowser, retype, serveLake, watchedPage } from './browser.ts';

let browser: Browser;
let lake: Awaited<ReturnType<typeof serveLake>>;

beforeAll(async () => {
  browser = await launchBrowser();
  lake = await serveLake('start');
});
afterAll(() => Promise.all([browser?.close(), lake?.stop()]));

async function filesPage() {
  const page = await watchedPage(browser, lake.url);
  await page.goto('/files');
  return page;
}

const cards = (page: Page) => page.getByRole('region', { name: 'Your uploads' }).getByRole('article');
const ids = async (table: string) =>
  (await lake.sql(`SELECT id FROM ${table} ORDER BY id`)).map(({ id }) => id);
const setMode = (table: string, mode: string) =>
  lake.sql(`ALTER TABLE ${table} SET TBLPROPERTIES ('silt.ingest.mode' = '${mode}')`);

/** Uploads a file of one row, and waits for its card to show `outcome`. */
async function upload(page: Page, table: string, name: string, id: number | string, outcome: string) {
  const count = await cards(page).count();
  await drag(page, name, `id,name\n${id},x\n`);
  await retype(page.getByLabel(`Table for ${name}`), table);
  await page.keyboard.press('Enter');
  await cards(page).nth(count).waitFor();
  await cards(page).first().getByText(outcome).first().waitFor();
}

test('a mended file takes the place of its rejection', async () => {
  await lake.sql('CREATE TABLE mended (id INT, name STRING)');
  const page = await filesPage();
  await upload(page, 'mended', 'a.csv', 'N/A', 'does not fit');
  await upload(page, 'mended', 'a.csv', 1, '1 row in version 1');
  await cards(page).last().getByText('A newer file has taken its place').waitFor();
  await lake.silt('retry', 'mended');
  expect(await ids('mended')).toEqual([1]);
});

test('an upload replaces under replace, and loads again what RESTORE or DROP removed', async () => {
  const page = await filesPage();
  await upload(page, 'again', 'a.csv', 1, '1 row in version 0');
  await setMode('again', 'replace');
  await upload(page, 'again', 'a.csv', 2, '1 row in version 2');
  expect(await ids('again')).toEqual([2]);
  await lake.sql('RESTORE TABLE again TO VERSION AS OF 1');
  await upload(page, 'again', 'a.csv', 2, '1 row in version 4');
  expect(await ids('again')).toEqual([2]);
  await lake.sql('DROP TABLE again');
  await upload(page, 'again', 'a.csv', 2, '1 row in version 6');
  expect(await ids('again')).toEqual([2]);
});

test('Retry loads the file beside it and no other', async () => {
  await lake.sql('CREATE TABLE retried (id INT, name STRING)');
  const page = await filesPage();
  await upload(page, 'retried', 'a.csv', 'N/A', 'does not fit');
  await upload(page, 'retried', 'b.csv', 'N/A', 'does not fit');
  await lake.sql("ALTER TABLE retried SET TBLPROPERTIES ('silt.ingest.nullValues' = 'N/A')");
  await cards(page).last().getByRole('button', { name: 'Retry', exact: true }).click();
  await cards(page).last().getByText('1 row in version').waitFor();
  expect(await ids('retried')).toEqual([null]);
  await cards(page).first().getByText('does not fit').waitFor();
});

test('a changed file is sent as a new one once, and leaves no rejection to retry', async () => {
  const page = await filesPage();
  await upload(page, 'renamed', 'a.csv', 1, '1 row in version 0');
  await upload(page, 'renamed', 'a.csv', 2, 'Other bytes under this name');
  await page.getByRole('button', { name: 'Send as a new file' }).dblclick();
  await cards(page).first().getByText('1 row in version 1').waitFor();
  await cards(page).getByText('It was dismissed').waitFor();
  expect([await cards(page).count(), await cards(page).getByRole('button').count()]).toEqual([3, 0]);
  await setMode('renamed', 'append');
  await lake.silt('retry', 'renamed');
  expect(await ids('renamed')).toEqual([1, 2]);
});
