import { expect, onTestFinished, test } from 'vitest';
import { openLake } from '../../lib/lake/index.ts';
import { temporaryFolder, writeFiles } from '../../test/support/lake.ts';
import { apiOf, deploy } from '../deploy.ts';
import { bodyOf, emulator } from './lake.ts';

test('cdk deploy applies a folder of definitions, which the API and the library then plan and change', async () => {
  const folder = temporaryFolder();
  const files = {
    'gold.sql': 'CREATE MATERIALIZED VIEW ${env}.total AS SELECT sum(n) AS n FROM ${env}.numbers',
    'raw/numbers.sql': 'CREATE TABLE ${env}.numbers (n INT)',
  };
  writeFiles(folder, files);
  const deployed = await deploy(emulator, { folder }, 'npx tsx localstack/definitions-app.ts');
  const api = apiOf(deployed);
  const post = (path: string, body: object) =>
    bodyOf(api(path, { method: 'POST', body: JSON.stringify(body) }));
  const total = async () => (await post('/v1/query', { sql: 'FROM prod.total' })).rows;
  const patiently = { timeout: 120_000, interval: 1000 };

  await post('/v1/sql', { sql: 'INSERT INTO prod.numbers VALUES (1), (2)' });
  await expect.poll(total, patiently).toEqual([{ n: 3 }]);
  const settings = { name: 'cdk', variables: { env: 'prod' } };
  const lake = await openLake(`aws:${deployed.stackName}`);
  onTestFinished(() => lake.close());
  expect((await lake.definitions.plan(folder, settings)).changes).toEqual([]);

  const changed = { ...settings, files: { ...files, 'gold.sql': files['gold.sql'].replace('sum', 'max') } };
  expect((await post('/v1/definitions/plan', changed)).changes).toMatchObject([
    { action: 'rebuild', rows: 1 },
  ]);
  await post('/v1/definitions/apply', changed);
  await expect.poll(total, patiently).toEqual([{ n: 2 }]);
}, 600_000);
