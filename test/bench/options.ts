// The benchmark's command line.
import { parseArgs } from 'node:util';

export const USAGE =
  'npm run bench -- [--repeats N] [--scale FRACTION] [--prepare] [--all] [--details] [--report FILE.md] [--chart FILE.svg]';

export const { values: OPTIONS, positionals: CHOSEN_ROWS } = parseArgs({
  options: {
    repeats: { type: 'string', default: '3' },
    scale: { type: 'string', default: '1' },
    prepare: { type: 'boolean' },
    all: { type: 'boolean' },
    details: { type: 'boolean' },
    report: { type: 'string' },
    chart: { type: 'string' },
  },
  allowPositionals: true,
});

/** A number of rows or seconds, under `--scale`. */
export const scaled = (count: number) => Math.ceil(count * Number(OPTIONS.scale));
