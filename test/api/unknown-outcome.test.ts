import { expect, test } from 'vitest';
import { createApp } from '../../lib/api/app.ts';
import { SiltError } from '../../lib/base/errors.ts';
import { hurriedRuntime, intercepted, isLogEntry, memoryStore } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';

function setup(isDown: (method: string, key: string) => boolean) {
  const store = intercepted(memoryStore(), async (method, key, carryOut) => {
    if (isDown(method, key)) throw new SiltError('storage_failed', 'The store is down.');
    return carryOut();
  });
  const app = createApp(testLake({ store, runtime: hurriedRuntime() }).lake, { onError: () => undefined });
  return async (path: string, body: object, headers = {}) => {
    const response = await app.request(path, {
      method: 'POST',
      body: JSON.stringify(body),
      headers: { 'content-type': 'application/json', ...headers },
    });
    return [response.status, ((await response.json()) as any).code, response.headers.get('retry-after')];
  };
}

const KEY = { 'idempotency-key': 'k' };

test('a write that may have committed invites a repeat only if it has a key', async () => {
  const post = setup(isLogEntry);
  expect(await post('/v1/tables/t/rows', [{ id: 1 }])).toEqual([409, 'commit_unknown', null]);
  expect(await post('/v1/tables/t/rows', [{ id: 1 }], KEY)).toEqual([503, 'commit_unknown', '1']);
});

test('so does a script that meets an outage after one of its statements has committed', async () => {
  const post = setup((_, key) => key.includes('main/down/'));
  const [write, fail] = ['CREATE OR REPLACE TABLE t (id INT)', 'CREATE TABLE down (id INT)'];
  expect(await post('/v1/sql', { sql: `${write}; ${fail}` })).toEqual([409, 'storage_failed', null]);
  expect(await post('/v1/sql', { sql: `${write}; ${fail}` }, KEY)).toEqual([503, 'storage_failed', '1']);
  expect(await post('/v1/sql', { sql: `${fail}; ${write}` })).toEqual([503, 'storage_failed', '1']);
});
