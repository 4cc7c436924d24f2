import { deepStrictEqual } from 'node:assert';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createWriteStream } from 'node:fs';
import { openLake } from '../../lib/lake/open.ts';
import { pythonWith } from '../support/python.ts';
import {
  checkedInTurn,
  type Figures,
  type Row,
  runPython,
  type Side,
  tableIn,
  timeRatio,
  warmProcess,
} from './harness.ts';
import { cached } from './inputs.ts';
import { scaled } from './options.ts';

const FILES = 100;
const WARM_UP_ROWS = 20_000;
const PYTHON = pythonWith(join(import.meta.dirname, '../interop/requirements.txt'));

/** The rows of these ids. Another `salt` gives each other values. */
export const orders = (ids: string, salt = 0) => {
  const below = (limit: number, column: number) => `(hash(id, ${salt + column}) % ${limit})::BIGINT`;
  return `SELECT id, 5000000000 + ${below(1e6, 1)} AS customer, 'sku-' || ${below(5000, 2)} AS sku, ${below(1e5, 3)} / 100 AS amount,
    ${below(20, 4)} + 1 AS quantity, ${below(2, 5)} = 1 AS paid, DATE '2026-01-01' + ${below(365, 6)}::INTEGER AS day,
    make_timestamptz((1767225600 + ${below(31_536_000, 7)}) * 1000000) AS placed_at FROM ${ids} AS ids(id)`;
};

export async function onLake(
  folder: string,
  work: (lake: Awaited<ReturnType<typeof openLake>>) => Promise<unknown>,
) {
  const lake = await openLake(folder);
  await work(lake).finally(() => lake.close());
}

export const lakeOf = (rows: number) =>
  cached(`changed-${rows}`, (folder) =>
    onLake(folder, async (lake) => {
      await lake.sql(
        `CREATE TABLE warm_up TBLPROPERTIES ('silt.maintain' = 'false') AS ${orders(`range(${WARM_UP_ROWS})`)}`,
      );
      // With a checkpoint, as the table has, so that the warm-up loads the same code.
      await lake.sql("ALTER TABLE warm_up SET TBLPROPERTIES ('delta.checkpointInterval' = '1')");
      await lake.afterCommit({ schema: 'main', table: 'warm_up' }, 1);
      await lake.sql("ALTER TABLE warm_up UNSET TBLPROPERTIES ('delta.checkpointInterval')");
      await lake.sql("CREATE TABLE t TBLPROPERTIES ('silt.maintain' = 'false') AS FROM warm_up LIMIT 0");
      for (let first = 0; first < rows; first += rows / FILES)
        await lake.sql(`INSERT INTO t ${orders(`range(${first}, ${first + rows / FILES})`)}`);
    }),
  );

const sourceOf = (...range: number[]) =>
  cached(`changes-${range.join('-')}.parquet`, (path) =>
    onLake(path, async (lake) =>
      pipeline(
        (await lake.sqlAs('parquet', orders(`range(${range.join()})`, 100))).read(),
        createWriteStream(path),
      ),
    ),
  );

async function compare(
  rows: number,
  work: { source: string } | { ids: number[] },
  repeats: number,
  wanted: string[],
) {
  const [lake, warmUpSource] = [await lakeOf(rows), await sourceOf(0, WARM_UP_ROWS, 20)];
  const side =
    (command: (folder: string) => string[], hasVectors = false): Side =>
    async (folder) => {
      execFileSync('cp', ['-al', join(lake, 'tables'), folder]);
      for (const table of hasVectors ? ['t', 'warm_up'] : [])
        await onLake(folder, (copy) =>
          copy.sql(`ALTER TABLE ${table} SET TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')`),
        );
      execFileSync('sync');
      return warmProcess(command(folder));
    };
  const ours = (folder: string) => [
    process.execPath,
    join(import.meta.dirname, 'row-changes.mjs'),
    JSON.stringify({ folder, warmUpSource, ...work }),
  ];
  const sides = {
    rewriting: side(ours),
    vectors: side(ours, true),
    'delta-rs': side((folder) => [
      PYTHON,
      join(import.meta.dirname, 'row-changes.py'),
      'timed',
      JSON.stringify({
        table: tableIn(folder),
        warmUp: join(folder, 'tables/main/warm_up'),
        warmUpSource,
        ...work,
      }),
    ]),
  };
  let agreed: string | undefined;
  return checkedInTurn(
    Object.fromEntries(Object.entries(sides).filter(([name]) => wanted.includes(name))),
    repeats,
    async ({ name, folder }) => {
      const digest = await runPython('row-changes.py', 'digest', JSON.stringify({ table: tableIn(folder) }));
      deepStrictEqual(digest, (agreed ??= digest), `${name} left other rows`);
    },
  );
}

export const memory = (what: string, { peakBytes }: Figures, atMost: number) => ({
  what: `peak memory in GB, ${what}`,
  value: peakBytes! / 1e9,
  atMost,
});

const ROWS = scaled(20e6);
const FILE_ROWS = ROWS / FILES;

const inOneFile = () => sourceOf(35 * FILE_ROWS, 35.5 * FILE_ROWS, 100);
export const inEveryFile = (rows = ROWS) => sourceOf(0, rows, 100);
const prepare = () => Promise.all([lakeOf(ROWS), inOneFile(), inEveryFile(), sourceOf(0, WARM_UP_ROWS, 20)]);

export const ROW_CHANGES: Row[] = [
  {
    name: 'upsert-1k',
    work: 'upsert 1,000 rows whose keys lie in one of 100 files, of 20M rows',
    prepare,
    async run(repeats) {
      const sides = await compare(ROWS, { source: await inOneFile() }, repeats, [
        'rewriting',
        'vectors',
        'delta-rs',
      ]);
      return {
        sides,
        targets: [
          timeRatio('time to delta-rs', sides.rewriting!, sides['delta-rs']!, 0.8),
          memory('rewriting', sides.rewriting!, 0.5),
        ],
      };
    },
  },
  {
    name: 'upsert-1pct',
    work: 'upsert 1% of those rows, spread over every file',
    prepare,
    async run(repeats) {
      const sides = await compare(ROWS, { source: await inEveryFile() }, repeats, [
        'rewriting',
        'vectors',
        'delta-rs',
      ]);
      const targets = Object.entries({ rewriting: 1, vectors: 0.3 }).flatMap(([name, atMost]) => [
        timeRatio(`time to delta-rs, ${name}`, sides[name]!, sides['delta-rs']!, atMost),
        memory(name, sides[name]!, 1),
      ]);
      return { sides, targets };
    },
  },
  {
    name: 'upsert-200m',
    work: 'upsert 1% of 200M rows',
    isExtra: true,
    async run() {
      const sides = await compare(10 * ROWS, { source: await inEveryFile(10 * ROWS) }, 1, [
        'rewriting',
        'vectors',
      ]);
      return { sides, targets: Object.entries(sides).map(([name, figures]) => memory(name, figures, 1)) };
    },
  },
  {
    name: 'delete-100',
    work: 'delete 100 rows of the 20M, one in each file: deletion vectors against a rewrite',
    standsApart: true,
    prepare,
    async run() {
      const ids = Array.from({ length: FILES }, (_, file) => file * FILE_ROWS + ((file * 7919) % FILE_ROWS));
      const sides = await compare(ROWS, { ids }, 1, ['vectors', 'delta-rs']);
      return { sides, targets: [timeRatio('time to delta-rs', sides.vectors!, sides['delta-rs']!, 0.2)] };
    },
  },
];
