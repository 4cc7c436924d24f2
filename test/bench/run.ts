// Runs the chosen rows in turn. A row that fails is reported, and the others still run.
import { mkdirSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus, totalmem } from 'node:os';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { APPENDS } from './appends.ts';
import { AWS_COST } from './aws-cost.ts';
import { AWS_FLOOD } from './aws-flood.ts';
import { AWS_FUNCTION } from './aws-function.ts';
import { AWS_JOBS } from './aws-jobs.ts';
import { AWS_LIBRARY } from './aws-library.ts';
import { stopStack } from './aws-stack.ts';
import { COLD_STARTS } from './cold-starts.ts';
import type { Row } from './harness.ts';
import { CACHE } from './inputs.ts';
import { LARGE_FILES } from './large-files.ts';
import { LARGE_LOGS } from './large-logs.ts';
import { MAINTENANCE } from './maintenance.ts';
import { MANY_FILES } from './many-files.ts';
import { CHOSEN_ROWS, OPTIONS, USAGE } from './options.ts';
import { PIPELINES } from './pipelines.ts';
import { type Ended, reportOf, rowText, verdict } from './report.ts';
import { ROW_CHANGES } from './row-changes.ts';
import { SMALL_FILES } from './small-files.ts';
import { SPARK } from './spark.ts';
import { chartOf, overallTargets, pairsOf } from './summary.ts';
import { TPCH } from './tpch.ts';
import { WIRE } from './wire.ts';
import { WRITTEN_FILES } from './written-files.ts';

const ON_AWS = [...AWS_LIBRARY, AWS_FUNCTION, AWS_FLOOD, AWS_COST, AWS_JOBS];
const ROWS: Row[] = [
  COLD_STARTS,
  ...LARGE_FILES,
  ...SMALL_FILES,
  MANY_FILES,
  ...APPENDS,
  ...LARGE_LOGS,
  TPCH,
  ...ROW_CHANGES,
  ...MAINTENANCE,
  WRITTEN_FILES,
  ...PIPELINES,
  WIRE,
  SPARK,
  ...ON_AWS.map((row) => ({ ...row, isExtra: true })),
];

const names = ROWS.map(({ name }) => name);
const [repeats, scale] = [Number(OPTIONS.repeats), Number(OPTIONS.scale)];
if (
  !/^[1-9]\d*$/.test(OPTIONS.repeats) ||
  !(scale > 0) ||
  CHOSEN_ROWS.some((name) => !names.includes(name))
) {
  console.error(`Usage: ${USAGE} [${names.join(' | ')}]…`);
  process.exit(2);
}

async function runRow(row: Row): Promise<Ended> {
  try {
    await row.prepare?.();
    return { row, ...(OPTIONS.prepare ? { targets: [] } : await row.run(repeats)) };
  } catch (error) {
    process.exitCode = 1;
    return { row, targets: [], failure: inspect(error) };
  }
}

const machine = `Measured on ${availableParallelism()} cores of ${cpus()[0]?.model}, with ${Math.round(totalmem() / 2 ** 30)} GiB and Node ${process.versions.node}${scale === 1 ? '' : `, at ${scale} of the stated sizes`}.`;
const { report = join(CACHE, 'report.md'), chart = join(CACHE, 'chart.svg') } = OPTIONS;
const isChosen = ({ name, isExtra }: Row) =>
  CHOSEN_ROWS.length > 0 ? CHOSEN_ROWS.includes(name) : OPTIONS.all === true || !isExtra;
const ended: Ended[] = [];
console.log(machine);
mkdirSync(CACHE, { recursive: true });
try {
  for (const row of ROWS.filter(isChosen)) {
    console.log(`\n## ${row.name}: ${row.work} (${Math.round(performance.now() / 1000)} s into the run)\n`);
    const outcome = await runRow(row);
    ended.push(outcome);
    console.log(rowText(outcome, OPTIONS.details));
    if (OPTIONS.prepare) continue;
    // Written after each row, so that a run that is cut short leaves what it measured.
    writeFileSync(report, reportOf(machine, ended));
    writeFileSync(chart, chartOf(pairsOf(ended)));
  }
  if (!OPTIONS.prepare)
    console.log(
      ['', ...overallTargets(pairsOf(ended)).map(verdict), `Wrote ${report} and ${chart}.`].join('\n'),
    );
} finally {
  await stopStack();
}
