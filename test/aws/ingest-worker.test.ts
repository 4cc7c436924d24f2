import { expect, test } from 'vitest';
import { toArray } from '../../lib/base/collections.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { afterCommitEvents } from '../../lib/aws/commit-events.ts';
import { type Invocation, ingestMessages } from '../../lib/aws/ingest-worker.ts';
import { taskMessage } from '../../lib/aws/landing-message.ts';
import type { Message, Outgoing, WorkQueue } from '../../lib/aws/work-queue.ts';
import type { ObjectStore } from '../../lib/storage/object-store.ts';
import { intercepted, memoryStore } from '../support/faults.ts';
import { testLake } from '../support/lake.ts';

const IDS = 'SELECT id FROM t ORDER BY id';
const NEVER = new Promise<never>(() => undefined);

function s3Event(key: string, size = 0, versionId = 'first') {
  const object = {
    key: encodeURIComponent(key).replaceAll('%20', '+').replaceAll('%2F', '/'),
    size,
    eTag: 'tag',
    versionId,
  };
  return JSON.stringify({
    Records: [
      {
        eventName: 'ObjectCreated:Put',
        eventTime: '2026-01-01T00:00:00Z',
        userIdentity: { principalId: 'AWS:ann' },
        s3: { object },
      },
    ],
  });
}

/** A queue in which every lease ends between invocations. */
class TestQueue implements WorkQueue {
  readonly messages = new Set<Message>();
  readonly delays: (number | undefined)[] = [];
  visible: Message[] = [];

  async receive() {
    return this.visible
      .splice(0, 10)
      .map((message) => Object.assign(message, { receiveCount: message.receiveCount + 1 }));
  }
  async send(outgoing: readonly Outgoing[]) {
    for (const { body, delaySeconds } of outgoing) {
      this.messages.add({ id: systemRuntime.uuid(), receiptHandle: '', body, receiveCount: 0 });
      this.delays.push(delaySeconds);
    }
  }
  async delete(messages: readonly Message[]) {
    for (const message of messages) this.messages.delete(message);
  }
  async hide() {}
}

function setUp(wrap = (store: ObjectStore) => store) {
  const real = testLake({ store: memoryStore() });
  const queue = new TestQueue();
  const faults: unknown[] = [];
  return {
    ...real,
    queue,
    faults,
    async upload(key: string, content: string) {
      await real.stores.landing.put(key, Buffer.from(content));
      await queue.send([{ body: s3Event(key, content.length, (await real.stores.landing.head(key))!.etag) }]);
    },
    /** A fresh function gets the first ten messages. */
    async invoke(more: Partial<Invocation> = {}) {
      queue.visible = [...queue.messages];
      const { files } = testLake({ store: wrap(real.store) }).lake;
      const invocation = {
        files,
        buckets: { own: 'landing', added: [] },
        queue,
        runtime: systemRuntime,
        budgetMs: 50_000,
        batchBytes: 1000,
        onReceipts: async () => {},
        onFault: (error: unknown) => void faults.push(error),
      };
      const delivered = await queue.receive();
      const failed = await ingestMessages({ ...invocation, ...more }, delivered);
      // As Lambda does.
      await queue.delete(delivered.filter((message) => !failed.includes(message)));
      return failed;
    },
  };
}

test('ten messages draw the rest of a flood into their commit, whose history names the uploader', async () => {
  const t = setUp();
  for (const id of Array(45).keys()) await t.upload(`t/a b+c%20é ${id}.csv`, `id\n${id}\n`);
  await t.upload('t/bad.csv', 'id\n1,2\n');
  await t.queue.send([...t.queue.messages].slice(0, 2));
  expect([await t.invoke(), t.queue.messages.size]).toEqual([[], 0]);
  expect(await t.rows('DESCRIBE HISTORY t')).toMatchObject([
    { userName: 'AWS:ann', operationMetrics: { numOutputRows: '45' } },
  ]);
});

test("S3's test event is done with, and a message that is no event is left for the dead-letter queue", async () => {
  const t = setUp();
  await t.queue.send([{ body: '{"Service":"Amazon S3","Event":"s3:TestEvent"}' }, { body: 'hello' }]);
  expect(await t.invoke()).toMatchObject([{ body: 'hello' }]);
});

test('what does not fit the disk or the time is handed back as new messages', async () => {
  const t = setUp();
  for (const id of [1, 2, 3]) await t.upload(`t/${id}.csv`, `id\n${id}\n`);
  let nowMs = 0;
  const limited = {
    batchBytes: 10,
    runtime: { ...systemRuntime, now: () => nowMs },
    onReceipts: async () => void (nowMs += 30_000),
  };
  expect([await t.invoke(limited), await t.column(IDS)]).toEqual([[], [1, 2]]);
  expect([...t.queue.messages]).toMatchObject([{ receiveCount: 0 }]);
  await t.invoke(limited);
  expect(await t.column(IDS)).toEqual([1, 2, 3]);
});

test('a passing fault is tried again with growing waits, and never quarantined', async () => {
  let isDown = true;
  const t = setUp((store) =>
    intercepted(store, async (method, _, carryOut) =>
      isDown && method === 'download' ? Promise.reject(new Error('SlowDown')) : carryOut(),
    ),
  );
  await t.upload('t/a.csv', 'id\n1\n');
  const failed = [];
  for (const _ of Array(9)) failed.push((await t.invoke()).length);
  expect([failed, t.queue.delays]).toEqual([
    [0, 0, 0, 0, 0, 0, 1, 1, 1],
    [undefined, 2, 10, 60, 300, 900, 900],
  ]);
  isDown = false;
  await t.invoke();
  expect([await t.column(IDS), (await t.lake.files.loads({ status: 'rejected' })).rows]).toEqual([[1], []]);
});

