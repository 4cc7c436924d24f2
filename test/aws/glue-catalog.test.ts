import {
  CreateDatabaseCommand,
  CreateTableCommand,
  DeleteTableCommand,
  GetDatabasesCommand,
  GetTableCommand,
  GetTablesCommand,
  GlueClient,
  UpdateTableCommand,
} from '@aws-sdk/client-glue';
import { mockClient } from 'aws-sdk-client-mock';
import { expect, test } from 'vitest';
import { GlueCatalog } from '../../lib/aws/glue-catalog.ts';
import { commitActions } from '../support/foreign.ts';
import { testLake } from '../support/lake.ts';

function fail(name: string): never {
  throw Object.assign(new Error(name), { name });
}

function lakeWithGlue() {
  const t = testLake();
  const client = new GlueClient({ region: 'us-east-1', endpoint: 'http://127.0.0.1:1' });
  const databases = new Map<string, Map<string, any>>();
  const tablesOf = (name: string) => databases.get(name) ?? fail('EntityNotFoundException');
  const hooks = { beforeUpdate: async () => {} };
  const glue = mockClient(client);
  glue
    .on(GetDatabasesCommand)
    .callsFake(() => ({ DatabaseList: [...databases.keys()].map((Name) => ({ Name })) }));
  glue
    .on(GetTablesCommand)
    .callsFake(({ DatabaseName }) => ({ TableList: [...tablesOf(DatabaseName).values()] }));
  glue.on(GetTableCommand).callsFake(async ({ DatabaseName, Name }) => ({
    Table: tablesOf(DatabaseName).get(Name) ?? fail('EntityNotFoundException'),
  }));
  glue
    .on(CreateDatabaseCommand)
    .callsFake(async ({ DatabaseInput: { Name } }) =>
      databases.has(Name) ? fail('AlreadyExistsException') : databases.set(Name, new Map()),
    );
  glue
    .on(CreateTableCommand)
    .callsFake(({ DatabaseName, TableInput }) =>
      tablesOf(DatabaseName).set(TableInput.Name, { ...TableInput, VersionId: '0' }),
    );
  glue.on(UpdateTableCommand).callsFake(async ({ DatabaseName, TableInput, VersionId }) => {
    await hooks.beforeUpdate();
    if (tablesOf(DatabaseName).get(TableInput.Name).VersionId !== VersionId)
      fail('ConcurrentModificationException');
    return tablesOf(DatabaseName).set(TableInput.Name, {
      ...TableInput,
      VersionId: `${Number(VersionId) + 1}`,
    });
  });
  glue.on(DeleteTableCommand).callsFake(({ DatabaseName, Name }) => tablesOf(DatabaseName).delete(Name));
  const register = (...names: string[]) =>
    t.lake.outside.register(
      new GlueCatalog(client, 'Silt', 'silt__', `${t.folder}/`),
      names.length > 0 ? names : undefined,
    );
  const columns = (name: string) =>
    tablesOf('silt__main')
      .get(name)
      .StorageDescriptor.Columns.map(({ Name, Type }: any) => `${Name} ${Type}`);
  return { ...t, glue, hooks, databases, tablesOf, register, columns };
}

test('a table is registered as Athena needs it, changed only when it changes, and removed when dropped', async () => {
  const t = lakeWithGlue();
  await t.lake
    .sql(`CREATE TABLE t (Id INT COMMENT 'two\nlines ${'é'.repeat(200)}', s STRUCT<a: ARRAY<BIGINT>>,
    m MAP<STRING, DECIMAL(9,2)>, day DATE) PARTITIONED BY (day); CREATE TABLE raw.u (id INT)`);
  expect(await t.register()).toEqual([]);
  const path = `${t.folder}/tables/main/t`;
  expect(t.tablesOf('silt__main').get('t')).toMatchObject({
    Parameters: { 'spark.sql.sources.provider': 'delta' },
    PartitionKeys: [{ Name: 'day', Type: 'date' }],
    StorageDescriptor: {
      Location: path,
      SerdeInfo: { Parameters: { path } },
      Columns: [{ Comment: `two lines ${'é'.repeat(122)}` }, {}, {}],
    },
  });
  expect(t.columns('t')).toEqual(['id int', 's struct<a:array<bigint>>', 'm map<string,decimal(9,2)>']);
  await t.lake.sql('INSERT INTO t (id) VALUES (1); DROP TABLE raw.u');
  await t.register();
  expect([t.glue.commandCalls(UpdateTableCommand), t.tablesOf('silt__raw').size]).toEqual([[], 0]);
});

