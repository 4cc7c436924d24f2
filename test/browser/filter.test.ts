import type { Browser } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { expectCells, launchBrowser, retype, serveLake, watchedPage } from './browser.ts';

let browser: Browser;
let lake: Awaited<ReturnType<typeof serveLake>>;

beforeAll(async () => {
  browser = await launchBrowser();
  lake = await serveLake('start');
  await lake.sql(`CREATE TABLE orders AS FROM (VALUES ('Dee'), ('in 2026'), ('25 a+b&c#d')) AS t(customer);
    CREATE TABLE encoded (id INT) COMMENT 'a%25b'; CREATE TABLE decoded (id INT) COMMENT 'a%b'`);
});
afterAll(() => Promise.all([browser?.close(), lake?.stop()]));

test('the row filter means what was typed, also after a reload', async () => {
  const page = await watchedPage(browser, lake.url);
  await page.goto('/tables/main.orders');
  const filter = page.getByLabel('Filter');
  for (const [part, found] of [
    ['Dee', 'Dee'],
    ['25', '25 a+b&c#d'],
    ['2026', 'in 2026'],
    ['a+b&c#', '25 a+b&c#d'],
  ] as const) {
    const where = `customer LIKE '%${part}%'`;
    await retype(filter, where);
    await filter.press('Enter');
    await expectCells(page, [found]);
    await page.reload();
    await expectCells(page, [found]);
    expect(await filter.inputValue()).toBe(where);
  }
});

test('the box holds the filter that applies, after the Rows tab and after Back', async () => {
  const page = await watchedPage(browser, lake.url);
  await page.goto('/tables/main.orders');
  const filter = page.getByLabel('Filter');
  await retype(filter, "customer = 'Dee'");
  await filter.press('Enter');
  await expectCells(page, ['Dee']);
  await page.getByRole('link', { name: 'Rows' }).click();
  await expectCells(page, ['Dee', 'in 2026', '25 a+b&c#d']);
  expect(await filter.inputValue()).toBe('');
  await page.goBack();
  await expectCells(page, ['Dee']);
  expect(await filter.inputValue()).toBe("customer = 'Dee'");
});

test("the catalog's search means what was typed", async () => {
  const page = await watchedPage(browser, lake.url);
  await page.goto('/');
  const search = page.getByRole('searchbox');
  await search.pressSequentially('a%25b');
  expect(await search.inputValue()).toBe('a%25b');
  await expect
    .poll(() => page.getByRole('main').getByRole('link').allTextContents(), { timeout: 60_000 })
    .toEqual(['main.encoded']);
});
