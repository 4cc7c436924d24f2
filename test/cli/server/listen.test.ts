import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { Hono } from 'hono';
import { expect, onTestFinished, test } from 'vitest';
import { listen } from '../../../cli/server/listen.ts';

test('a path means here what it meant to a proxy in front, or is refused', async () => {
  const api = new Hono().get('*', (context) => context.body(null));
  const server = await listen(api, 'lake', { host: '127.0.0.1', port: 0 });
  onTestFinished(() => server.close());
  const statusOf = async (path: string) => {
    const [response] = (await once(get(server.url, { path, agent: false }), 'response')) as [IncomingMessage];
    return response.resume().statusCode;
  };
  for (const step of ['../', '%2e%2E/', '..\\'])
    expect(await statusOf(`/delta-sharing/${step}v1/tables`), step).toBe(400);
  for (const path of [
    '/v1/tables/a..b?where=x/../\\',
    '/v1/tables/%C3%A9%2F%5C%',
    '/v1/{"}',
    `${server.url}/v1`,
  ])
    expect(await statusOf(path), path).toBe(200);
});
