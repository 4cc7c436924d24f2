import { GetTableCommand, GlueClient } from '@aws-sdk/client-glue';
import { expect, test } from 'vitest';
import { api, bodyOf, config, get, lake, post } from './lake.ts';

const sql = (text: string) => bodyOf(post('/v1/sql', JSON.stringify({ sql: text })));

test('the REST catalog and Glue follow a published table through its commits', async () => {
  const path = '/iceberg/v1/namespaces/main/tables/iced';
  const inGlue = () =>
    new GlueClient(config)
      .send(new GetTableCommand({ DatabaseName: 'siltlake__main__iceberg', Name: 'iced' }))
      .then(
        ({ Table }) => Table!.Parameters!.metadata_location,
        (error: Error) => error.name,
      );

  await sql(
    `CREATE TABLE iced TBLPROPERTIES ('silt.iceberg' = 'true') AS SELECT 1 AS id; INSERT INTO iced VALUES (2)`,
  );
  await expect.poll(async () => (await api(path)).status).toBe(200);
  const { metadata, 'metadata-location': location } = await get(path);
  expect(location).toContain(`s3://${lake.lakeBucket}/tables/main/iced/_iceberg/metadata/00001-`);
  expect(metadata.snapshots.at(-1).summary['total-records']).toBe('2');
  await expect.poll(inGlue).toBe(location);

  await sql('DROP TABLE iced');
  expect((await api(path)).status).toBe(404);
  await expect.poll(inGlue).toBe('EntityNotFoundException');
});
