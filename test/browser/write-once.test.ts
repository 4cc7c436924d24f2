import type { Browser } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { launchBrowser, loseAnswer, run, serveLake, watchedPage } from './browser.ts';

let browser: Browser;
let lake: Awaited<ReturnType<typeof serveLake>>;

beforeAll(async () => {
  browser = await launchBrowser();
  lake = await serveLake('start');
});
afterAll(() => Promise.all([browser?.close(), lake?.stop()]));

let tables = 0;

/** A page whose clock moves only when the test says so, and an empty table. */
async function setUp() {
  const table = `t${++tables}`;
  await lake.sql(`CREATE TABLE ${table} (n INT)`);
  const page = await watchedPage(browser, lake.url);
  let nowMs = Date.now();
  const pass = (ms: number) => page.clock.setFixedTime((nowMs += ms));
  await pass(0);
  await page.goto('/sql');
  return {
    page,
    table,
    pass,
    insert: `INSERT INTO ${table} VALUES (1)`,
    press: () => page.getByRole('button', { name: 'Run', exact: true }).click(),
    count: async () => (await lake.sql(`SELECT count(*) AS n FROM ${table}`))[0].n,
  };
}

test('a slow double click on Run writes once, and a write that is meant again is applied again', async () => {
  const { page, insert, pass, press, count } = await setUp();
  await run(page, insert);
  await page.getByText('Done', { exact: true }).waitFor();
  await pass(1500);
  await press();
  await page.getByText('applied only once').waitFor();
  expect(await count()).toBe(1);

  await page.getByRole('button', { name: 'Apply it again' }).click();
  await page.getByText('Done', { exact: true }).waitFor();
  expect(await count()).toBe(2);
  await pass(10_000);
  await press();
  await page.getByText('Done', { exact: true }).waitFor();
  expect(await count()).toBe(3);
});

test('a double click on a script that fails halfway applies its first half once', async () => {
  const { page, insert, press, count } = await setUp();
  await run(page, `${insert}; DELETE FROM absent`);
  await page.getByText('Statement 2 failed').waitFor();
  await Promise.all([page.waitForResponse('**/v1/sql'), press()]);
  await page.getByText('Statement 2 failed').waitFor();
  expect(await count()).toBe(1);
  await page.reload();
  await page.getByText('This statement was run, and failed').waitFor();
});

test.each([undefined, 504])(
  'Run after a lost answer (%s) writes once, however much later',
  async (status) => {
    const { page, insert, pass, press, count } = await setUp();
    await loseAnswer(page, status);
    await run(page, insert);
    await page.getByRole('alert').getByText('may have been applied').waitFor();
    await pass(3_600_000);
    await press();
    await page.getByText('applied only once').waitFor();
    expect(await count()).toBe(1);
  },
);

test('a refused login is a plain failure, but does not settle an earlier write with no answer', async () => {
  const { page, insert, pass, press, count } = await setUp();
  const json = { code: 'access_denied', detail: 'Your credentials have expired.' };
  const refuse = () => page.route('**/v1/sql', (route) => route.fulfill({ status: 403, json }), { times: 1 });
  await refuse();
  await run(page, insert);
  expect(await page.getByRole('alert').textContent()).toBe(json.detail);
  await pass(10_000);
  await loseAnswer(page);
  await press();
  await page.getByText('may have been applied').waitFor();
  await pass(10_000);
  await refuse();
  await press();
  await page.getByText(json.detail).waitFor();
  await pass(10_000);
  await press();
  await page.getByText('applied only once').waitFor();
  expect(await count()).toBe(1);
});

test('a reload says what became of a statement, and keeps the key of one with no answer', async () => {
  const { page, insert, press, count } = await setUp();
  await loseAnswer(page);
  await run(page, insert);
  await page.getByRole('alert').waitFor();
  await page.reload();
  await page.getByRole('heading', { name: 'This statement may have been applied' }).waitFor();
  await press();
  await page.getByText('Done', { exact: true }).waitFor();
  await page.reload();
  await page.getByText('This statement has already run').waitFor();
  expect(await count()).toBe(1);
  expect(await page.evaluate('localStorage["silt.writes"]')).not.toContain('INSERT');
});

test('Restore after a lost answer does not undo what was written in between', async () => {
  const { page, table, insert, count } = await setUp();
  await lake.sql(insert);
  await page.goto(`/tables/main.${table}/history?version=0`);
  await loseAnswer(page);
  await page.getByRole('button', { name: 'Restore…' }).click();
  const restore = page.getByRole('dialog').getByRole('button', { name: 'Restore' });
  await restore.click();
  await page.getByRole('dialog').getByRole('alert').waitFor();
  await lake.sql(insert);
  await restore.click();
  await page.getByRole('dialog').waitFor({ state: 'detached' });
  expect(await count()).toBe(1);
  expect(await lake.sql(`DESCRIBE HISTORY ${table}`)).toHaveLength(4);
});

test('a double click on Restore is one request, wherever its second click falls', async () => {
  const { page, table, insert } = await setUp();
  await lake.sql(insert);
  await page.goto(`/tables/main.${table}/history?version=0`);
  const keys = new Set<string | undefined>();
  page.on('request', (request) => {
    if (request.url().endsWith('/v1/sql')) keys.add(request.headers()['idempotency-key']);
  });
  await page.getByRole('button', { name: 'Restore…' }).click();
  const { x, y } = (await page.getByRole('dialog').getByRole('button', { name: 'Restore' }).boundingBox())!;
  await page.mouse.dblclick(x + 10, y + 10);
  await page.getByRole('region', { name: 'Version 2' }).waitFor();
  await page.mouse.click(x + 10, y + 10);
  expect([...keys]).toEqual([expect.any(String)]);
  expect(await lake.sql(`DESCRIBE HISTORY ${table}`)).toHaveLength(3);
});
