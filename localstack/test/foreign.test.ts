import { CreateBucketCommand, GetObjectCommand, PutObjectCommand } from '@aws-sdk/client-s3';
import { expect, test } from 'vitest';
import { INLINE_VECTOR } from '../../test/support/foreign.ts';
import { bodyOf, column, emulator, get, lake, post, s3 } from './lake.ts';

const sql = (text: string) => post('/v1/sql', JSON.stringify({ sql: text }));
const put = (Key: string, Body: string) =>
  s3.send(new PutObjectCommand({ Bucket: lake.lakeBucket, Key, Body }));

test('the functions apply a deletion vector', async () => {
  await bodyOf(sql('CREATE TABLE vectored AS SELECT range AS id FROM range(40)'));
  const entry = (version: number) =>
    `tables/main/vectored/_delta_log/${String(version).padStart(20, '0')}.json`;
  const { Body } = await s3.send(new GetObjectCommand({ Bucket: lake.lakeBucket, Key: entry(0) }));
  const { add } = JSON.parse((await Body!.transformToString()).trim().split('\n').at(-1)!);
  const features = ['deletionVectors'];
  const actions = [
    {
      protocol: {
        minReaderVersion: 3,
        minWriterVersion: 7,
        readerFeatures: features,
        writerFeatures: features,
      },
    },
    { remove: { path: add.path, dataChange: true } },
    { add: { ...add, deletionVector: INLINE_VECTOR } },
  ];
  await put(entry(1), actions.map((action) => JSON.stringify(action)).join('\n'));
  expect(await column('SELECT count(*) FROM vectored')).toEqual([34]);
});

test.runIf(emulator.enforcesIam)(
  'a table in a bucket that the stack was not given holds up no other',
  async () => {
    await s3.send(new CreateBucketCommand({ Bucket: 'not-given' }));
    const refused = await sql("CREATE TABLE barred LOCATION 's3://not-given/t'");
    expect([refused.status, await refused.text()]).toEqual([400, expect.stringContaining('allowLocation')]);
    // As someone with wider rights would register it.
    await put(
      'tables/main/barred/_silt/location',
      JSON.stringify({ format: 1, url: 's3://not-given/t', isDropped: false }),
    );
    expect((await get('/v1/tables')).rows).toContainEqual(
      expect.objectContaining({ name: 'barred', version: null }),
    );
    await bodyOf(sql('DROP TABLE barred'));
  },
);
