import { createHash } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { kafkaRecords, kinesisRecords } from '../../../lib/aws/stream-events.ts';
import { systemRuntime } from '../../../lib/base/runtime.ts';
import { FolderStore } from '../../../lib/storage/folder/folder-store.ts';
import { change, kafkaEvent, type KafkaRecord, kinesisEvent, withSchema } from '../../support/envelopes.ts';
import { temporaryFolder, testLake } from '../../support/lake.ts';

const DAY_MS = 86_400_000;

function streamLake(setup?: Parameters<typeof testLake>[0]) {
  const lake = testLake(setup);
  return {
    ...lake,
    kafka: (records: KafkaRecord[], format?: 'debezium') =>
      lake.lake.table('t').consume(kafkaRecords(kafkaEvent(records), ''), { format }),
    kinesis: (event: object) => lake.lake.table('t').consume(kinesisRecords(event), { retentionMs: DAY_MS }),
    ids: () => lake.column('SELECT id FROM t ORDER BY id'),
    bad: () => lake.rows('SELECT file, reason, text FROM t_bad_rows ORDER BY file'),
  };
}

const inTurn = (...values: unknown[]) => values.map((value, offset) => ({ offset, value }));
const numbered = (from: number, to: number, partition = 0) =>
  Array.from({ length: to - from }, (_, index) => ({
    partition,
    offset: from + index,
    value: { id: 100 * partition + from + index },
  }));

