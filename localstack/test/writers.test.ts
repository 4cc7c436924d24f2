import { DynamoDBClient, QueryCommand } from '@aws-sdk/client-dynamodb';
import { expect, onTestFinished, test } from 'vitest';
import { openLake } from '../../lib/lake/index.ts';
import { launchSilt, outputOf } from '../../test/support/cli.ts';
import { temporaryFolder, writeFiles } from '../../test/support/lake.ts';
import { deploy } from '../deploy.ts';
import { bodyOf, column, config, emulator, keysUnder, lake, load, post } from './lake.ts';

const range = (count: number) => [...Array(count).keys()];

const silt = (stackName: string, ...args: string[]) => launchSilt(['--lake', `aws:${stackName}`, ...args]);

async function libraryWriter(table: string) {
  const own = await openLake(`s3://${lake.lakeBucket}`, { lockTable: lake.lockTable });
  onTestFinished(() => own.close());
  return (id: number) => own.table(table).append([{ id }]);
}

test('32 writers race through the lock table, and every write lands once', async () => {
  // A compaction would take a version too.
  const sql = "CREATE TABLE race (id BIGINT) TBLPROPERTIES ('silt.maintain' = 'false')";
  await bodyOf(post('/v1/sql', JSON.stringify({ sql })));
  // On a busy machine, a function's minute can end before its turn comes. It then says that it wrote nothing.
  const throughApi = (id: number): Promise<any> =>
    bodyOf(post('/v1/tables/race/rows', `id\n${id}\n`)).catch((error: Error) => {
      if (!error.message.includes('"commit_timeout"')) throw error;
      return throughApi(id);
    });
  // Each function that the emulator starts unpacks the layer, so most of the writers are libraries.
  const writers = await Promise.all(
    range(32).map(async (id) => (id < 4 ? throughApi : libraryWriter('race'))),
  );
  const answers = await Promise.all(
    writers.map(async (write, id) => [await write(id), await write(32 + id)]),
  );

  const versions = answers.flat().map(({ version }) => version);
  expect(versions.toSorted((a, b) => a - b)).toEqual(range(65).slice(1));
  expect(await column('SELECT id FROM race ORDER BY id')).toEqual(range(64));
  const { Items = [] } = await new DynamoDBClient(config).send(
    new QueryCommand({
      TableName: lake.lockTable,
      KeyConditionExpression: 'tablePath = :path',
      ExpressionAttributeValues: { ':path': { S: `s3://${lake.lakeBucket}/tables/main/race` } },
    }),
  );
  expect(Items.map(({ complete }) => complete?.S)).toEqual(Array(65).fill('true'));
  expect(await keysUnder('tables/main/race/_delta_log/.tmp/')).toEqual([]);
  await outputOf(silt(lake.stackName, 'check', 'race'));
});

test('silt works on the stack, and shares its receipts with the landing bucket', async () => {
  const run = (...args: string[]) => outputOf(silt(lake.stackName, ...args, '--format', 'csv'));
  await load('shell/a.csv', 'id\n1\n');
  const files = writeFiles(temporaryFolder(), { 'a.csv': 'id\n1\n', 'b.csv': 'id\n2\n' });
  expect(await run('ingest', 'shell', ...files)).toMatch(/a\.csv.*duplicate[^]*b\.csv.*committed/);
  expect(await run('sql', 'SELECT id FROM shell ORDER BY id')).toBe('id\n1\n2\n');
  expect(await column('SELECT id FROM shell ORDER BY id')).toEqual([1, 2]);
});

test('a stage is a second lake in the same account', async () => {
  const second = await deploy(emulator, { stage: 'second' });
  expect(second.stackName).toBe('Siltlake-second');
  await outputOf(silt(second.stackName, 'sql', 'CREATE TABLE staged AS SELECT 1 AS id'));
  expect(await outputOf(silt(second.stackName, 'sql', 'SHOW TABLES', '--format', 'jsonl'))).toMatch(
    /^.*staged.*\n$/,
  );
  expect(await keysUnder('tables/main/staged/')).toEqual([]);
});