test('the tries that an outage spoils are no strikes', async () => {
  let isDown = true;
  const t = setUp((store) =>
    intercepted(store, async (method, _, carryOut) =>
      isDown && /download|delete/.test(method) ? Promise.reject(new Error('SlowDown')) : carryOut(),
    ),
  );
  await t.upload('t/a.csv', 'id\n1\n');
  for (const _ of Array(5)) await t.invoke();
  isDown = false;
  await t.invoke();
  expect([await t.column(IDS), await toArray(t.stores.quarantine.list(''))]).toEqual([[1], []]);
});

test("a message worn by its neighbours' deaths is renewed before it can be a dead letter", async () => {
  const t = setUp();
  await t.upload('t/a.csv', 'id\n1\n');
  for (const message of t.queue.messages) message.receiveCount = 4;
  await t.invoke();
  expect([...t.queue.messages]).toMatchObject([{ receiveCount: 0 }]);
  await t.invoke();
  expect(await t.column(IDS)).toEqual([1]);
});

test('a file that kills the function is quarantined, and its neighbours load', async () => {
  let die = () => {};
  let deaths = 0;
  const t = setUp((store) =>
    intercepted(store, async (method, key, carryOut) => {
      const result: any = await carryOut();
      // Opening its receipt is the last step before a file is read.
      if (
        !/create|swap/.test(method) ||
        !key.includes('receipts') ||
        !/killer.*"pending"/.test(result?.bytes.toString())
      )
        return result;
      deaths++;
      die();
      return NEVER;
    }),
  );
  for (const name of ['1', 'killer', '2']) await t.upload(`t/${name}.csv`, `id\n${name}\n`);
  for (let turn = 0; turn < 6 && t.queue.messages.size > 0; turn++)
    await Promise.race([t.invoke(), new Promise<void>((resolve) => (die = resolve))]);
  expect([deaths, t.queue.messages.size, await t.column(IDS)]).toEqual([3, 0, [1, 2]]);
  expect((await t.lake.files.loads({ status: 'rejected' })).rows).toMatchObject([
    { file: 't/killer.csv', error: expect.stringContaining('out of memory or time') },
  ]);
});

test('a sweep finds what no event announced, and nothing twice', async () => {
  const t = setUp();
  await t.load('t/known.csv', 'id\n1\n');
  for (const key of ['t/missed.csv', 't/_hidden.csv'])
    await t.stores.landing.put(key, Buffer.from('id\n2\n'));
  const sweep = async () => (await toArray(t.lake.files.unannounced())).flat();
  await t.queue.send((await sweep()).map((object) => taskMessage({ object })));
  await t.invoke();
  expect([await t.column(IDS), await sweep()]).toEqual([[1, 2], []]);
});

test('a receipt that its loader could not close is mended by the next delivery, and swept no more', async () => {
  let canClose = false;
  const t = setUp((store) =>
    intercepted(store, async (method, _, carryOut) =>
      !canClose && method === 'swap' ? Promise.reject(new Error('SlowDown')) : carryOut(),
    ),
  );
  const sweep = async () => (await toArray(t.lake.files.unannounced())).flat();
  await t.upload('t/a.csv', 'id\n1\n');
  await t.invoke();
  const found = await sweep();
  canClose = true;
  await t.queue.send(found.map((object) => taskMessage({ object })));
  await t.invoke();
  expect([found.length, await sweep(), await t.column(IDS)]).toEqual([1, [], [1]]);
});

test('a table that a sweep cannot read hides no file', async () => {
  const t = setUp();
  await t.stores.tables.put('main/a/_silt/location', Buffer.from('not JSON'));
  for (const key of ['a/1.csv', 't/2.csv']) await t.stores.landing.put(key, Buffer.from('id\n2\n'));
  expect((await toArray(t.lake.files.unannounced())).flat()).toMatchObject([
    { key: 'a/1.csv' },
    { key: 't/2.csv' },
  ]);
});

test("a log entry's event writes the checkpoint that is due, and other keys do nothing", async () => {
  const t = testLake({ store: memoryStore(), hasCommitEvents: true });
  await t.lake.sql(
    "CREATE TABLE t (id INT) TBLPROPERTIES ('delta.checkpointInterval' = 2); INSERT INTO t VALUES (1); INSERT INTO t VALUES (2)",
  );
  const after = (...keys: string[]) =>
    afterCommitEvents(
      t.lake,
      keys.map((key) => ({ id: key, receiptHandle: '', receiveCount: 1, body: s3Event(key) })),
    );
  const entry = 'tables/main/t/_delta_log/00000000000000000002.json';
  expect(await after('tables/main/t/notes.json', `${entry}.x.json`)).toMatchObject({
    checkpoints: 0,
    failures: [],
  });
  expect([(await after(entry, entry)).checkpoints, (await after(entry)).checkpoints]).toEqual([1, 0]);
});

test('a copy comes back by itself, and is taken back when its original has been deleted', async () => {
  const t = setUp();
  await t.upload('t/a.csv', 'id\n1\n');
  await t.invoke();
  await t.upload('t/done/a.csv', 'id\n1\n');
  await t.invoke();
  expect([await t.column(IDS), t.queue.messages.size]).toEqual([[1, 1], 1]);
  expect(t.queue.delays.at(-1)).toBeGreaterThan(0);
  await t.stores.landing.delete(['t/a.csv']);
  await t.invoke();
  expect([await t.column(IDS), t.queue.messages.size, t.faults]).toEqual([[1], 0, []]);
});
