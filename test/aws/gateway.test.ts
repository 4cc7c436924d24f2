import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { createClient } from '../../client/index.ts';
import { httpHandler } from '../../functions/http.ts';
import { temporaryFolder, testLake } from '../support/lake.ts';

/** The functions behind what API Gateway does to a body. */
function behindGateway() {
  const { lake } = testLake({ limits: { requestTimeMs: 60_000 } });
  const handler = httpHandler({}, lake);
  const fetch = async (url: URL, init: RequestInit) => {
    const request = new Request(url, init);
    const isBase64Encoded = !/^(text\/|application\/json)/.test(request.headers.get('content-type') ?? '');
    const event = {
      version: '2.0',
      rawPath: url.pathname,
      rawQueryString: url.search.slice(1),
      headers: Object.fromEntries(request.headers),
      body: Buffer.from(await request.arrayBuffer()).toString(isBase64Encoded ? 'base64' : 'utf8'),
      isBase64Encoded,
      requestContext: { domainName: 'localhost', http: { method: request.method } },
    };
    const { body, statusCode, headers } = await handler(event as any, {} as any);
    return new Response(body, { status: statusCode, headers });
  };
  const post = async (path: string, text: string, type: string) => {
    const init = { method: 'POST', body: Buffer.from(text, 'latin1'), headers: { 'content-type': type } };
    const response = await fetch(new URL(path, 'http://127.0.0.1:1'), init);
    return `${response.status} ${await response.text()}`;
  };
  return { lake, fetch, post };
}

test('Latin-1 is refused wherever it would be changed, and loads as bytes', async () => {
  const { lake, post } = behindGateway();
  await lake.sql("CREATE TABLE t (name STRING) TBLPROPERTIES ('silt.ingest.encoding' = 'latin1')");
  const [rows, sql] = ['name\nJosé\n', JSON.stringify({ sql: "INSERT INTO t VALUES ('José')" })];
  expect(await post('/v1/tables/t/rows', rows, 'text/csv')).toMatch(/^400 .*application\/octet-stream/);
  expect(await post('/v1/sql', sql, 'application/json')).toMatch(/^400 .*application\/octet-stream/);
  expect(await post('/v1/sql', sql, 'application/octet-stream')).toMatch(/^400 .*not UTF-8/);
  expect(await post('/v1/tables/t/rows', rows, 'application/octet-stream; type="text/csv"')).toMatch(/^200/);
  expect((await lake.sql('FROM t')).rows).toEqual([{ name: 'José' }]);
});

test('the client gets Latin-1 through, and a U+FFFD that is meant', async () => {
  const { lake, fetch } = behindGateway();
  const aws = { region: 'us-east-1', credentials: { accessKeyId: 'test', secretAccessKey: 'test' } };
  const client = createClient({ url: 'http://127.0.0.1:1', aws, fetch });
  await client.sql(`CREATE TABLE t (name STRING) TBLPROPERTIES ('silt.ingest.encoding' = 'latin1');
    INSERT INTO t VALUES ('\uFFFD')`);
  await client
    .table('t')
    .append({ content: new Blob([Buffer.from('name\nJosé\n', 'latin1')], { type: 'text/csv' }) });
  expect((await lake.sql('FROM t ORDER BY name')).rows).toEqual([{ name: 'José' }, { name: '\uFFFD' }]);
});

test.each(['small', 'large'])(
  "the manual's curl fetches a %s result with a role's credentials",
  async (size) => {
    const server = createServer(({ url, headers }, response) => {
      const proof = Object.keys(headers).filter((name) => /^(x-amz-|authorization)/.test(name));
      if (url === '/signed') response.writeHead(proof.length > 0 ? 403 : 200).end('large');
      else if (headers['x-amz-security-token'] !== 'session') response.writeHead(403).end();
      else if (size === 'large') response.writeHead(303, { location: `${API_URL}/signed` }).end();
      else response.end('small');
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close());
    const API_URL = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    const script = /```sh\n([^`]*--aws-sigv4[^`]*)```/.exec(readFileSync('docs/aws.md', 'utf8'))![1]!;
    const keys = { AWS_ACCESS_KEY_ID: 'test', AWS_SECRET_ACCESS_KEY: 'test', AWS_SESSION_TOKEN: 'session' };
    const cwd = temporaryFolder();
    const env = { PATH: process.env.PATH, AWS_REGION: 'us-east-1', API_URL, ...keys };
    await promisify(execFile)('sh', ['-ec', script], { cwd, env });
    expect(readFileSync(join(cwd, 'result.json'), 'utf8')).toBe(size);
  },
);
