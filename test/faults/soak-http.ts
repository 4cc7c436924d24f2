// The soak's clients of `silt start`: its landing folder and its HTTP API.
import assert from 'node:assert/strict';
import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { parquetMetadata } from 'hyparquet';
import { type Client, type Load, range, SHORT_RETENTION, type Sql } from './soak-client.ts';

const [FILE_ROWS, POST_ROWS, ACCOUNTS] = [200, 20, 1000];
/** Queries read only the newest rows, or the memory that they need would grow with the tables. */
const NEWEST_ROWS = 4000;
const PROPERTIES = `TBLPROPERTIES (${SHORT_RETENTION})`;
const TABLES = ['events', 'posts', 'accounts', 'clean', 'kinds', 'orders', 'ticks'];
const FORMATS = [
  'application/json',
  'text/csv',
  'application/vnd.apache.arrow.stream',
  'application/vnd.apache.parquet',
];

const totalsOf = (count: number) => [{ n: count, ids: count, total: (count * (count - 1)) / 2 }];

const postTo = (url: string, body: unknown, headers = {}) =>
  fetch(url, {
    method: 'POST',
    body: JSON.stringify(body),
    // A process that is held up could reuse a socket just as the server closes it for being idle.
    headers: { 'content-type': 'application/json', connection: 'close', ...headers },
  });

const get = (url: string, headers = {}) => fetch(url, { headers: { connection: 'close', ...headers } });

/** Runs statements over HTTP, and waits for those that become a job. */
export function sqlOver(url: string): Sql {
  return async (text) => {
    let response = await postTo(`${url}/v1/sql`, { sql: text });
    let body: any = await response.json();
    if (response.status === 202) {
      const job = `${url}/v1/jobs/${body.id}`;
      while (body.status === 'running') {
        await setTimeout(500);
        body = await (await get(job)).json();
      }
      response = await get(`${job}/rows`);
      body = await response.json();
    }
    assert.equal(response.status, 200, `${text}: ${JSON.stringify(body)}`);
    return body.rows;
  };
}

