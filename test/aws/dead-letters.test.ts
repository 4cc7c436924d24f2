import { expect, test } from 'vitest';
import { redrive } from '../../lib/aws/dead-letters.ts';
import { taskMessage } from '../../lib/aws/landing-message.ts';
import type { Message, WorkQueue } from '../../lib/aws/work-queue.ts';
import { testLake } from '../support/lake.ts';

function queueOf(bodies: string[]) {
  const visible = bodies.map((body, id): Message => ({
    id: `${id}`,
    receiptHandle: '',
    body,
    receiveCount: 1,
  }));
  const queue: WorkQueue = {
    receive: async () => visible.splice(0, 10),
    hide: async (messages) => void visible.push(...messages),
    send: () => Promise.reject(new Error('Nothing is sent')),
    delete: async () => {},
  };
  return { ...queue, visible };
}

test('a redrive loads each file once, and keeps the letters that still fail or were not asked for', async () => {
  const t = testLake();
  await t.stores.tables.put('main/broken/_delta_log/00000000000000000000.json', Buffer.from('{"metaD'));
  const bodies = [];
  for (const key of ['t/a.csv', 'u/a.csv', 'broken/a.csv']) {
    await t.stores.landing.put(key, Buffer.from('id\n1\n'));
    bodies.push(taskMessage({ object: (await t.stores.landing.head(key))!, faults: 6 }).body);
  }
  const queues = { ingest: queueOf([...bodies, bodies[0]!, 'not JSON']), afterCommit: queueOf([]) };
  const onWarning = (text: string) => t.warnings.push(text);

  const buckets = { own: 'landing', added: [] };
  const first = await redrive(t.lake, queues, buckets, { table: 'main.t', onWarning });
  expect(first).toMatchObject({
    receipts: [{ file: 't/a.csv', status: 'committed' }],
    cleared: 3,
    errors: [],
  });
  const second = await redrive(t.lake, queues, buckets, { onWarning });
  expect(second).toMatchObject({
    receipts: [{ file: 'u/a.csv' }],
    cleared: 1,
    errors: [{ code: 'damaged_table' }],
  });
  expect(queues.ingest.visible.map(({ body }) => body)).toEqual([bodies[2]]);
  expect([await t.data(), t.warnings]).toEqual([[{ id: 1 }], [expect.stringContaining('not JSON')]]);
});
