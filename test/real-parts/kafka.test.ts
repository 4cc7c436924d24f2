// `consume` behind a real broker. Kafka's own consumer stands where Lambda's poller would, and sends events in its format.
import { beforeAll, expect, test } from 'vitest';
import { kafkaRecords } from '../../lib/aws/stream-events.ts';
import { temporaryFolder, testLake } from '../support/lake.ts';
import { type Kafka, startKafka } from './kafka/broker.ts';

const ids = (from: number, to: number) => Array.from({ length: to - from }, (_, index) => from + index);
const values = (from: number, to: number) => ids(from, to).map((id) => JSON.stringify({ id }));

let kafka: Kafka;

beforeAll(async () => {
  kafka = await startKafka();
  return kafka.stop;
});

/** A member of a consumer group, with a lake of its own on the shared folder, as each function has. */
async function member(folder: string, name: string, group: string, topic: string, batchSize: number) {
  const { lake } = testLake({ folder });
  await kafka.ask('join', name, group, topic, batchSize);
  const total = { received: 0, loaded: 0, quarantined: 0, skipped: 0 };
  const poll = async () => kafkaRecords(await kafka.ask('poll', name), '');
  const deliver = async (records: Awaited<ReturnType<typeof poll>>) => {
    const consumed = await lake.table('t').consume(records);
    total.received += records.length;
    for (const key of ['loaded', 'quarantined', 'skipped'] as const) total[key] += consumed[key];
  };
  return {
    total,
    deliver,
    /** Whether the group took its offsets. */
    commit: (): Promise<boolean> => kafka.ask('commit', name),
    partitions: (): Promise<number[]> => kafka.ask('partitions', name),
    leave: () => kafka.ask('leave', name),
    async nextBatch() {
      for (;;) {
        const records = await poll();
        if (records.length > 0) return records;
      }
    },
    /** One turn of a poller: the group hears of a batch only after the table has it. */
    async turn() {
      const records = await poll();
      if (records.length === 0) return;
      await deliver(records);
      await kafka.ask('commit', name);
    },
  };
}

test('each record ends once, through two rebalances and a replay', async () => {
  const folder = temporaryFolder();
  const { lake, column } = testLake({ folder });
  await kafka.ask('create', 'clicks', 4);
  await kafka.ask('send', 'clicks', 'commit', ...values(0, 400), 'not JSON', '');
  await kafka.ask('send', 'clicks', 'abort', ...values(9000, 9040));
  await kafka.ask('send', 'clicks', 'commit', ...values(400, 800), '[1]');
  const count = async () => Number((await column('SELECT count(*) FROM t'))[0]);

  // One batch reaches the table, but not the group. The next is held by a member that then stalls.
  const first = await member(folder, 'first', 'loaders', 'clicks', 70);
  await first.deliver(await first.nextBatch());
  const held = await first.nextBatch();
  expect(await first.partitions()).toEqual([0, 1, 2, 3]);

  // The broker gives up on it, and hands its partitions to another, which reads both batches again.
  const second = await member(folder, 'second', 'loaders', 'clicks', 110);
  const again = await second.nextBatch();
  expect(await second.partitions()).toEqual([0, 1, 2, 3]);
  await Promise.all([first.deliver(held), second.deliver(again)]);
  expect(await first.commit()).toBe(false);

  // The first comes back, and the two share the topic while more is sent.
  while ((await first.partitions()).length !== 2 || (await second.partitions()).length !== 2)
    await Promise.all([first.turn(), second.turn()]);
  await kafka.ask('send', 'clicks', 'commit', ...values(800, 1200));
  while ((await count()) < 1200) await Promise.all([first.turn(), second.turn()]);
  await Promise.all([first.leave(), second.leave()]);

  expect(await column('SELECT id FROM t ORDER BY id')).toEqual(ids(0, 1200));
  expect(await column('SELECT text FROM t_bad_rows ORDER BY text')).toEqual(['[1]', 'not JSON']);
  expect(first.total.loaded + second.total.loaded).toBe(1200);
  expect(first.total.skipped + second.total.skipped).toBeGreaterThan(70);

  // A new group reads everything again, in other batches.
  const { version } = await lake.table('t').describe();
  const replay = await member(folder, 'replay', 'replayers', 'clicks', 333);
  while (replay.total.received < 1203) await replay.turn();
  await replay.leave();
  expect(replay.total).toEqual({ received: 1203, loaded: 0, quarantined: 0, skipped: 1203 });
  expect((await lake.table('t').describe()).version).toBe(version);
  expect(await lake.check()).toMatchObject([{ faults: [] }, { faults: [] }]);
});

test('a topic that is deleted and made again is read from its start, once', async () => {
  const folder = temporaryFolder();
  const readAll = async (name: string, count: number) => {
    const reader = await member(folder, name, name, 'orders', 15);
    while (reader.total.received < count) await reader.turn();
    await reader.leave();
  };
  await kafka.ask('create', 'orders', 2);
  await kafka.ask('send', 'orders', 'commit', ...values(0, 60));
  await readAll('old', 60);
  await kafka.ask('delete', 'orders');
  await kafka.ask('create', 'orders', 2);
  await kafka.ask('send', 'orders', 'commit', ...values(60, 140));
  await readAll('new', 80);
  await readAll('new again', 80);
  expect(await testLake({ folder }).column('SELECT id FROM t ORDER BY id')).toEqual(ids(0, 140));
});
