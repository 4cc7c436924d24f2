// Files that could be taken for something else, and AWS's own that could be taken for plain JSON.
import { gunzipSync, gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { gz, logBatch, trail, trailEvent } from '../support/aws-logs.ts';
import { zipOf } from '../support/containers.ts';
import { testLake } from '../support/lake.ts';

const asBody = (file: Buffer) => ({ content: gunzipSync(file), extension: '.json' });

test('a comma wins over a tilde that splits the rows no better', async () => {
  const t = testLake();
  await t.load('t/a.csv', 'id,min~max\n1,2~3\n2,4~5\n');
  expect(await t.data()).toEqual([
    { id: 1, 'min~max': '2~3' },
    { id: 2, 'min~max': '4~5' },
  ]);
});

test("an archive's headers that differ only in case keep their columns in any order", async () => {
  const t = testLake();
  await t.load('t/a.zip', zipOf({ 'a.csv': 'id,Env,env\n1,A,a\n', 'b.csv': 'ID,env,Env\n2,b,B\n' }));
  expect(await t.rows('SELECT Env, env_1 FROM t ORDER BY id')).toEqual([
    { Env: 'A', env_1: 'a' },
    { Env: 'B', env_1: 'b' },
  ]);
});

test('data that is partitioned by billing period waits for no manifest', async () => {
  const t = testLake();
  await t.load('t/data/billing_period=2026-01/part-0.csv.gz', gz('id,v', '1,2'));
  expect(await t.data()).toEqual([{ id: 1, v: 2, billing_period: '2026-01' }]);
});

test("a request's events join a table of events, and leave it one", async () => {
  const t = testLake();
  await t.load('t/a.gz', logBatch(['a']));
  await t.lake.table('t').append(asBody(logBatch(['b', 'c'])));
  await t.load('t/d.gz', logBatch(['d']));
  expect(await t.column('SELECT message FROM t ORDER BY 1')).toEqual(['a', 'b', 'c', 'd']);

  await t.load('trail/a.json.gz', trail(trailEvent()));
  await t.lake.table('trail').append(asBody(trail(trailEvent(), trailEvent())));
  expect(await t.column('SELECT count(eventName) FROM trail')).toEqual([3]);
});

test('a table that requests made of plain JSON keeps that shape', async () => {
  const t = testLake();
  await t.lake.table('t').append(asBody(logBatch(['a', 'b'])));
  await t.lake.table('t').append(asBody(logBatch(['c'])));
  expect(await t.column('SELECT len(logEvents) FROM t ORDER BY 1')).toEqual([1, 2]);
});

test("CloudWatch's batches are known though a stream's name has braces", async () => {
  const t = testLake();
  const batch = { ...JSON.parse(gunzipSync(logBatch(['a', 'b'])).toString()), logStream: '{instance_id}' };
  await t.load('t/a.gz', gzipSync(JSON.stringify(batch)));
  expect(await t.column('SELECT message FROM t ORDER BY 1')).toEqual(['a', 'b']);
});

test('text whose first column is PK is no zip archive', async () => {
  const t = testLake();
  await t.load('t/keys.txt', 'PK\r\n1\r\n');
  expect(await t.data()).toEqual([{ PK: 1 }]);
});

test('one broken row does not make plain text of the quotes around every cell', async () => {
  const t = testLake();
  const text = '"id"\t"size"\n"1"\t"small"\n"2"\t"a "big" one"\n';
  expect(await t.rejection('t/a.tsv', text)).toContain('line 3');
  await t.set('badRows', 'quarantine');
  await t.lake.files.retry('t');
  expect(await t.data()).toEqual([{ id: 1, size: 'small' }]);
});

test('the decimal mark that is advised for $1,234 keeps it a thousand', async () => {
  const t = testLake();
  const reason = await t.rejection('t/a.tsv', 'id\tprice\n1\t$1,234\n2\t$56\n');
  await t.lake.sql(/CREATE TABLE .*\)/.exec(reason)![0]);
  await t.lake.files.retry('t');
  expect(await t.column('SELECT price FROM t ORDER BY id')).toEqual([1234, 56]);
});

test("another producer's record before CloudWatch's is a bad row, and the table keeps its shape", async () => {
  const t = testLake();
  await t.set('badRows', 'quarantine');
  await t.load('t/a.gz', logBatch(['a']));
  const mixed = Buffer.concat([gz('{"message": "test"}'), logBatch(['b'])]);
  expect(await t.load('t/b.gz', mixed)).toMatchObject({ rows: 1, badRows: 1 });
  await t.load('t/c.gz', logBatch(['c']));
  expect(await t.column('SELECT message FROM t ORDER BY 1')).toEqual(['a', 'b', 'c']);
});
