import type { Browser, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { expectCells, launchBrowser, retype, run, serveLake, watchedPage } from './browser.ts';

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

const SLOW = 'SELECT sum(hash(range) % 2)::INT AS n FROM range(1000000000000)';
const eventually = <T>(read: () => Promise<T>) => expect.poll(read, { timeout: 60_000 });
const editorOf = (page: Page) => page.getByRole('textbox', { name: 'SQL' });
const textOf = (page: Page) =>
  eventually(async () => (await editorOf(page).locator('.cm-line').allTextContents()).join('\n'));
const press = (page: Page, name: string) => page.getByRole('button', { name, exact: true }).click();

test('a copied address shows the rows that its sender saw, while their own page moves on', async () => {
  await lake.sql('CREATE TABLE stock AS SELECT 1 AS n; CREATE VIEW seen AS FROM stock');
  const page = await open('/sql');
  await run(page, 'FROM seen ORDER BY n');
  await page.waitForURL(/&at=/);
  const query = page.url();
  await page.goto('/tables/main.seen');
  await page.waitForURL(/version=/);
  const view = page.url();
  await page.goto('/tables/main.stock');
  await page.waitForURL(/version=0$/);
  const rows = page.url();
  await lake.sql('INSERT INTO stock VALUES (2)');
  await page.reload();
  await page.waitForURL(/version=1$/);
  await page.getByText('2 rows').waitFor();

  await page.goto(rows);
  await page.getByText('These are the rows of version 0').waitFor();
  await retype(page.getByLabel('Filter'), 'n > 0');
  await page.keyboard.press('Enter');
  await expectCells(page, ['1']);
  expect(await page.getByRole('link', { name: 'Query' }).getAttribute('href')).toContain('VERSION+AS+OF+0');
  await press(page, 'Show the newest');
  await page.getByText('2 rows').waitFor();
  await page.goto('/tables/main.stock?version=9');
  await page.getByRole('alert').getByText('9').waitFor();

  await page.goto(view);
  await expectCells(page, ['1']);
  await press(page, 'Show the newest');
  await page.getByText('2 rows').waitFor();

  await page.goto(query);
  await page.getByText('main.stock at version 0').waitFor();
  await expectCells(page, ['1']);
  await press(page, 'Run');
  await expectCells(page, ['1', '2']);
});

test('a chart has a line for each second key, says what it leaves out, and labels years and months as such', async () => {
  const page = await watchedPage(browser, lake.url);
  await page.addInitScript(`{
    const { fillText, clearRect } = CanvasRenderingContext2D.prototype;
    CanvasRenderingContext2D.prototype.clearRect = function (...all) { window.drawn = []; clearRect.apply(this, all); };
    CanvasRenderingContext2D.prototype.fillText = function (...all) { window.drawn.push(all[0]); fillText.apply(this, all); };
  }`);
  const drawn = (pattern: RegExp) =>
    eventually(async () =>
      (await page.evaluate<string[]>('window.drawn ?? []')).filter((text) => pattern.test(text)).toSorted(),
    );
  await page.goto('/sql#q=SELECT+1&view=chart&kind=line');
  await run(
    page,
    'FROM (VALUES (2023, 1, 5), (2023, 2, 9), (2024, 1, 6), (2024, NULL, 8), (NULL, 1, 7)) t(year, shop, total)',
  );
  await page.getByRole('img', { name: 'total by year and shop' }).waitFor();
  await page.getByText('Not drawn: 1 row where year is NULL').waitFor();
  await drawn(/^(2.?0|[12]$|NULL)/).toEqual(['1', '2', '2023', '2024', 'NULL']);

  await run(page, "SELECT DATE '2025-11-01' + to_months(range::INT) AS month, range AS n FROM range(4)");
  await drawn(/-/).toEqual(['2025-11', '2025-12', '2026-01', '2026-02']);
  await run(page, 'FROM (VALUES (1, 5), (1, 9), (2, NULL)) t(x, y)');
  await page.getByText('so no line joins them').waitFor();
  await page.getByText('Not drawn: 1 row where y is NULL').waitFor();
});

test('a draft outlasts a reload, Back, a Query button, another tab and its own tab', async () => {
  const page = await open('/sql');
  await run(page, 'SELECT 1 AS one');
  await expectCells(page, ['1']);
  await page.keyboard.insertText(', 2');
  await page.reload();
  await textOf(page).toBe('SELECT 1 AS one, 2');
  await page.getByRole('link', { name: 'sample_sales' }).click();
  await page.getByRole('link', { name: 'Query' }).click();
  await textOf(page).toContain('sample_sales');
  await page.getByRole('list', { name: 'Drafts' }).getByText('SELECT 1 AS one, 2').waitFor();
  await page.evaluate('history.go(-2)');
  await textOf(page).toBe('SELECT 1 AS one, 2');

  const other = await page.context().newPage();
  await other.goto('/sql');
  await textOf(other).toBe('SELECT 1 AS one, 2');
  await other.keyboard.insertText('/* there */ ');
  await other.close();
  await editorOf(page).press('End');
  await page.keyboard.insertText(', 3');
  const drafts = page.getByRole('list', { name: 'Drafts' }).getByRole('listitem');
  await eventually(() => drafts.allTextContents()).toEqual([
    'SELECT 1 AS one, 2, 3',
    '/* there */ SELECT 1 AS one, 2',
  ]);

  await drafts.first().getByRole('button', { name: 'Close the draft' }).click();
  await press(page, 'History');
  await eventually(() => page.getByRole('dialog').locator('.mono').allTextContents()).toEqual([
    'SELECT 1 AS one, 2, 3',
    'SELECT 1 AS one',
  ]);
  await page.getByRole('dialog').getByText('SELECT 1 AS one', { exact: true }).click();
  await textOf(page).toBe('SELECT 1 AS one');

  await run(page, 'CREATE USER eve');
  const token = await page.getByRole('gridcell', { name: 'siltu_' }).textContent();
  await run(page, `SELECT '${token}';\n-- erase\npurge FROM sample_sales WHERE product = 'private' DRY RUN`);
  await page.getByRole('columnheader', { name: 'numDeletedRows' }).waitFor();
  const kept = await page.evaluate(
    'JSON.stringify([localStorage, sessionStorage, location.href, history.state])',
  );
  expect(kept).toContain('CREATE USER eve');
  expect(kept).not.toContain(token);
  expect(kept).not.toContain('private');
});

test('Enter starts a line and Tab completes, errors are marked, and headings are whole', async () => {
  const page = await open('/sql');
  await editorOf(page).pressSequentially('SELECT 1 AS n');
  await page.getByRole('option', { name: 'NOT' }).waitFor();
  // The editor ignores a key that comes in the moment after its list opens.
  await page.waitForTimeout(150);
  await page.keyboard.press('Enter');
  await page.keyboard.type('FROM sample_s');
  await page.getByRole('option', { name: 'sample_sales' }).waitFor();
  await page.waitForTimeout(150);
  await page.keyboard.press('Tab');
  await textOf(page).toBe('SELECT 1 AS n\nFROM sample_sales');

  const marked = () =>
    eventually(async () => (await page.locator('.cm-lintRange-error').allTextContents()).join(''));
  for (const [sql, part] of [
    ["\n  SELECT 1,\n'😀é' AS a WHERE ORDER", 'ORDER'],
    ['SELECT product, absent FROM sample_sales', 'absent'],
    ['SELECT 1 AS gone;\nFROM main.gone', 'gone'],
    ['SELECT nosuch(1)', 'nosuch'],
    ["SELECT 1; SELECT 'x'::INT", "SELECT 'x'::INT"],
  ] as const) {
    await run(page, sql);
    await marked().toBe(part);
  }

  await run(
    page,
    `SELECT 1 AS WWWWWW_MMMMMM, 2.5::DECIMAL(38, 10) AS d, 3 AS ${'long_'.repeat(11)}name, {'first': 1, 'second': 2} AS s`,
  );
  await page.getByRole('columnheader', { name: 'WWWWWW' }).waitFor();
  const cut = await page
    .locator('[role=columnheader] > *')
    .evaluateAll((all) =>
      all.filter((one) => one.scrollWidth > one.clientWidth).map((one) => one.textContent),
    );
  expect(cut).toEqual([]);
  await marked().toBe('');
});

test('Stop ends a query or a write at once, and a reload starts neither again', async () => {
  await lake.sql('CREATE TABLE slow (n INT)');
  const page = await open('/sql');
  await run(page, SLOW);
  await press(page, 'Stop');
  await page.getByText('This query was stopped').waitFor();
  await page.reload();
  await page.getByText('This query was stopped').waitFor();

  const rows = () => lake.sql('FROM slow');
  await run(page, `INSERT INTO slow VALUES (1); INSERT INTO slow ${SLOW}`);
  await eventually(rows).toHaveLength(1);
  await press(page, 'Stop');
  await page.getByText('This statement was stopped').waitFor();
  await page.reload();
  await page.getByText('This statement was stopped').waitFor();
  await Promise.all([page.waitForRequest('**/v1/sql'), press(page, 'Run')]);
  await press(page, 'Stop');
  await page.getByText('This statement was stopped').waitFor();
  expect(await rows()).toEqual([{ n: 1 }]);
  expect(await (await fetch(`${lake.url}/v1/jobs`)).json()).toEqual({ jobs: [] });
});

test("a table's columns have exact figures, which a large one takes from its log until it is asked to count", async () => {
  await lake.sql(`CREATE TABLE small AS FROM (VALUES (9007199254740993, '', [1]), (NULL, 'b', [1]), (2, 'b', NULL)) t(id, "order", list);
    CREATE TABLE large AS SELECT 7 AS a, nullif(range % 3, 0) AS b, 'x' AS c FROM range(3400000)`);
  const page = await open('/tables/main.small/schema');
  const figures = () => eventually(() => page.locator('td:nth-child(n+3)').allTextContents());
  await figures().toEqual(['1', '2', '2', '9007199254740993', '0', '2', 'EMPTY', 'b', '1', '1', '–', '–']);
  const [{ createtab_stmt: definition }] = await lake.sql('SHOW CREATE TABLE small');
  expect(await page.getByLabel('Definition').textContent()).toBe(definition);

  const queries: string[] = [];
  page.on('request', (request) => queries.push(request.postData() ?? ''));
  await page.goto('/tables/main.large/schema');
  await figures().toEqual(['0', '', '7', '7', '1,133,334', '', '1', '2', '0', '', '', '']);
  expect(queries.join()).not.toContain('DISTINCT');
  await press(page, 'Count');
  await figures().toEqual(['0', '1', '7', '7', '1,133,334', '2', '1', '2', '0', '1', 'x', 'x']);
});
