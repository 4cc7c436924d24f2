// Requests to Iceberg's REST catalog, from the owner and from a user.
import assert from 'node:assert/strict';
import { lakeWith } from '../lake.ts';
import { OWNER_TOKEN, type Sample, serverOf } from '../requests.ts';
import type { Target } from '../target.ts';

const LAKE = `
  CREATE TABLE t TBLPROPERTIES ('silt.iceberg' = 'true') AS SELECT 1 AS id;
  CREATE TABLE sales.t TBLPROPERTIES ('silt.iceberg' = 'true') AS SELECT 'a' AS v;
  CREATE TABLE plain (id INT); CREATE VIEW w AS FROM t;
  CREATE USER ann; GRANT SELECT ON TABLE t TO ann`;

const SAMPLES: Sample[] = [
  { path: '/v1/config', query: { warehouse: 'lake' } },
  { path: '/v1/namespaces', query: { parent: '', pageToken: '', pageSize: '10' } },
  ...['main', 'sales', 'lake%1Fmain'].flatMap((namespace) => [
    { path: `/v1/namespaces/${namespace}` },
    { path: `/v1/namespaces/${namespace}/tables` },
    { path: `/v1/namespaces/${namespace}/tables/t`, query: { snapshots: 'all' } },
  ]),
  { path: '/v1/namespaces/main/tables/plain' },
  { path: '/v1/namespaces/main/tables/w' },
  { path: '/v1/namespaces/main/tables/t', body: { requirements: [], updates: [] } },
];

export const target: Target = {
  inputsPerRound: 20_000,
  async open(folder) {
    const { lake, lastRow } = await lakeWith(folder, LAKE);
    await lake.settled();
    const { inputFrom } = serverOf(lake, {
      root: '/iceberg',
      checkError: ({ error }, status) =>
        assert(
          error.code === status && error.type.endsWith('Exception') && error.message,
          JSON.stringify(error),
        ),
    });
    return {
      next(random) {
        const authorization = `Bearer ${random.pick([OWNER_TOKEN, lastRow.token])}`;
        const headers = { authorization, 'user-agent': random.pick(['duckdb/v2', 'PyIceberg/0.9']) };
        return inputFrom(random, { ...random.pick(SAMPLES), headers });
      },
      close: () => lake.close(),
    };
  },
};
