// Creates, drops, lists and runs data tests.
import { createTest, dropTest, listTests } from '../../automation/data-tests.ts';
import { outcomeListing, runTests } from '../../automation/run-tests.ts';
import { columnsOfQuery } from '../../query/query-columns.ts';
import { textOf } from '../../query/parse/tokens.ts';
import { changedRow, type Commands, defining, reading, writing } from '../command.ts';
import type { TestStatement } from '../parse/automation.ts';

export const TEST_COMMANDS: Commands<TestStatement> = {
  createTest: defining(async ({ test: name, table: tableName, query, ifExists }, resolver, options) => {
    const table = await resolver.readTable(tableName, 'alter');
    await columnsOfQuery(resolver, query, { signal: options.signal });
    const changed = await createTest(resolver, table, { name, sql: textOf(query), ifExists }, options);
    await resolver.services.automation.onTestCreated(table);
    return changedRow(changed);
  }),
  dropTest: defining(async ({ test: name, table, ifExists }, resolver) =>
    changedRow(await dropTest(resolver, { name, table, ifExists })),
  ),
  runTests: writing(async ({ table }, resolver, { signal }) =>
    outcomeListing(await runTests(resolver, table, signal)),
  ),
  showTests: reading(async ({ table: tableName }, resolver) => ({
    columns: {
      name: 'string',
      table: 'string',
      status: 'string',
      failing_rows: 'long',
      version: 'long',
      checked_at: 'timestamp',
      created_by: 'string',
      sql: 'string',
    },
    rows: (await listTests(resolver, tableName)).flatMap(({ table, tests }) =>
      tests.map(({ name, result, createdBy, sql }) => ({
        name,
        table: table.name,
        status: result?.status,
        failing_rows: result?.failingRows,
        version: result?.version,
        checked_at: result && new Date(result.checkedMs).toISOString(),
        created_by: createdBy,
        sql,
      })),
    ),
  })),
};
