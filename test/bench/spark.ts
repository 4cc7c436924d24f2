import { deepStrictEqual } from 'node:assert';
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { sum } from '../../lib/base/collections.ts';
import { sparkEnvironment } from '../interop/spark/environment.ts';
import { launch, outputOf } from '../support/cli.ts';
import { pythonWith } from '../support/python.ts';
import { onTables, type Row, tableIn } from './harness.ts';
import { CACHE, cached, ordersCsv } from './inputs.ts';
import { smallFilesLake } from './maintenance.ts';
import { scaled } from './options.ts';
import { inEveryFile, lakeOf, onLake } from './row-changes.ts';

interface Cost {
  ms: number;
  cpuMs: number;
}

/** The defaults suit a cluster of 200 cores. */
const SETTINGS = {
  'spark.driver.memory': '6g',
  'spark.sql.shuffle.partitions': '2',
  'spark.databricks.delta.snapshotPartitions': '2',
  'spark.databricks.delta.optimize.maxFileSize': String(128 << 20),
};

async function works() {
  const first = await ordersCsv(0, 100);
  const existing = await cached('lake-of-100', (folder) =>
    onLake(folder, (lake) => lake.files.ingest('t', [first])),
  );
  return [
    { kind: 'ingest', lake: existing, source: await ordersCsv(100, scaled(5e6)) },
    { kind: 'merge', lake: await lakeOf(scaled(20e6)), source: await inEveryFile() },
    { kind: 'optimize', lake: await smallFilesLake() },
  ];
}

/** Does all the work twice, each time on fresh copies. The first pass warms the engine. */
async function costsOf(program: string, script: string, env = process.env) {
  const cwd = mkdtempSync(join(CACHE, 'run-'));
  try {
    const once = await works();
    const steps = [...once, ...once].map(({ lake, ...work }, index) => {
      const folder = join(cwd, String(index));
      mkdirSync(folder);
      execFileSync('cp', ['-al', join(lake, 'tables'), folder]);
      return { ...work, folder, table: tableIn(folder) };
    });
    execFileSync('sync');
    const args = [join(import.meta.dirname, script), JSON.stringify(steps)];
    const [start, ...costs]: Cost[] = JSON.parse(
      (await outputOf(launch(program, args, { cwd, env }))).trim().split('\n').at(-1)!,
    );
    const digests = [];
    for (const { table } of steps.slice(once.length))
      digests.push(await onTables('digest', { table, firstId: 0 }));
    const total = (pass: Cost[]) => ({
      ms: sum(pass.map(({ ms }) => ms)),
      cpuMs: sum(pass.map(({ cpuMs }) => cpuMs)),
    });
    const warm = costs.slice(once.length);
    return {
      digests,
      lines: {
        ...Object.fromEntries(once.map(({ kind }, index) => [kind, warm[index]!])),
        together: total(warm),
        'start-up': start!,
        'the first pass': total(costs.slice(0, once.length)),
      } as Record<string, Cost>,
    };
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}

const sparkPython = () => pythonWith(join(import.meta.dirname, '../interop/spark/requirements.txt'));
const environment = () => ({
  ...process.env,
  ...sparkEnvironment({ settings: SETTINGS, javaOptions: ['-XX:+UseParallelGC'] }),
});

export const SPARK: Row = {
  name: 'spark',
  work: 'the work of csv-5m, upsert-1pct and compact beside Delta on Spark, local[2], warm, run once',
  prepare: async () => [await works(), sparkPython(), environment()],
  async run() {
    const ours = await costsOf(process.execPath, 'spark.mjs');
    const theirs = await costsOf(sparkPython(), 'spark.py', environment());
    deepStrictEqual(ours.digests, theirs.digests, 'Spark left other rows');
    const share = (name: string) => ours.lines[name]!.cpuMs / theirs.lines[name]!.cpuMs;
    const lines = Object.keys(ours.lines).map((name) => [
      name,
      ...(['ms', 'cpuMs'] as const).flatMap((clock) =>
        [ours, theirs].map((side) => `${(side.lines[name]![clock] / 1000).toFixed(2)} s`),
      ),
      `${share(name).toFixed(2)}x`,
    ]);
    return {
      table: [['', 'our time', "Spark's time", 'our CPU', "Spark's CPU", 'ratio'], ...lines],
      targets: [{ what: 'CPU time to Spark', value: share('together'), atMost: 0.08 }],
    };
  },
};