describe('Kafka', () => {
  test('values take the type rules of files, and offsets commit with the rows', async () => {
    const { kafka, types, rows, actions } = streamLake();
    await kafka(inTurn('{"id": 1,\n "day": "2026-01-01", "n": 1, "at": {"x": 1}}', undefined));
    const { version } = await kafka([
      { offset: 7, value: '{"id": 2, "n": 1.5, "big": 12345678901234567890123}' },
    ]);
    expect(await types()).toEqual({
      id: 'long',
      day: 'date',
      n: 'double',
      at: 'struct<x:long>',
      big: 'decimal(38,0)',
    });
    expect(await rows('SELECT n, big::VARCHAR AS big, _source_file FROM t ORDER BY id')).toEqual([
      { n: 1, big: null, _source_file: 'kafka:orders' },
      { n: 1.5, big: '12345678901234567890123', _source_file: 'kafka:orders' },
    ]);
    expect(actions(version).find(({ txn }) => txn).txn).toMatchObject({
      appId: 'silt.stream kafka:orders/0',
      version: 7,
    });
    expect(actions(version).some(({ add }) => add)).toBe(true);
  });

  test('batches that repeat, regroup and race add no row twice', async () => {
    const { kafka, ids } = streamLake();
    const { version } = await kafka(numbered(0, 3));
    expect(await kafka(numbered(1, 3))).toEqual({ version, loaded: 0, quarantined: 0, skipped: 2 });
    await Promise.all([
      kafka([...numbered(2, 5), ...numbered(0, 2, 1)]),
      kafka(numbered(0, 6)),
      kafka(numbered(0, 1, 1)),
    ]);
    expect(await ids()).toEqual([0, 1, 2, 3, 4, 5, 100, 101]);
  });

  test('a topic that was made anew is read from its start, once', async () => {
    const { kafka, ids } = streamLake();
    await kafka(numbered(0, 3));
    const anew = [10, 11].map((id, offset) => ({ offset, timestamp: 5000, value: { id } }));
    await kafka(anew.slice(0, 1));
    await kafka(anew);
    await kafka(anew);
    expect(await ids()).toEqual([0, 1, 2, 10, 11]);
  });

  test('a new topic is read whole, although some of its records are dated early', async () => {
    const { kafka, ids } = streamLake();
    await kafka(numbered(0, 3));
    await kafka([1, 5000, 1].map((timestamp, offset) => ({ offset, timestamp, value: { id: 10 + offset } })));
    expect(await ids()).toEqual([0, 1, 2, 10, 11, 12]);
  });

  test.each([
    ['started at the latest record', [numbered(3, 5)], [1, 3, 4, 5]],
    ['left a gap', [numbered(0, 1), numbered(3, 5)], [0, 1, 3, 4, 5]],
  ])(
    'a replay doubles nothing where the table %s, and an unread record is dated late',
    async (_, read, all) => {
      const { kafka, ids } = streamLake();
      for (const batch of read) await kafka(batch);
      const topic = numbered(0, 6).map((one) => (one.offset === 1 ? { ...one, timestamp: 5000 } : one));
      for (const batch of [topic.slice(0, 2), topic.slice(2, 4), topic.slice(4), topic]) await kafka(batch);
      expect(await ids()).toEqual(all);
    },
  );

  test('a table that started at the latest record reads a new topic from its start', async () => {
    const { kafka, ids } = streamLake();
    await kafka(numbered(2, 4));
    const anew = [10, 11, 12, 13].map((id, offset) => ({ offset, timestamp: 5000, value: { id } }));
    for (const batch of [anew.slice(0, 1), anew.slice(1), anew]) await kafka(batch);
    expect(await ids()).toEqual([2, 3, 10, 11, 12, 13]);
  });

  test('a record from the future is read once, and hides no new topic', async () => {
    const { kafka, ids } = streamLake();
    const old = numbered(0, 3).map((one) =>
      one.offset === 1 ? { ...one, timestamp: Date.now() + 999 * DAY_MS } : one,
    );
    const anew = [10, 11].map((id, offset) => ({ offset, timestamp: 5000, value: { id } }));
    for (const batch of [old, old, anew, anew]) await kafka(batch);
    expect(await ids()).toEqual([0, 1, 2, 10, 11]);
  });

  test('RESTORE and DROP take the offsets back with the rows', async () => {
    const { kafka, ids, lake } = streamLake();
    const { version } = await kafka(numbered(0, 1));
    await kafka(numbered(1, 2));
    await lake.sql(`RESTORE TABLE t TO VERSION AS OF ${version}`);
    expect(await kafka(numbered(0, 2))).toMatchObject({ loaded: 1 });
    await lake.sql('DROP TABLE t');
    await kafka(numbered(0, 2));
    expect(await ids()).toEqual([0, 1]);
  });

  test('under a key the last sound record wins, and a tombstone is not passed over', async () => {
    const { kafka, data, lake, bad } = streamLake();
    await lake.sql("CREATE TABLE t (id INT, n INT) TBLPROPERTIES ('silt.ingest.key' = 'id')");
    await kafka([
      ...inTurn({ id: 1, n: 1 }, { id: 1, n: 3 }, { id: 1, n: 2 }, { id: 1, n: 'x' }),
      { offset: 4, key: '1' },
    ]);
    expect(await data()).toEqual([{ id: 1, n: 2 }]);
    expect(await bad()).toMatchObject([
      { file: 'kafka:orders/0@3' },
      { reason: expect.stringContaining('tombstone'), text: '1' },
    ]);
  });

  test('the last record wins however its key and sequence are spelled, in a partitioned table too', async () => {
    const { kafka, column, lake } = streamLake();
    await lake.sql(`CREATE TABLE t (id INT, at TIMESTAMP, n INT) PARTITIONED BY (n)
      TBLPROPERTIES ('silt.ingest.key' = 'id', 'silt.ingest.sequenceBy' = 'at')`);
    const at = '2026-01-01T00:00:00Z';
    await kafka(
      inTurn(
        { id: 1, at, n: 1 },
        { id: '1', at, n: 2 },
        { id: 2, at, n: 4 },
        { id: 2, at: at.replace('Z', '.000Z'), n: 3 },
        { id: 3, at, n: 5 },
        { id: 3, at: '2025-01-01T00:00:00Z', n: 6 },
      ),
    );
    expect(await column('SELECT n FROM t ORDER BY id')).toEqual([2, 3, 5]);
  });

  test('the last record wins where each wraps its rows', async () => {
    const { kafka, column, lake } = streamLake();
    await lake.sql(
      `CREATE TABLE t (id INT, n INT) TBLPROPERTIES ('silt.ingest.key' = 'id', 'silt.ingest.records' = 'data')`,
    );
    await kafka(
      inTurn(
        {
          data: [
            { id: 1, n: 1 },
            { id: 2, n: 2 },
          ],
        },
        { data: [{ id: 1, n: 3 }] },
      ),
    );
    expect(await column('SELECT n FROM t ORDER BY id')).toEqual([3, 2]);
  });

  test('a key that a column generates keeps a row for each of its values', async () => {
    const { kafka, data, lake } = streamLake();
    await lake.sql(
      `CREATE TABLE t (id INT, n INT, twice INT GENERATED ALWAYS AS (id * 2)) TBLPROPERTIES ('silt.ingest.key' = 'twice')`,
    );
    await kafka(inTurn({ id: 1, n: 1 }, { id: 2, n: 2 }, { id: 1, n: 3 }));
    expect((await data()).map(({ n }) => n).toSorted((a, b) => a - b)).toEqual([2, 3]);
  });

  test("Debezium's records give a new table its key", async () => {
    const { kafka, ids, lake } = streamLake();
    const values = [
      change('c', 1, { id: 1 }),
      change('c', 2, { id: 2 }),
      change('d', 3, { id: 1 }),
      undefined,
      { op: 'x' },
    ];
    const records = inTurn(...values.map((value) => value && withSchema({ id: 'int32' }, value)));
    expect(
      await kafka(
        records.map((record) => ({ ...record, key: { schema: {}, payload: { id: 1 } } })),
        'debezium',
      ),
    ).toMatchObject({ loaded: 3, quarantined: 1, skipped: 1 });
    expect(await ids()).toEqual([2]);
    await lake.sql("ALTER TABLE t UNSET TBLPROPERTIES ('silt.ingest.key')");
    await expect(kafka([{ offset: 9, value: values[0] }])).rejects.toThrow(/has stopped.*silt.ingest.key/);
  });
});

