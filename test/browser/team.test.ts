import type { Browser, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { expectCells, launchBrowser, loseAnswer, retype, run, serveLake, watchedPage } from './browser.ts';

const OWNER = 'a-long-enough-secret';
let browser: Browser;
let lake: Awaited<ReturnType<typeof serveLake>>;

beforeAll(async () => {
  browser = await launchBrowser();
  lake = await serveLake('start', '--token', OWNER);
  await lake.sql('CREATE TABLE orders AS SELECT 1 AS id; CREATE TABLE salaries AS SELECT 9 AS pay');
});
afterAll(() => Promise.all([browser?.close(), lake?.stop()]));

async function open(path: string, token: string) {
  const page = await watchedPage(browser, lake.url);
  await page.goto(`${path}#token=${token}`);
  return page;
}

const button = (page: Page, name: string) => page.getByRole('button', { name, exact: true });
const go = (page: Page, name: string) =>
  page.getByRole('navigation', { name: 'Pages' }).getByRole('link', { name }).click();

/** Opens a form from the page or from one of its cards, fills it in, and sends it. */
async function submit(
  page: Page,
  card: string | undefined,
  opener: string,
  fields: Record<string, string> = {},
) {
  const scope = card ? page.getByRole('article', { name: card }) : page;
  await scope.getByRole('button', { name: opener }).click();
  for (const [name, value] of Object.entries(fields)) {
    const field = page.locator(`dialog [name=${name}]`);
    await ((await field.evaluate((one) => one.tagName)) === 'SELECT'
      ? field.selectOption(value)
      : retype(field, value));
  }
  await page.locator('dialog footer button').last().click();
  await page.locator('dialog form').waitFor({ state: 'detached' });
}

test('a schedule and a test are made, run, edited and dropped on their pages', async () => {
  const page = await open('/schedules', OWNER);
  const script = "INSERT INTO orders SELECT length('$');\nSELECT $$it's$$";
  await submit(page, undefined, 'New schedule', {
    name: 'yearly',
    kind: 'CRON',
    timing: '0 6 29 2 *',
    zone: 'Europe/Berlin',
    script,
  });
  await loseAnswer(page);
  await button(page, 'Run now…').click();
  await button(page, 'Run').click();
  await page.getByRole('alert').waitFor();
  await button(page, 'Run').click();
  await button(page, 'Past runs').click();
  await page.getByRole('row', { name: /Succeeded.*Run by hand/ }).waitFor();
  expect(await lake.sql('FROM orders')).toHaveLength(2);
  await submit(page, 'yearly', 'Edit', { timing: '0 7 29 2 *' });
  expect(await lake.sql('SHOW SCHEDULES')).toMatchObject([
    { schedule: "CRON '0 7 29 2 *' AT TIME ZONE 'Europe/Berlin'", sql: script },
  ]);
  await submit(page, 'yearly', 'Drop');
  await page.getByText('You have no schedules').waitFor();

  await go(page, 'Tests');
  await submit(page, undefined, 'New test', {
    name: 'once',
    table: 'main.orders',
    query: 'SELECT id, count(*) FROM orders GROUP BY id HAVING count(*) > 1',
  });
  await button(page, 'Run all').click();
  await page.getByText('1 failing row').waitFor();
  await page.getByRole('link', { name: 'Show failing rows' }).click();
  await expectCells(page, ['1', '2']);
  await page.goto('/tables/main.orders/tests');
  await submit(page, 'once', 'Edit', { query: 'FROM orders WHERE id IS NULL' });
  await button(page, 'Run all').click();
  await page.getByText('Passed').waitFor();
  await submit(page, 'once', 'Drop');
  await page.getByText('You have no tests').waitFor();
});

test('the owner makes a user and grants rights, and the user then sees only their own', async () => {
  await lake.sql(`CREATE SCHEDULE salaries_job EVERY '9 weeks' AS FROM salaries;
    CREATE TEST salaries_test ON orders AS FROM salaries; CREATE VIEW total AS SELECT count(*) AS n FROM salaries`);
  await lake.sql('CREATE STREAMING TABLE copied (CONSTRAINT big EXPECT (pay > 10)) AS FROM STREAM(salaries)');
  for (const [name, id] of Object.entries({ good: '5', bad: 'x' }))
    await fetch(`${lake.url}/v1/tables/orders/uploads?name=${name}.csv`, {
      method: 'PUT',
      headers: { authorization: `Bearer ${OWNER}` },
      body: `id\n${id}\n`,
    });
  const page = await open('/users', OWNER);
  await submit(page, undefined, 'New user', { name: 'ana@example.com' });
  const token = (await page.getByLabel('Token', { exact: true }).textContent())!;
  await button(page, 'Close').click();
  await submit(page, undefined, 'New role', { name: 'readers' });
  await submit(page, 'readers', 'Grant…', { on: 'main.orders' });
  await submit(page, 'ana', 'Add to a role');
  await submit(page, 'ana', 'Grant…', { on: 'main.total' });
  await lake.sql('GRANT SELECT ON TABLE copied TO readers');
  await submit(page, 'ana', 'Grant…', { privilege: 'ALL', on: 'main' });
  await submit(page, 'ana', 'Revoke ALL on main');
  await go(page, 'SQL');
  await run(page, 'FROM salaries');
  await expectCells(page, ['9']);
  await go(page, 'Catalog');

  await button(page, 'Signed in as the owner').click();
  await button(page, 'Sign out').click();
  await retype(page.getByLabel('Token'), token);
  await page.keyboard.press('Enter');
  await button(page, 'Signed in as ana@example.com').waitFor();
  const expectOwn = async (text: string) => {
    await page.getByRole('main').getByText(text).first().waitFor();
    expect(await page.locator('body').textContent()).not.toMatch(
      /salaries|Add files|Drag files|Restore|Retry|Apply|Dismiss|Unload|New (user|test|schedule)/,
    );
    expect(await page.getByRole('alert').count()).toBe(0);
  };
  await page.goBack();
  await expectOwn('Results show here');
  await button(page, 'History').click();
  await expectOwn('What you run');
  await page.keyboard.press('Escape');
  for (const [place, text] of [
    ['Catalog', '3 tables'],
    ['Files', 'does not fit'],
    ['Lineage', 'Up to date'],
    ['Schedules', 'takes MODIFY'],
    ['Tests', 'takes ALL'],
    ['Your rights', 'Your role readers'],
    ['Activity', 'does not fit'],
  ] as const) {
    await go(page, place);
    await expectOwn(text);
  }
  await page.goto('/tables/main.total/schema');
  await expectOwn('shown only to those who may read all');
  await page.goto('/tables/main.orders/history?version=0');
  await expectOwn('Query version');
  expect(await page.evaluate('JSON.stringify(localStorage)')).not.toContain(token);

  await lake.sql('ALTER USER "ana@example.com" ROTATE TOKEN');
  await page.reload();
  await retype(page.getByLabel('Token'), OWNER);
  await page.keyboard.press('Enter');
  await go(page, 'SQL');
  await page.getByRole('textbox', { name: 'SQL' }).getByText('salaries').waitFor();
  await button(page, 'Signed in as the owner').click();
  await button(page, 'Erase and sign out').click();
  await page.getByLabel('Token').waitFor();
  expect(await page.evaluate('JSON.stringify(localStorage)')).not.toContain('salaries');
});
