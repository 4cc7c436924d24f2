import { tableFromIPC } from 'apache-arrow';
import { expect, test } from 'vitest';
import { apiOf } from '../deploy.ts';
import { api, bodyOf, column, emulator, get, lake, post, statuses, upload } from './lake.ts';

const sql = (text: string) => JSON.stringify({ sql: text });

test('a request with no signature is refused', async () => {
  expect((await fetch(`${lake.apiUrl}/v1/tables`)).status).toBe(403);
});

test.runIf(emulator.enforcesIam)('so is one signed by a stranger', async () => {
  const stranger = apiOf(lake, { accessKeyId: 'stranger', secretAccessKey: 'test' });
  expect((await stranger('/v1/tables')).status).toBe(403);
});

test('writes commit under the name of their caller, and the query route refuses them', async () => {
  await bodyOf(post('/v1/sql', sql('CREATE TABLE posted (id BIGINT)')));
  expect(await bodyOf(post('/v1/tables/posted/rows', 'id\n1\n2\n'))).toEqual({ version: 1, rows: 2 });
  const { rows } = await get('/v1/tables/posted/history');
  expect(rows.map(({ userName }: any) => userName)).toEqual(
    Array(2).fill(expect.stringMatching(/^arn:aws:/)),
  );
  expect((await post('/v1/query', sql('DROP TABLE posted'))).status).toBe(400);
  expect(await column('SELECT count(*) FROM posted')).toEqual([2]);
});

test.each([
  ['/v1/tables/keyed/rows', 'id\n1\n', 'id\n2\n', 'keyed'],
  ['/v1/sql', sql('CREATE TABLE scripted AS SELECT 1 AS id'), sql('DROP TABLE scripted'), 'scripted'],
])('a repeat of %s with its Idempotency-Key gets the first answer', async (path, body, otherBody, table) => {
  const send = (text: string) => post(path, text, { 'idempotency-key': 'once' });
  const [first, racing] = await Promise.all([bodyOf(send(body)), bodyOf(send(body))]);
  expect([racing, await bodyOf(send(body))]).toEqual([first, first]);
  expect((await send(otherBody)).status).toBe(422);
  expect(await column(`SELECT id FROM ${table}`)).toEqual([1]);
});

test('a result too large for the gateway is a 303 to all of it', async () => {
  const query = sql("SELECT range AS id, repeat('x', 100) AS filler FROM range(60000)");
  const answer = await post('/v1/query', query);
  expect(answer.status).toBe(303);
  const { rows } = await bodyOf(fetch(answer.headers.get('location')!));
  expect([rows.length, rows.at(-1).id]).toEqual([60_000, 59_999]);
});

test('Arrow passes the gateway both ways', async () => {
  const type = 'application/vnd.apache.arrow.stream';
  const answer = await post('/v1/query', sql("SELECT 'é' AS letter"), { accept: type });
  const body = new Uint8Array(await answer.arrayBuffer());
  expect(tableFromIPC(body).getChild('letter')?.get(0)).toBe('é');
  await bodyOf(api('/v1/tables/arrows/rows', { method: 'POST', body, headers: { 'content-type': type } }));
  expect(await column('SELECT letter FROM arrows')).toEqual(['é']);
});

test('a file too large for the gateway goes in by a signed URL', async () => {
  const { url, method, file } = await bodyOf(post('/v1/tables/large/uploads?name=a%20b.csv', ''));
  expect(file).toBe('large/a b.csv');
  const lines = Array.from({ length: 100_000 }, (_, id) => `${id},${'x'.repeat(100)}\n`);
  expect((await fetch(url, { method, body: `id,filler\n${lines.join('')}` })).status).toBe(200);
  await expect.poll(() => statuses('large')).toEqual({ [file]: 'committed' });
  expect(await column('SELECT count(DISTINCT id) FROM large')).toEqual([100_000]);
});

test('Latin-1 is refused as text, which the gateway changes, and loads as bytes', async () => {
  await bodyOf(post('/v1/sql', sql("CREATE TABLE latin TBLPROPERTIES ('silt.ingest.encoding' = 'latin1')")));
  const body = Buffer.from('id,name\n1,José\n', 'latin1');
  const send = (type: string) =>
    api('/v1/tables/latin/rows', { method: 'POST', body, headers: { 'content-type': type } });
  const refused = await send('text/csv');
  expect([refused.status, await refused.text()]).toEqual([400, expect.stringContaining('octet-stream')]);
  await bodyOf(send('application/octet-stream; type="text/csv"'));
  expect(await column('SELECT name FROM latin')).toEqual(['José']);
});

test("a retry loads a marker's folder", async () => {
  await bodyOf(
    post(
      '/v1/sql',
      sql(`CREATE TABLE marked (id INT) TBLPROPERTIES ('silt.ingest.marker' = 'DONE');
      ALTER TABLE marked ADD CONSTRAINT big CHECK (id > 1)`),
    ),
  );
  await upload('marked/day/a.csv', 'id\n1\n');
  await upload('marked/day/DONE', '');
  await expect.poll(async () => Object.values(await statuses('marked'))).toContain('rejected');
  await bodyOf(post('/v1/sql', sql('ALTER TABLE marked DROP CONSTRAINT big')));
  await bodyOf(post('/v1/tables/marked/retry', ''));
  expect(await column('SELECT id FROM marked')).toEqual([1]);
});
