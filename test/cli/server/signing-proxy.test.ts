import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { withConsole } from '../../../cli/server/console-pages.ts';
import { signingProxy } from '../../../cli/server/signing-proxy.ts';
import { localGuard } from '../../../lib/api/local-guard.ts';

/** The proxy, in front of a stand-in for the gateway and its buckets. */
async function testProxy() {
  const calls: { line: string; headers: IncomingHttpHeaders; body: string }[] = [];
  const gateway = createServer((request, response) => {
    const { method, url = '', headers } = request;
    void text(request).then((body) => {
      calls.push({ line: `${method} ${url}`, headers, body });
      if (url === '/v1/query') response.writeHead(303, { location: `${apiUrl}/bucket/result` }).end();
      else if (url === '/v1/sql') response.writeHead(403).end('{"message":"Forbidden"}');
      else if (url.includes('/uploads'))
        response.end(JSON.stringify({ url: `${apiUrl}/bucket/file`, file: 't/a b.csv' }));
      else response.writeHead(200, { 'access-control-allow-origin': '*' }).end(`answer of ${url}`);
    });
  });
  await once(gateway.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void gateway.close());
  const apiUrl = `http://127.0.0.1:${(gateway.address() as AddressInfo).port}`;
  const credentials = async () => ({ accessKeyId: 'id', secretAccessKey: 'secret', sessionToken: 'session' });
  const proxy = signingProxy({ apiUrl, region: 'eu-west-1', credentials }, localGuard(undefined), (error) =>
    expect.unreachable(String(error)),
  );
  const app = withConsole(proxy, 'aws:Test', undefined);
  const send = (method: string, path: string, body?: string | Buffer, headers: Record<string, string> = {}) =>
    app.request(path, { method, body, headers: { host: 'localhost:4801', ...headers } });
  return { calls, send };
}

test("a request is signed, and passes on none of the browser's or the gateway's other headers", async () => {
  const { calls, send } = await testProxy();
  const response = await send('GET', '/v1/tables?q=a+b%2Bc', undefined, {
    cookie: 'other=1',
    accept: 'text/csv',
  });
  expect(await response.text()).toBe('answer of /v1/tables?q=a%20b%2Bc');
  expect(response.headers.has('access-control-allow-origin')).toBe(false);
  expect(calls[0]!.headers).toMatchObject({
    accept: 'text/csv',
    authorization: expect.stringMatching(/^AWS4-HMAC-SHA256 Credential=id\/\d{8}\/eu-west-1\/execute-api\//),
    'x-amz-security-token': 'session',
  });
  expect(calls[0]!.headers.cookie).toBeUndefined();
});

test('large results and uploads pass through, and the buckets get no credentials', async () => {
  const { calls, send } = await testProxy();
  expect(await (await send('POST', '/v1/query', '{}')).text()).toBe('answer of /bucket/result');
  const upload = await send('PUT', '/v1/tables/t/uploads?name=a%20b.csv', 'id\n1\n', {
    'content-length': '5',
  });
  expect(await upload.json()).toEqual({ file: 't/a b.csv' });
  expect(calls.map(({ line, headers, body }) => [line, 'authorization' in headers, body])).toEqual([
    ['POST /v1/query', true, '{}'],
    ['GET /bucket/result', false, ''],
    ['POST /v1/tables/t/uploads?name=a%20b.csv', true, ''],
    ['PUT /bucket/file', false, 'id\n1\n'],
  ]);
  expect([calls[1], calls[3]].flatMap((call) => Object.keys(call!.headers)).join()).not.toContain('x-amz');
  expect(calls[3]!.headers['content-length']).toBe('5');
});

test('text that the gateway would change goes as bytes, and keeps its format', async () => {
  const { calls, send } = await testProxy();
  for (const encoding of ['utf8', 'latin1'] as const)
    await send('POST', '/v1/tables/t/rows', Buffer.from('José', encoding), { 'content-type': 'text/csv' });
  expect(calls.map(({ headers }) => [headers['content-type'], headers['content-length']])).toEqual([
    ['text/csv', '5'],
    ['application/octet-stream; type="text/csv"', '4'],
  ]);
});

test("the gateway's refusal is a problem that names the remedy", async () => {
  const response = await (await testProxy()).send('POST', '/v1/sql', '{}');
  expect(await response.json()).toMatchObject({
    status: 403,
    code: 'access_denied',
    detail: expect.stringContaining('grantWrite'),
  });
});

test('nothing is signed for another page or host, and a link opens only a page', async () => {
  const { calls, send } = await testProxy();
  const foreign: Record<string, string>[] = [
    { host: 'rebound.example' },
    { origin: 'https://page.example' },
    { 'sec-fetch-site': 'cross-site' },
  ];
  for (const headers of foreign)
    for (const [method, path] of [
      ['GET', '/'],
      ['GET', '/v1/tables'],
      ['POST', '/v1/query'],
      ['PUT', '/v1/tables/t/uploads'],
      ['OPTIONS', '/v1/sql'],
    ])
      expect((await send(method!, path!, undefined, headers)).status, `${method} ${path}`).toBe(403);
  const link = { 'sec-fetch-site': 'cross-site', 'sec-fetch-dest': 'document' };
  expect((await send('GET', '/v1/tables', undefined, link)).status).toBe(403);
  expect(calls).toEqual([]);
});