describe('a bad record', () => {
  test('does not stop a mirror that has yet to learn its key', async () => {
    const { kafka } = streamLake();
    expect(await kafka(inTurn('oops', change('t', 1), undefined), 'debezium')).toMatchObject({
      loaded: 1,
      quarantined: 1,
    });
  });

  test('is quarantined once, with its place and reason, and its neighbours go in', async () => {
    const { kafka, ids, bad, lake } = streamLake();
    await lake.sql('CREATE TABLE t (id INT NOT NULL, n INT)');
    const records = inTurn(
      { id: 0 },
      'oops',
      Buffer.from([0x7b, 0xff]),
      '[1]',
      { id: 'four' },
      { n: 5 },
      { id: 6, extra: 1 },
      '{"id":7,"id":8}',
      Buffer.from([0, 0, 0, 0, 1]),
      { id: 9 },
    );
    expect(await kafka(records)).toMatchObject({ loaded: 2, quarantined: 8 });
    await kafka(records);
    expect(await ids()).toEqual([0, 9]);
    const reasons = [
      /not valid JSON/,
      /not valid UTF-8/,
      /not a JSON object/,
      /four.*does not fit column "id"/,
      /NOT NULL/,
      /no column extra.*ALTER TABLE main.t SET/,
      /key twice/,
      /schema registry/,
    ];
    const rows = await bad();
    expect(rows).toMatchObject(
      reasons.map((reason, index) => ({
        file: `kafka:orders/0@${index + 1}`,
        reason: expect.stringMatching(reason),
      })),
    );
    expect(rows.slice(0, 2).map(({ text }) => text)).toEqual(['oops', 'base64:e/8=']);
  });

  test('that only the engine refuses is found too, also where all are bad', async () => {
    const { kafka, ids, column } = streamLake();
    const deep = `{"id":3,"a":${'['.repeat(40)}${']'.repeat(40)}}`;
    await kafka(inTurn({ id: 0 }, '{"id":1,"s":"\\ud800"}', { id: 2 }, deep, { id: 4 }));
    expect(await kafka([5, 6].map((offset) => ({ offset, value: { id: 'x' } })))).toMatchObject({
      quarantined: 2,
    });
    expect(await ids()).toEqual([0, 2, 4]);
    expect(await column("SELECT split_part(file, '@', 2) FROM t_bad_rows ORDER BY 1")).toEqual([
      '1',
      '3',
      '5',
      '6',
    ]);
  });

  test('stays quarantined when the commit after that dies, though the table has changed', async () => {
    const store = new FolderStore(temporaryFolder(), systemRuntime);
    const { kafka, ids, bad, lake } = streamLake({ store });
    await lake.sql('CREATE TABLE t (id INT)');
    const put = store.create.bind(store);
    store.create = (key, ...rest) =>
      key.includes('/t/_delta_log/') ? Promise.reject(new Error('killed')) : put(key, ...rest);
    const records = inTurn({ id: 0 }, { id: 1, extra: 1 });
    await expect(kafka(records)).rejects.toThrow(/killed/);
    store.create = put;
    await lake.sql('ALTER TABLE t ADD COLUMNS (extra INT)');
    expect(await kafka(records)).toMatchObject({ loaded: 1, quarantined: 1 });
    expect([await ids(), (await bad()).length]).toEqual([[0], 1]);
  });
});

