import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { pythonWith } from '../support/python.ts';
import { inTurn, type Row, type Side, tableIn, timeRatio, warmProcess } from './harness.ts';
import { cached } from './inputs.ts';
import { scaled } from './options.ts';
import { lakeOf, memory, onLake, orders } from './row-changes.ts';

const PYTHON = pythonWith(join(import.meta.dirname, '../interop/requirements.txt'));
const QUERY = 'SELECT sku, count(*), sum(amount) FROM t WHERE paid GROUP BY sku ORDER BY 3 DESC LIMIT 10';

const ours = (options: object) => [
  process.execPath,
  join(import.meta.dirname, 'maintenance.mjs'),
  JSON.stringify(options),
];

/** A lake whose table `t` took `commits` appends of `rows` rows each. */
const filled = (commits: number, rows: number, properties = '') =>
  cached(`filled-${commits}-${rows}${properties && '-as-is'}`, (folder) =>
    onLake(folder, async (lake) => {
      for (const table of ['t', 'warm_up'])
        await lake.sql(`CREATE TABLE ${table} ${properties} AS ${orders('range(0)')}`);
      for (const first of [0, 100])
        await lake.sql(`INSERT INTO warm_up ${orders(`range(${first}, ${first + 100})`)}`);
      const all = await lake.arrow(orders(`range(${commits * rows})`));
      for (let first = 0; first < all.numRows; first += rows)
        await lake.table('t').append(all.slice(first, first + rows));
    }),
  );

export const smallFilesLake = () => filled(scaled(2000), 1000, "TBLPROPERTIES ('silt.maintain' = 'false')");

const onCopy =
  (lake: string, command: (folder: string) => string[]): Side =>
  (folder) => {
    execFileSync('cp', ['-al', join(lake, 'tables'), folder]);
    execFileSync('sync');
    return warmProcess(command(folder));
  };

async function optimizing(lake: string, rows: number, columns: string[], repeats: number, atMost: number) {
  const order = columns.length > 0 ? `ZORDER BY (${columns.join()})` : '';
  const sides = await inTurn(
    {
      siltlake: onCopy(lake, (folder) =>
        ours({ folder, sql: `OPTIMIZE t ${order}`, warmUp: `OPTIMIZE warm_up ${order}` }),
      ),
      'delta-rs': onCopy(lake, (folder) => [
        PYTHON,
        join(import.meta.dirname, 'maintenance.py'),
        JSON.stringify({ table: tableIn(folder), warmUp: join(folder, 'tables/main/warm_up'), columns }),
      ]),
    },
    { repeats, rows },
  );
  return {
    sides,
    targets: [
      timeRatio('time to delta-rs', sides.siltlake, sides['delta-rs'], atMost),
      memory('siltlake', sides.siltlake, 1.5),
    ],
  };
}

export const MAINTENANCE: Row[] = [
  {
    name: 'compact',
    work: 'compact 2,000 files of 1,000 rows',
    prepare: smallFilesLake,
    run: async (repeats) => optimizing(await smallFilesLake(), scaled(2000) * 1000, [], repeats, 0.8),
  },
  {
    name: 'z-order',
    work: 'Z-order 20M rows in 100 files by three columns',
    prepare: () => lakeOf(scaled(20e6)),
    run: async () =>
      optimizing(await lakeOf(scaled(20e6)), scaled(20e6), ['customer', 'amount', 'placed_at'], 1, 1),
  },
  {
    name: 'small-commits',
    work: 'a warm query after 5,000 commits of 100 rows with default settings, against the same rows loaded at once',
    isExtra: true,
    async run(repeats) {
      const querying = (lake: string) =>
        onCopy(lake, (folder) => ours({ folder, sql: QUERY, warmUp: QUERY, times: 20 }));
      const sides = await inTurn(
        { 'small commits': querying(await filled(5000, 100)), 'at once': querying(await filled(1, 500_000)) },
        { repeats, rows: 500_000 },
      );
      return {
        sides,
        targets: [timeRatio('time to the table loaded at once', sides['small commits'], sides['at once'], 2)],
      };
    },
  },
];