test('an older schema never replaces a newer', async () => {
  const t = lakeWithGlue();
  await t.load('t/1.csv', 'a\n1\n');
  await t.register('main.t');
  await t.load('t/2.csv', 'a,b\n1,2\n');
  t.hooks.beforeUpdate = async () => {
    t.hooks.beforeUpdate = async () => {};
    await t.load('t/3.csv', 'a,b,c\n1,2,3\n');
    await t.register('main.t');
  };
  expect(await t.register('main.t')).toEqual([]);
  expect(t.columns('t')).toContain('c bigint');
});

test("someone else's entries stay, and stop no other table; ours go when their folder has", async () => {
  const t = lakeWithGlue();
  const entries = [
    { Name: 't' },
    { Name: 'view' },
    { Name: 'wiped', Parameters: { 'silt.lake': `${t.folder}/` } },
  ];
  t.databases.set('silt__main', new Map(entries.map((entry) => [entry.Name, entry])));
  await t.lake.sql('CREATE TABLE t (id INT); CREATE TABLE u (id INT)');
  expect(await t.register()).toMatchObject([{ table: 'main.t', error: { code: 'table_exists' } }]);
  expect([...t.tablesOf('silt__main').keys()]).toEqual(['t', 'view', 'u']);
  expect(t.tablesOf('silt__main').get('t')).toEqual({ Name: 't' });
});

test("a new stack of the same name leaves the old lake's entries, and takes over those of its own lake", async () => {
  const t = lakeWithGlue();
  const entry = (Name: string, root: string, more = {}) => ({
    Name,
    VersionId: '0',
    Parameters: { 'silt.stack': 'Silt', ...more },
    StorageDescriptor: { Location: `${root}/tables/main/${Name}` },
  });
  const theirs = [
    entry('theirs', 's3://old', { 'silt.lake': 's3://old/' }),
    entry('clash', 's3://old', { 'silt.lake': 's3://old/' }),
    entry('unmarked', 's3://old'),
  ];
  const entries = [...theirs, entry('ours', t.folder), entry('gone', t.folder)];
  t.databases.set('silt__main', new Map(entries.map((one) => [one.Name, one])));
  await t.lake.sql('CREATE TABLE clash (id INT); CREATE TABLE ours (id INT)');
  expect(await t.register()).toMatchObject([{ table: 'main.clash', error: { code: 'table_exists' } }]);
  expect([...t.tablesOf('silt__main').values()]).toEqual([
    ...theirs,
    expect.objectContaining({
      Name: 'ours',
      Parameters: expect.objectContaining({ 'silt.lake': `${t.folder}/` }),
    }),
  ]);
});

test('a published table is listed as Iceberg too, at its newest version, and only while readers get it right', async () => {
  const t = lakeWithGlue();
  const entry = async (sql: string) => {
    await t.lake.sql(sql);
    expect([...(await t.lake.outside.republish()), ...(await t.register('main.t'))]).toEqual([]);
    return t.tablesOf('silt__main__iceberg').get('t')?.Parameters;
  };
  const first = await entry(`CREATE TABLE t TBLPROPERTIES ('silt.iceberg' = 'true') AS SELECT 1 AS id`);
  expect(first).toMatchObject({
    table_type: 'ICEBERG',
    metadata_location: expect.stringContaining('/00000-'),
  });
  expect((await entry('INSERT INTO t VALUES (2)')).metadata_location).toBe(
    (await t.lake.iceberg.load('t')).location,
  );
  expect(t.tablesOf('silt__main').get('t').Parameters.table_type).toBe('delta');

  commitActions(t, [{ add: { path: 'gone.parquet', size: 9, partitionValues: {}, dataChange: true } }]);
  expect(await entry('DESCRIBE t')).toBeUndefined();
  expect(await entry('RESTORE t TO VERSION AS OF 1')).toBeDefined();
  await t.lake.sql(`ALTER TABLE t UNSET TBLPROPERTIES ('silt.iceberg')`);
  await t.register();
  expect(t.tablesOf('silt__main__iceberg').size).toBe(0);
});
