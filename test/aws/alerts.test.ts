import { PublishCommand, SNSClient } from '@aws-sdk/client-sns';
import { mockClient } from 'aws-sdk-client-mock';
import { expect, test } from 'vitest';
import { Alerts } from '../../lib/aws/alerts.ts';
import { OFFLINE, FakeAws } from '../support/fake-aws.ts';

function testAlerts() {
  const client = new SNSClient(OFFLINE);
  const sns = mockClient(client).resolves({});
  const { store, runtime } = new FakeAws().connect();
  const clock = { ms: 1e12 };
  const newAlerts = () => new Alerts(client, 'topic', store, { ...runtime, now: () => clock.ms });
  const sent = () => sns.commandCalls(PublishCommand).map(({ args }) => args[0].input);
  return { newAlerts, sent, clock, store };
}

const rejected = (count: number, error = 'line 3 has "secret"') =>
  Array.from({ length: count }, (_, index) => ({ file: `t/${index}.csv`, code: 'bad_file', error }));

test('racing functions send one digest a minute, and the next one counts all that waited', async () => {
  const { newAlerts, sent, clock, store } = testAlerts();
  await Promise.all(Array.from({ length: 12 }, () => newAlerts().rejections(rejected(50))));
  await newAlerts().rejections([]);
  expect(sent()).toMatchObject([
    { Subject: 'Siltlake rejected 50 files', Message: expect.stringMatching(/secret.*There are 10 more/s) },
  ]);
  expect(String((await store.get('.silt/digest'))?.bytes)).not.toContain('secret');

  for (const _ of [1, 2]) {
    clock.ms += 60_000;
    await newAlerts().rejections([]);
  }
  expect(sent().slice(1)).toMatchObject([
    { Subject: 'Siltlake rejected 550 files', Message: expect.stringContaining('t/0.csv\nbad_file') },
  ]);
});

test('a digest fits what SNS takes, and late feeds share one', async () => {
  const { newAlerts, sent } = testAlerts();
  await newAlerts().rejections(rejected(1000, '😀'.repeat(5000)));
  await newAlerts().lateFeeds([]);
  await newAlerts().lateFeeds(rejected(50).map(({ file }) => ({ table: file, message: 'It is late.' })));
  expect(sent().map(({ Subject }) => Subject)).toEqual([
    'Siltlake rejected 1000 files',
    'Siltlake: 50 feeds are late',
  ]);
  expect(Buffer.byteLength(sent()[0]!.Message!)).toBeLessThan(256 * 1024);
});
