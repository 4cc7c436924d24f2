// The library on the deployed lake. Events have a function write the checkpoints, past another proxy.
import { deepStrictEqual } from 'node:assert';
import type * as Library from '../../lib/lake/index.ts';
import { sum } from '../../lib/base/collections.ts';
import { deployedStack } from './aws-stack.ts';
import { median, type Row } from './harness.ts';
import { type Logged, longestChain } from './proxy.ts';

const WARM_UPS = 5;
const APPENDS = 40;
const ROWS_APPENDED = 10;
const COLUMNS = 20;
const WIDE_ROWS = 200_000;

/** `work` gets a lake with empty caches, and the log of its requests. */
async function withLake<T>(work: (lake: Library.Lake, log: Logged[]) => Promise<T>) {
  const { deployment, libraryProxy } = await deployedStack();
  const { openLake }: typeof Library = await import(new URL('../../dist/index.js', import.meta.url).href);
  const lake = await openLake(`aws:${deployment.stackName}`);
  try {
    return await work(lake, libraryProxy.log);
  } finally {
    await lake.close();
  }
}

async function appendMany(lake: Library.Lake, log: Logged[]) {
  const appends = [];
  for (let append = 0; append < WARM_UPS + APPENDS; append++) {
    const rows = Array.from({ length: ROWS_APPENDED }, (_, id) => ({ append, id, sku: `sku-${id}` }));
    const [first, startMs] = [log.length, performance.now()];
    await lake.table('appended').append(rows);
    const [ms, requests] = [performance.now() - startMs, log.slice(first)];
    appends.push({ ms, startMs, requests, chain: longestChain(requests).length });
  }
  const { rows } = await lake.sql('SELECT count(*)::INT AS n FROM appended');
  deepStrictEqual(rows, [{ n: appends.length * ROWS_APPENDED }]);
  return appends.slice(WARM_UPS);
}

function timeline({ startMs, requests }: { startMs: number; requests: Logged[] }) {
  const lines = requests.map(({ kind, method, path, ...request }) => [
    kind.startsWith('S3') ? `${method} ${path.replace(/^\/[^/]+/, '').slice(0, 50)}` : kind,
    ...[request.startMs, request.endMs!].map((ms) => (ms - startMs).toFixed(0)),
  ]);
  return [['a median append', 'from ms', 'to ms'], ...lines];
}

/** Columns of one size, which no encoding shrinks. */
const valueOf = (column: number) => `(hash(range * ${COLUMNS} + ${column}) >> 1)::BIGINT`;

export const AWS_LIBRARY: Row[] = [
  {
    name: 'aws-commit',
    work: 'a warm 10-row append through the lock table, with 25 ms added to each request',
    async run() {
      const appends = await withLake(appendMany);
      const chains = appends.map(({ chain }) => chain);
      const line = (name: string, values: number[]) => [
        name,
        ...[median(values), Math.min(...values), Math.max(...values)].map((value) => value.toFixed(0)),
      ];
      return {
        table: [
          [`${APPENDS} appends`, 'median', 'least', 'most'],
          line('round trips in a row', chains),
          line(
            'requests',
            appends.map(({ requests }) => requests.length),
          ),
          line(
            'milliseconds',
            appends.map(({ ms }) => ms),
          ),
        ],
        details: timeline(appends.toSorted((a, b) => a.chain - b.chain)[APPENDS / 2]!),
        targets: [{ what: 'round trips in a row', value: median(chains), atMost: 4 }],
      };
    },
  },
  {
    name: 'aws-columns',
    work: 'a query on 2 of 20 columns of equal size, with nothing cached',
    async run() {
      const columns = Array.from({ length: COLUMNS }, (_, column) => `${valueOf(column)} AS c${column}`);
      const source = `SELECT ${columns.join(', ')} FROM range(${WIDE_ROWS})`;
      const query = (from: string) => `SELECT bit_xor(c3) AS a, bit_xor(c14) AS b FROM ${from}`;
      const [{ sizeInBytes }, expected] = await withLake(async (lake) => {
        await lake.sql(`CREATE TABLE wide AS ${source}`);
        return [await lake.table('wide').describe(), await lake.sql(query(`(${source})`))] as const;
      });
      const requests = await withLake(async (lake, log) => {
        const first = log.length;
        deepStrictEqual((await lake.sql(query('wide'))).rows, expected.rows);
        return log.slice(first);
      });
      const fetched = sum(requests.map(({ bytesFetched }) => bytesFetched));
      return {
        table: [
          ['', 'MB', 'requests'],
          ["the table's files", (sizeInBytes / 1e6).toFixed(2), ''],
          ['fetched, with the log', (fetched / 1e6).toFixed(2), String(requests.length)],
        ],
        targets: [{ what: 'percent of the bytes', value: (100 * fetched) / sizeInBytes, atMost: 20 }],
      };
    },
  },
];
