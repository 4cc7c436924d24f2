import { DeleteObjectCommand } from '@aws-sdk/client-s3';
import { SendMessageBatchCommand, SendMessageCommand } from '@aws-sdk/client-sqs';
import { expect, test } from 'vitest';
import {
  column,
  get,
  ingestIsIdle,
  invoke,
  keysUnder,
  lake,
  load,
  s3,
  sqs,
  statuses,
  upload,
  uploadUnannounced,
  watchAlerts,
} from './lake.ts';

const announce = (MessageBody: string) =>
  sqs.send(new SendMessageCommand({ QueueUrl: lake.ingestQueueUrl, MessageBody }));

test('uploads become commits, each version can be queried, and the tenth gets a checkpoint', async () => {
  for (let id = 0; id <= 10; id++) await load(`orders/${id}.csv`, `id,item\n${id},tea\n`);
  expect(await get('/v1/tables/orders')).toMatchObject({ version: 10, numRecords: 11 });
  expect(await column('SELECT id FROM orders VERSION AS OF 2 ORDER BY id')).toEqual([0, 1, 2]);
  await expect
    .poll(() => keysUnder('tables/main/orders/_delta_log/'))
    .toEqual(expect.arrayContaining(['00000000000000000010.checkpoint.parquet', '_last_checkpoint']));

  await load('orders/11.csv', 'id,item\n11,cocoa\n');
  expect(await column('SELECT sum(id) FROM orders')).toEqual([66]);
  expect((await get('/v1/tables/orders/rows?version=0&columns=id')).rows).toEqual([{ id: 0 }]);
});

test('keys with spaces, plus, percent and other scripts arrive as they were written', async () => {
  const keys = ['a b', 'a+b', 'a%20b', '100%', 'заказы 李', 'x y/z+1'].map((name) => `odd/${name}.csv`);
  await Promise.all(keys.map((key, id) => upload(key, `id\n${id}\n`)));
  await expect.poll(() => statuses('odd')).toEqual(Object.fromEntries(keys.map((key) => [key, 'committed'])));
  expect(await column('SELECT _source_file FROM odd ORDER BY id')).toEqual(keys);
});

test('a bad file in a batch is quarantined and reported, and its neighbours load', async () => {
  const alerts = await watchAlerts();
  // Another test's digest may have gone out within the last minute.
  await s3.send(new DeleteObjectCommand({ Bucket: lake.lakeBucket, Key: 'tables/.silt/digest' }));
  const events = await uploadUnannounced(
    ['mixed/1.csv', 'id,item\n1,tea\n'],
    ['mixed/bad.csv', 'id,item\n2,tea\n3,tea,too many\n'],
    ['mixed/4.csv', 'id,item\n4,tea\n'],
  );
  const Entries = events.map((MessageBody, id) => ({ Id: String(id), MessageBody }));
  await sqs.send(new SendMessageBatchCommand({ QueueUrl: lake.ingestQueueUrl, Entries }));
  await ingestIsIdle();

  expect(await statuses('mixed')).toEqual({
    'mixed/1.csv': 'committed',
    'mixed/4.csv': 'committed',
    'mixed/bad.csv': 'rejected',
  });
  expect(await column('SELECT id FROM mixed ORDER BY id')).toEqual([1, 4]);
  expect(await keysUnder('quarantine/')).toContainEqual(expect.stringContaining('bad.csv'));
  await expect
    .poll(alerts)
    .toMatchObject([
      { Subject: expect.stringContaining('mixed/bad.csv'), Message: expect.stringContaining('line 3') },
    ]);
});

test('the same event three times, at once and again later, loads its rows once', async () => {
  const [body] = await uploadUnannounced(['thrice/a.csv', 'id\n1\n2\n']);
  // Direct calls, since an emulator's queue might hand all three to one function.
  const deliver = (id: string) =>
    invoke('ingest', {
      Records: [{ messageId: id, receiptHandle: id, body, attributes: { ApproximateReceiveCount: '1' } }],
    });
  expect(await Promise.all(['a', 'b', 'c'].map(deliver))).toEqual(Array(3).fill({ batchItemFailures: [] }));
  for (let repeat = 0; repeat < 3; repeat++) await announce(body!);
  await ingestIsIdle();
  expect(await get('/v1/tables/thrice')).toMatchObject({ version: 0, numRecords: 2 });
});

test('an event loads the version that it names, though the key has been written since', async () => {
  const [first, second] = await uploadUnannounced(['named/a.csv', 'id\n1\n'], ['named/a.csv', 'id\n1\n2\n']);
  await announce(first!);
  await ingestIsIdle();
  expect(await column('SELECT id FROM named')).toEqual([1]);
  await announce(second!);
  await ingestIsIdle();
});

test('the sweep finds a file that no event announced, and then nothing', async () => {
  await ingestIsIdle();
  await uploadUnannounced(['missed/a b.csv', 'id\n7\n'], ['missed/_SUCCESS', 'done']);
  expect(await invoke('sweep', {})).toEqual({ found: 1 });
  await ingestIsIdle();
  expect(await column('SELECT id FROM missed')).toEqual([7]);
  expect(await invoke('sweep', {})).toEqual({ found: 0 });
});
