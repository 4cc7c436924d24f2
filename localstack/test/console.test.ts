import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { openLake } from '../../lib/lake/open.ts';
import { drag, launchBrowser, run, watchedPage } from '../../test/browser/browser.ts';
import { launch, SILT, urlOf } from '../../test/support/cli.ts';
import { bodyOf, column, keysUnder, lake, statuses } from './lake.ts';

async function serveConsole() {
  const preload = ['--require', join(import.meta.dirname, '../localhost-names.cjs')];
  const server = launch(process.execPath, [
    ...preload,
    SILT,
    'console',
    '--lake',
    `aws:${lake.stackName}`,
    '--port',
    '0',
  ]);
  onTestFinished(async () => {
    server.child.kill('SIGINT');
    expect((await server.ended).status).toBe(0);
  });
  const [url = '', token] = (await urlOf(server)).split('/#token=');
  return { url, token };
}

test('silt console signs for a browser: its page, an upload, a retry and a large result', async () => {
  const { url, token } = await serveConsole();
  expect((await fetch(`${url}/v1/tables`)).status).toBe(401);
  const headers = { authorization: `Bearer ${token}` };
  const send = (method: string, path: string, body?: string) =>
    bodyOf(fetch(url + path, { method, body, headers, redirect: 'error' }));
  expect(await (await fetch(url)).text()).toContain('<div id="root">');
  const me = await fetch(`${url}/v1/me`, { headers });
  expect(me.headers.get('silt-lake')).toBe(`aws%3A${lake.stackName}`);

  const { file } = await send('PUT', '/v1/tables/browsed/uploads?name=a+b.csv', 'day\n03/04/2026\n');
  await expect.poll(() => statuses('browsed').catch(() => ({}))).toEqual({ 'browsed/a b.csv': 'rejected' });
  expect((await send('GET', '/v1/status')).rows).toContainEqual(expect.objectContaining({ subject: file }));
  const sql = "CREATE TABLE browsed TBLPROPERTIES ('silt.ingest.dateFormat' = 'DMY')";
  await send('POST', '/v1/sql', JSON.stringify({ sql }));
  expect((await send('POST', '/v1/tables/browsed/retry')).rows).toMatchObject([
    { file, status: 'committed' },
  ]);
  expect((await send('GET', '/v1/tables/browsed/health')).fileSizes[0].numFiles).toBe(1);

  const large = JSON.stringify({ sql: "SELECT repeat('x', 100) FROM range(60000)" });
  expect((await send('POST', '/v1/query?limit=50000', large)).rows.length).toBe(50_000);
});

test('in a browser, a file is checked and uploaded, a write is stopped, and a job is cancelled', async () => {
  const { url, token } = await serveConsole();
  const browser = await launchBrowser();
  onTestFinished(() => browser.close());
  const page = await watchedPage(browser, url);
  const press = (name: string) => page.getByRole('button', { name, exact: true }).click();
  await page.goto(`/files#token=${token}`);
  // Only its start fits through the gateway.
  const buffer = Buffer.from(`id,name\n${'1,tea\n'.repeat(900_000)}`);
  await page.getByText('Drag files onto any page').waitFor();
  await page.locator('input[type=file]').setInputFiles({ name: 'heavy.csv', mimeType: 'text/csv', buffer });
  await page.getByText('Only its first 4 MiB were checked').waitFor();
  await press('Cancel');
  await drag(page, 'dragged.csv', 'id,name\n1,tea\n');
  await page.getByRole('row', { name: '1 tea' }).waitFor();
  expect([...(await keysUnder('tables/main/dragged/')), ...(await keysUnder('tables/main/heavy/'))]).toEqual(
    [],
  );
  await press('Load');
  await page.getByText('1 row in version 0 of main.dragged').waitFor();

  const slow = 'INSERT INTO dragged (id) SELECT count(*) FROM range(1000000000000) WHERE hash(range) = 1';
  await page.getByRole('link', { name: 'SQL' }).click();
  await Promise.all([page.waitForRequest('**/v1/sql'), run(page, slow)]);
  await press('Stop');
  await page.getByText('This statement was stopped').waitFor();

  const direct = await openLake(`aws:${lake.stackName}`);
  onTestFinished(() => direct.close());
  await direct.jobs.sql('json', slow);
  await page.getByRole('link', { name: 'Activity' }).click();
  const job = page.getByRole('row', { name: /INSERT INTO dragged/ }).first();
  await job.getByRole('button', { name: 'Cancel' }).click();
  await job.getByText('Cancelled').waitFor();
  expect(await column('SELECT count(*) FROM dragged')).toEqual([1]);
});
