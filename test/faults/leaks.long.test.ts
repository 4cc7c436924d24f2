// Leaks that were once found in a server. The soak looks for others.
import { queryObjects } from 'node:v8';
import { expect, test } from 'vitest';
import { createApp } from '../../lib/api/app.ts';
import { Interrupter } from '../../lib/jobs/interrupter.ts';
import { testLake } from '../support/lake.ts';

test('nothing of a query stays in memory once it is answered', async () => {
  const app = createApp(testLake().lake, { onError: (error) => expect.unreachable(String(error)) });
  for (let turn = 0; turn < 20; turn++) {
    const response = await app.request('/v1/query', { method: 'POST', body: '{"sql": "SELECT 1 AS n"}' });
    expect(await response.json()).toMatchObject({ rows: [{ n: 1 }] });
  }
  // The last one may still be in a register or a pending callback.
  expect(queryObjects(Interrupter, { format: 'count' })).toBeLessThan(5);
});
