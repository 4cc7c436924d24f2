import { join } from 'node:path';
import { DynamoDBClient, paginateQuery } from '@aws-sdk/client-dynamodb';
import { afterAll, expect, onTestFinished, test, vi } from 'vitest';
import { openLake } from '../../lib/lake/index.ts';
import { commitName } from '../../lib/protocol/log-files.ts';
import { appendDuring, expectTurnsTaken } from '../race.ts';
import { config, emulator, keysUnder, lake } from '../test/lake.ts';
import { startGate } from '../gate.ts';
import { useSparkOnEmulator } from './session.ts';

const gate = await startGate(emulator.url);
afterAll(gate.stop);
vi.stubEnv('AWS_ENDPOINT_URL', gate.url);
const spark = useSparkOnEmulator(gate.url, lake.lockTable, join(emulator.folder, 'spark'));

/** A table of ids at version 0, which Spark made. */
async function sharedTable(name: string) {
  const warnings: string[] = [];
  const ours = await openLake(`s3://${lake.lakeBucket}/shared`, {
    lockTable: lake.lockTable,
    lockScheme: 's3a',
    onWarning: (message) => warnings.push(message),
  });
  onTestFinished(() => ours.close());
  const prefix = `shared/tables/main/${name}`;
  const path = `s3a://${lake.lakeBucket}/${prefix}`;
  const bySpark = (sql: string): Promise<any[]> =>
    spark('query(sql)', { sql: sql.replace('$t', `delta.\`${path}\``) });
  await bySpark('CREATE TABLE $t (id BIGINT) USING delta');

  /** Whether each version's claim is complete. */
  async function claims() {
    const pages = paginateQuery(
      { client: new DynamoDBClient(config) },
      {
        TableName: lake.lockTable,
        KeyConditionExpression: 'tablePath = :path',
        ExpressionAttributeValues: { ':path': { S: path } },
      },
    );
    const items = [];
    for await (const { Items = [] } of pages) items.push(...Items);
    return items.map(({ complete }) => complete?.S === 'true');
  }

  return {
    table: ours.table(name),
    bySpark,
    claims,
    async expectHalfDone(version: number) {
      const keys = await keysUnder(`${prefix}/_delta_log/`);
      expect(keys).toContainEqual(expect.stringContaining(`.tmp/${commitName(version)}.`));
      expect(keys).not.toContain(commitName(version));
      expect((await claims()).slice(version)).toEqual([false]);
    },
    /** Asserts that both engines read these ids, and that each came by one complete claim. */
    async expectIds(ids: number[]) {
      const idsOf = (rows: any[]) => rows.map(({ id }) => Number(id));
      expect(idsOf((await ours.sql(`SELECT id FROM ${name} ORDER BY id`)).rows), 'we').toEqual(ids);
      expect(idsOf(await bySpark('SELECT id FROM $t ORDER BY id')), 'Spark').toEqual(ids);
      expect(await claims()).toEqual(Array(ids.length + 1).fill(true));
      expect(await ours.check(name)).toMatchObject([{ faults: [] }]);
      expect(warnings).toEqual([]);
    },
  };
}

test('Spark appends to a table while we do, and no commit is lost', async () => {
  const { table, bySpark, expectIds } = await sharedTable('race');
  const theirIds = [...Array(10).keys()].map((index) => index - 10);
  const theirAppends = async () => {
    for (const id of theirIds) await bySpark(`INSERT INTO $t VALUES (${id})`);
  };
  const versions = await appendDuring(theirAppends(), table, 1000);
  expectTurnsTaken(versions);
  await expectIds([...theirIds, ...versions.keys()]);
});

test('Spark finishes a commit that we claimed and could not publish', async () => {
  const { table, bySpark, claims, expectHalfDone, expectIds } = await sharedTable('ours_half_done');
  await expect(gate.shutDuring(() => table.append([{ id: 1 }]))).rejects.toMatchObject({
    code: 'commit_unknown',
  });
  await expectHalfDone(1);

  await bySpark('INSERT INTO $t VALUES (2)');
  expect(await claims()).toEqual([true, true, true]);
  await expectIds([1, 2]);
});

test('we finish a commit that Spark claimed and could not publish', async () => {
  const { table, bySpark, claims, expectHalfDone, expectIds } = await sharedTable('theirs_half_done');
  await expect(gate.shutDuring(() => bySpark('INSERT INTO $t VALUES (1)'))).rejects.toThrow(commitName(1));
  await expectHalfDone(1);

  expect(await table.append([{ id: 2 }])).toMatchObject({ version: 2 });
  expect(await claims()).toEqual([true, true, true]);
  await expectIds([1, 2]);
});
