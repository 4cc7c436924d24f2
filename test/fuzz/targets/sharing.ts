// Delta Sharing's requests: paths, pages, versions, times, hints, capabilities and ranges.
import assert from 'node:assert/strict';
import { lakeWith } from '../lake.ts';
import { mutateJson } from '../mutate.ts';
import { type Sample, serverOf } from '../requests.ts';
import type { Target } from '../target.ts';

const LAKE = `
  CREATE TABLE t PARTITIONED BY (day) TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true') AS
    SELECT range AS id, 'a' AS v, DATE '2026-01-01' + range::INT % 2 AS day, 1.5::DOUBLE AS x, now() AS seen FROM range(4);
  DELETE FROM t WHERE id = 1;
  CREATE VIEW w AS SELECT id FROM t;
  CREATE SHARE s; ALTER SHARE s ADD TABLE t WITH HISTORY; ALTER SHARE s ADD VIEW w;
  CREATE RECIPIENT r; GRANT SELECT ON SHARE s TO RECIPIENT r`;
const ROOT = '/delta-sharing';
const TABLES = '/shares/s/schemas/main/tables';
const [EARLY, LATE] = ['2020-01-01T00:00:00Z', '2099-01-01T10:00:00.123+01:00'];
const PAGE = { maxResults: '1', pageToken: Buffer.from('from main t').toString('base64url') };

const comparison = (op: string, name: string, valueType: string, value: string) => ({
  op,
  children: [
    { op: 'column', name, valueType },
    { op: 'literal', value, valueType },
  ],
});
const HINTS = [
  {
    op: 'and',
    children: [comparison('equal', 'day', 'date', '2026-01-01'), comparison('lessThan', 'id', 'long', '3')],
  },
  { op: 'not', children: [comparison('greaterThan', 'seen', 'timestamp', EARLY)] },
  {
    op: 'or',
    children: [comparison('equal', 'v', 'string', 'a'), comparison('lessThan', 'x', 'double', '1.5')],
  },
];

const SAMPLES: Sample[] = [
  ...['/shares', '/shares/s', '/shares/s/schemas', TABLES, '/shares/s/all-tables'].map((path) => ({
    path,
    query: PAGE,
  })),
  { path: `${TABLES}/t/version`, query: { startingTimestamp: EARLY } },
  { path: `${TABLES}/t/metadata`, query: { version: '1' } },
  { path: `${TABLES}/t/metadata`, query: { timestamp: LATE } },
  {
    path: `${TABLES}/t/changes`,
    query: { startingVersion: '0', endingVersion: '1', includeHistoricalProtocol: 'true' },
  },
  { path: `${TABLES}/t/changes`, query: { startingTimestamp: EARLY, endingTimestamp: LATE } },
  { path: `${TABLES}/t/query`, body: { version: 0, limitHint: 1 } },
  { path: `${TABLES}/t/query`, body: { timestamp: LATE } },
  { path: `${TABLES}/t/query`, body: { startingVersion: 0, endingVersion: 1 } },
  {
    path: `${TABLES}/t/query`,
    body: { predicateHints: ["day >= DATE '2026-01-02'", '(id <> 1L)', 'v IS NOT NULL', '1.5D < `x`'] },
  },
  { path: `${TABLES}/w/query`, body: { limitHint: 1 } },
];

export const target: Target = {
  inputsPerRound: 5000,
  async open(folder) {
    const { lake, lastRow } = await lakeWith(folder, LAKE);
    const { app, inputFrom } = serverOf(lake, {
      root: ROOT,
      checkError: ({ errorCode, message }) => assert(/^[A-Z_]+$/.test(errorCode) && message.length > 0),
    });
    const authorization = `Bearer ${lastRow.bearerToken}`;
    const answer = await app.request(`${ROOT}${TABLES}/t/query`, {
      method: 'POST',
      headers: { authorization },
    });
    const file = /\/files\/[^"?]+/.exec(await answer.text())![0];
    const samples = [...SAMPLES, { path: file, headers: { range: 'bytes=4-99' } }];
    return {
      next(random) {
        const sample: Sample = random.chance(0.2)
          ? {
              path: `${TABLES}/t/query`,
              body: { jsonPredicateHints: mutateJson(random, random.pick(HINTS)), limitHint: 9 },
            }
          : random.pick(samples);
        const format = random.pick([
          'parquet',
          'delta;readerfeatures=deletionvectors,columnmapping',
          'delta,parquet',
        ]);
        const headers = {
          authorization,
          'delta-sharing-capabilities': `responseformat=${format}`,
          fileidhash: 'delta',
        };
        return inputFrom(random, { headers, ...sample });
      },
      close: () => lake.close(),
    };
  },
};
