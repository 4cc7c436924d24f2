// npm run bench [-- --repeats N] [row-name…]
import { availableParallelism, cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { markdownTable } from 'markdown-table';
import { APPENDS } from './appends.ts';
import type { Figures } from './harness.ts';
import { LARGE_CSV } from './large-csv.ts';
import { SMALL_FILES } from './small-files.ts';

const ROWS = [...LARGE_CSV, ...SMALL_FILES, ...APPENDS];

const duration = (ms: number) => (ms < 1000 ? `${ms.toFixed(1)} ms` : `${(ms / 1000).toFixed(2)} s`);
const ratio = (value?: number, base?: number) => (value && base ? `${(value / base).toFixed(2)}x` : '');

function tableOf(sides: Record<string, Figures>) {
  const peer = sides['delta-rs'];
  const lines = Object.entries(sides).map(([name, { medianMs, meanMs, samples, peakBytes }]) => [
    name,
    duration(medianMs),
    ratio(medianMs, peer?.medianMs),
    duration(meanMs),
    String(samples),
    peakBytes ? `${Math.round(peakBytes / 1e6)} MB` : '',
    ratio(peakBytes, peer?.peakBytes),
  ]);
  const header = ['', 'median', 'ratio', 'mean', 'samples', 'peak memory', 'ratio'];
  return markdownTable([header, ...lines], { align: header.map((title) => (title ? 'r' : 'l')) });
}

const { values, positionals } = parseArgs({
  options: { repeats: { type: 'string', default: '5' } },
  allowPositionals: true,
});
const names = ROWS.map(({ name }) => name);
if (!/^[1-9]\d*$/.test(values.repeats) || positionals.some((name) => !names.includes(name))) {
  console.error(`Usage: npm run bench -- [--repeats N] [${names.join(' | ')}]…`);
  process.exit(2);
}

console.log(`${availableParallelism()} cores of ${cpus()[0]?.model}, Node ${process.versions.node}`);
for (const row of ROWS.filter(({ name }) => positionals.length === 0 || positionals.includes(name))) {
  console.log(`\n## ${row.name}: ${row.work}\n`);
  const { sides, targets } = await row.run(Number(values.repeats));
  console.log(`${tableOf(sides)}\n`);
  for (const { what, value, atMost } of targets)
    console.log(`${value <= atMost ? 'met   ' : 'MISSED'} ${what}: ${value.toFixed(2)}, at most ${atMost}`);
}