/** An aggregate of the Kinesis Producer Library, with one partition key. */
function aggregate(...values: string[]) {
  const records = values.map((value) =>
    Buffer.from([0x1a, value.length + 4, 0x08, 0, 0x1a, value.length, ...Buffer.from(value)]),
  );
  const message = Buffer.concat([Buffer.from([0x0a, 1, 0x6b]), ...records]);
  return Buffer.concat([Buffer.from('f3899ac2', 'hex'), message, createHash('md5').update(message).digest()]);
}

describe('Kinesis', () => {
  test('long sequence numbers tell repeats, and an aggregate is its records', async () => {
    const { kinesis, ids, bad } = streamLake();
    const batch = aggregate('{"id":2}', '{"id":3,"s":"\\ud800"}', '{"id":4}');
    const arrivalMs = Date.now();
    await kinesis(kinesisEvent(0, arrivalMs, [1, { id: 1 }]));
    const event = kinesisEvent(0, arrivalMs, [1, { id: 1 }], [2, batch], [3, batch.subarray(0, -1)]);
    await Promise.all([kinesis(event), kinesis(event)]);
    expect(await ids()).toEqual([1, 2, 4]);
    expect(await bad()).toMatchObject([
      { file: expect.stringMatching(/^kinesis:us-east-1\/0{12}\/clicks\/shardId-0{12}@\d{53}002\.1$/) },
      { reason: 'the value is not valid UTF-8' },
    ]);
  });

  test('positions outlast a REPLACE, and not a DROP', async () => {
    const { kinesis, ids, lake } = streamLake();
    const event = kinesisEvent(0, Date.now(), [1, { id: 1 }]);
    await kinesis(event);
    for (const sql of ['CREATE OR REPLACE TABLE t AS FROM t', 'DROP TABLE t']) {
      await lake.sql(sql);
      await kinesis(event);
      expect(await ids(), sql).toEqual([1]);
    }
  });

  test('a shard is forgotten once the stream can hold none of its records', async () => {
    const { kinesis, actions } = streamLake();
    await kinesis(kinesisEvent(0, Date.now() - 3 * DAY_MS, [1, { id: 1 }]));
    const domains = async (shard: number) => {
      const { version } = await kinesis(kinesisEvent(shard, Date.now(), [1, { id: shard }]));
      return actions(version).flatMap(({ domainMetadata: own }) =>
        own ? [[own.domain.at(-1), own.removed]] : [],
      );
    };
    expect(await domains(1)).toEqual([
      ['1', false],
      ['0', true],
    ]);
    expect(await domains(2)).toEqual([['2', false]]);
  });
});