export async function httpLoad(url: string, landing: string): Promise<Load> {
  const sql = sqlOver(url);
  const post = (path: string, body: unknown, headers = {}) => postTo(url + path, body, headers);

  await sql(`
    CREATE TABLE events (id BIGINT, kind STRING, _source_file STRING, _ingested_at TIMESTAMP) ${PROPERTIES};
    CREATE TABLE posts (id BIGINT, note STRING) ${PROPERTIES};
    CREATE TABLE accounts TBLPROPERTIES (${SHORT_RETENTION}, 'delta.enableDeletionVectors' = 'true', 'delta.enableChangeDataFeed' = 'true')
      AS SELECT range AS id, 0::BIGINT AS balance FROM range(${ACCOUNTS});
    CREATE STREAMING TABLE clean ${PROPERTIES} AS SELECT id, kind FROM STREAM(events);
    CREATE MATERIALIZED VIEW kinds ${PROPERTIES} AS SELECT kind, count(*) AS n FROM clean GROUP BY kind`);
  mkdirSync(join(landing, 'events'), { recursive: true });
  const balances = new Map(range(0, ACCOUNTS).map((id) => [id, 0]));
  const sent = { files: 0, posts: 0 };

  async function drop(turn: number) {
    const ids = range(turn * FILE_ROWS, FILE_ROWS);
    const csv = `id,kind\n${ids.map((id) => `${id},k${id % 7}\n`).join('')}`;
    const lines = ids.map((id) => `{"id":${id},"kind":"k${id % 7}"}\n`).join('');
    const [ending, content] = (
      [
        ['csv', csv],
        ['jsonl', lines],
        ['csv.gz', gzipSync(csv)],
      ] as const
    )[turn % 3]!;
    const path = join(landing, `events/${turn}.${ending}`);
    writeFileSync(`${path}.tmp`, content);
    renameSync(`${path}.tmp`, path);
    sent.files++;
  }

  async function append(turn: number) {
    const rows = range(turn * POST_ROWS, POST_ROWS).map((id) => ({ id, note: `row ${id}` }));
    for (let sends = turn % 10 === 0 ? 2 : 1; sends > 0; sends--) {
      const response = await post('/v1/tables/posts/rows', rows, { 'idempotency-key': `post-${turn}` });
      assert.equal(((await response.json()) as any).rows, POST_ROWS);
    }
    sent.posts++;
  }

  async function change(turn: number) {
    const id = (Math.floor(turn / 3) * 37) % ACCOUNTS;
    if (turn % 3 === 0) {
      await sql(`DELETE FROM accounts WHERE id = ${id}`);
      balances.delete(id);
    } else if (turn % 3 === 1) {
      await sql(`MERGE INTO accounts USING (SELECT ${id} AS id, ${turn} AS balance) AS s ON accounts.id = s.id
        WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *`);
      balances.set(id, turn);
    } else {
      await sql(`UPDATE accounts SET balance = balance + 1 WHERE id % 50 = ${turn % 50}`);
      for (const [key, balance] of balances) if (key % 50 === turn % 50) balances.set(key, balance + 1);
    }
  }

  async function query(turn: number) {
    const table = ['events', 'posts', 'clean'][turn % 3];
    const first = (table === 'posts' ? sent.posts * POST_ROWS : sent.files * FILE_ROWS) - NEWEST_ROWS;
    const answer = await post('/v1/query', {
      sql: `SELECT count(*) AS n, count(DISTINCT id) AS ids FROM ${table} WHERE id >= ${first}`,
    });
    const body: any = await answer.json();
    assert.equal(answer.status, 200, JSON.stringify(body));
    const [{ n, ids }] = body.rows;
    assert.ok(n === ids && n % POST_ROWS === 0, `${n} rows with ${ids} ids`);
    const response = await get(`${url}/v1/tables/accounts/rows`, { accept: FORMATS[turn % 4]! });
    assert.equal(response.status, 200);
    await response.arrayBuffer();
  }

  async function readDataset(table: string, shards: number) {
    const response = await get(`${url}/v1/tables/${table}/dataset?shards=${shards}`);
    const dataset: any = await response.json();
    assert.equal(response.status, 200, `${table}: ${JSON.stringify(dataset)}`);
    let rows = 0;
    for (const file of dataset.files) {
      const download = await get(file.url);
      assert.equal(download.status, 200, `a file of ${table}`);
      rows += Number(parquetMetadata(await download.arrayBuffer()).num_rows);
    }
    assert.equal(rows, dataset.numRecords);
  }

  /** Deletion vectors and shards call for copies, and two requests at once race to write the same ones. */
  function readDatasetTwice(turn: number) {
    const table = ['accounts', 'posts', 'accounts', 'kinds'][turn % 4]!;
    return Promise.all([0, 1].map(() => readDataset(table, 1 + (turn % 3))));
  }

  /** Failures and clients that go away are where handles leak. */
  async function misbehave() {
    const refused = [
      await post('/v1/query', { sql: 'SELECT nothing FROM posts' }),
      await post('/v1/tables/posts/rows', [{ id: 'x' }]),
    ];
    assert.deepEqual(
      refused.map(({ status }) => status),
      [400, 422],
    );
    await Promise.all(refused.map((response) => response.arrayBuffer()));
    await (
      await post('/v1/query', { sql: 'SELECT range, md5(range::VARCHAR) FROM range(200000)' })
    ).body?.cancel();
  }

  function maintain(turn: number) {
    const table = TABLES[turn % TABLES.length];
    return sql(`OPTIMIZE ${table}; VACUUM ${table}`);
  }

  const clients: Client[] = [
    { name: 'drops', everyMs: 5000, act: drop },
    { name: 'POSTs', everyMs: 1500, act: append },
    { name: 'row changes', everyMs: 5000, act: change },
    { name: 'HTTP queries', everyMs: 2000, act: query },
    { name: 'pairs of datasets', everyMs: 10_000, act: readDatasetTwice },
    { name: 'bad HTTP clients', everyMs: 10_000, act: misbehave },
    { name: 'maintenance runs', everyMs: 8000, act: maintain },
  ];

  async function assertOutcome() {
    const totals = (table: string) =>
      sql(`SELECT count(*) AS n, count(DISTINCT id) AS ids, sum(id) AS total FROM ${table}`);
    assert.deepEqual(await totals('events'), totalsOf(sent.files * FILE_ROWS));
    assert.deepEqual(await totals('clean'), totalsOf(sent.files * FILE_ROWS));
    assert.deepEqual(await totals('posts'), totalsOf(sent.posts * POST_ROWS));
    assert.deepEqual(
      await sql('FROM kinds ORDER BY kind'),
      await sql('SELECT kind, count(*) AS n FROM events GROUP BY kind ORDER BY kind'),
    );
    const expected = [...balances].map(([id, balance]) => ({ id, balance })).toSorted((a, b) => a.id - b.id);
    assert.deepEqual(await sql('FROM accounts ORDER BY id'), expected);
  }

  return { clients, assertOutcome };
}
