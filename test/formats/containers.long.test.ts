// Zip, Avro and XML beside the features that every format must work with.
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { createApp } from '../../lib/api/app.ts';
import { avroOf, zipOf } from '../support/containers.ts';
import { testLake } from '../support/lake.ts';

type Row = [id: string, name: string];
const xmlOf = (rows: Row[]) =>
  `<people>\n${rows.map(([id, name]) => `<p id="${id}"><name>${name.replace('&', '&amp;')}</name></p>\n`).join('')}</people>`;

describe.each<[string, (rows: Row[]) => Buffer]>([
  [
    'zip',
    (rows) =>
      zipOf(Object.fromEntries(rows.map((row, index) => [`${index}.csv`, `id,name\n${row.join()}\n`]))),
  ],
  [
    'avro',
    (rows) =>
      avroOf(
        { id: 'string', name: 'string' },
        rows.map(([id, name]) => ({ id, name })),
        'deflate',
      ),
  ],
  ['xml', (rows) => Buffer.from(xmlOf(rows))],
])('%s', (extension, fileOf) => {
  const ROWS: Row[] = [
    ['1', 'Ann & Åke'],
    ['2', 'Bo'],
  ];
  const NAMES = 'SELECT name FROM t ORDER BY id';

  test('is known by its content: with no extension, gzipped, or POSTed', async () => {
    const t = testLake();
    await t.load('t/export', fileOf(ROWS));
    await t.load(`t/a.${extension}.gz`, gzipSync(fileOf([['3', 'Cy']])));
    const answer = await createApp(t.lake, { onError: (error) => expect.unreachable(String(error)) }).request(
      '/v1/tables/t/rows',
      {
        method: 'POST',
        headers: { 'Content-Type': `application/${extension}` },
        body: fileOf([['4', 'Di']]),
      },
    );
    expect(await answer.json()).toMatchObject({ rows: 1 });
    await t.send(`t/uploaded.${extension}`, fileOf([['5', 'Ed']]));
    expect(await t.column(NAMES)).toEqual(['Ann & Åke', 'Bo', 'Cy', 'Di', 'Ed']);
  });

  test('upserts by a key, and sets its bad rows aside', async () => {
    const t = testLake();
    await t.lake.sql(
      `CREATE TABLE t (id BIGINT, name STRING) TBLPROPERTIES ('silt.ingest.key' = 'id', 'silt.ingest.badRows' = 'quarantine')`,
    );
    await t.load(`t/a.${extension}`, fileOf(ROWS));
    await t.load(
      `t/b.${extension}`,
      fileOf([
        ['2', 'Bob'],
        ['x', 'Cy'],
      ]),
    );
    expect(await t.column(NAMES)).toEqual(['Ann & Åke', 'Bob']);
    expect(await t.rows('SELECT line, text FROM t_bad_rows')).toEqual([
      { line: extension === 'xml' ? 3 : 2, text: expect.stringContaining('Cy') },
    ]);
  });

  test('is searched by PURGE, which names only the files that hold the value', async () => {
    const t = testLake();
    await t.lake.sql('CREATE TABLE t (id BIGINT, name STRING)');
    await t.load(`t/holder.${extension}`, fileOf(ROWS));
    await t.load(`t/other.${extension}`, fileOf([['3', 'Cy']]));
    expect(await t.rows("PURGE FROM t WHERE name = 'Ann & Åke'")).toMatchObject([
      { landingFiles: [`t/holder.${extension}`] },
    ]);
  });

  test('loads once though it is moved', async () => {
    const t = testLake();
    await t.load(`t/in/a.${extension}`, fileOf(ROWS));
    const { bytes } = (await t.stores.landing.get(`t/in/a.${extension}`))!;
    await t.stores.landing.delete([`t/in/a.${extension}`]);
    await t.drop(`t/done/a.${extension}`, bytes);
    expect(await t.column(NAMES)).toEqual(['Ann & Åke', 'Bo']);
  });
});
