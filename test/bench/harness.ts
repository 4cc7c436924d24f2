// Runs the sides of a row in turn, each in a lake of its own, and checks that they agree.
import { deepStrictEqual } from 'node:assert';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { launch, outputOf } from '../support/cli.ts';
import { pythonWith } from '../support/python.ts';
import { CACHE } from './inputs.ts';

export interface Sample {
  timesMs: number[];
  peakBytes?: number;
  /** What the work found, for a row that checks it. */
  answer?: unknown;
}

export interface Figures {
  medianMs: number;
  meanMs: number;
  runs: number;
  samples: number;
  peakBytes?: number;
}

export interface Target {
  what: string;
  value: number;
  atMost: number;
}

export interface Outcome {
  /** Sides by name. Ratios are to the one named `delta-rs`. */
  sides?: Record<string, Figures>;
  /** Figures that are not times, under a header line. */
  table?: string[][];
  /** The same, printed only with `--details`. */
  details?: string[][];
  targets: Target[];
}

export interface Row {
  name: string;
  work: string;
  /** The two sides do different work, so the row is in no mean. */
  standsApart?: boolean;
  /** It runs only by name, or under `--all`. */
  isExtra?: boolean;
  /** Makes the inputs and installs the tools, which are kept between runs. */
  prepare?(): Promise<unknown>;
  run(repeats: number): Promise<Outcome>;
}

/** Does the work once, leaving the table at `tableIn(folder)`. */
export type Side = (folder: string) => Promise<Sample>;

const OTHER_PEERS = ['polars', 'chdb'];
export const PEERS = ['delta-rs', ...OTHER_PEERS];
/** Polars or chdb is not run again once it has taken this many times as long as another peer. */
const OUT_OF_THE_RACE = 1.25;

const here = (name: string) => join(import.meta.dirname, name);
const PYTHON = pythonWith(here('../interop/requirements.txt'));

export const tableIn = (lake: string) => `${lake}/tables/main/t`;
export const ourTask = (task: string, options: object) => [
  process.execPath,
  here('ours.mjs'),
  task,
  JSON.stringify(options),
];
export const peerTask = (task: string, options: object) => [
  PYTHON,
  here('peer.py'),
  task,
  JSON.stringify(options),
];

export const tablesTask = (task: string, options: object) => [
  PYTHON,
  here('tables.py'),
  task,
  JSON.stringify(options),
];

export const runPython = (script: string, ...args: string[]) =>
  outputOf(launch(PYTHON, [here(script), ...args]));

export async function onTables(task: string, options: object) {
  return JSON.parse(await runPython('tables.py', task, JSON.stringify(options)));
}

async function measured(command: string[]) {
  const lines = (await runPython('measure.py', ...command)).trimEnd().split('\n');
  return { ...(JSON.parse(lines.pop()!) as { ms: number; peakBytes: number }), lines };
}

export async function wholeProcess(command: string[]): Promise<Sample> {
  const { ms, peakBytes } = await measured(command);
  return { timesMs: [ms], peakBytes };
}

/** For a command that warms up and then times itself. */
export async function warmProcess(command: string[]): Promise<Sample> {
  const { lines, peakBytes } = await measured(command);
  return { ...JSON.parse(lines.at(-1)!), peakBytes };
}

export function median(values: number[]) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}

function figuresOf(samples: Sample[]): Figures {
  const timesMs = samples.flatMap((sample) => sample.timesMs);
  const peaks = samples.flatMap(({ peakBytes }) => peakBytes ?? []);
  return {
    medianMs: median(timesMs),
    meanMs: timesMs.reduce((total, ms) => total + ms) / timesMs.length,
    runs: samples.length,
    samples: timesMs.length,
    peakBytes: peaks.length > 0 ? median(peaks) : undefined,
  };
}

function isOutOfTheRace(name: string, runs: { name: string; samples: Sample[] }[]) {
  const peers = runs.filter((run) => PEERS.includes(run.name) && run.samples.length > 0);
  const timeOf = ({ samples }: (typeof runs)[number]) => figuresOf(samples).medianMs;
  const own = peers.find((run) => run.name === name && OTHER_PEERS.includes(name));
  return own !== undefined && timeOf(own) > OUT_OF_THE_RACE * Math.min(...peers.map(timeOf));
}

/** `check` sees each run before its folder goes. */
export async function checkedInTurn<Name extends string>(
  sides: Record<Name, Side>,
  repeats: number,
  check: (run: { name: Name; folder: string; sample: Sample }) => unknown,
) {
  const runs = (Object.keys(sides) as Name[]).map((name) => ({ name, samples: [] as Sample[] }));
  const failed = new Set<string>();
  mkdirSync(CACHE, { recursive: true });
  for (let repeat = 0; repeat < repeats; repeat++) {
    for (const { name, samples } of repeat % 2 === 0 ? runs : runs.toReversed()) {
      if (failed.has(name) || isOutOfTheRace(name, runs)) continue;
      // Not the temporary folder, which may be memory, where fsync is free.
      const folder = mkdtempSync(join(CACHE, 'run-'));
      try {
        const sample = await sides[name](folder);
        await check({ name, folder, sample });
        samples.push(sample);
      } catch (error) {
        if (!OTHER_PEERS.includes(name)) throw error;
        console.log(`FAILED ${name}, which is left out of this row: ${inspect(error)}\n`);
        failed.add(name);
        process.exitCode = 1;
      } finally {
        rmSync(folder, { recursive: true, force: true });
      }
    }
  }
  const sound = runs.filter(({ name }) => !failed.has(name));
  return Object.fromEntries(sound.map(({ name, samples }) => [name, figuresOf(samples)])) as Record<
    Name,
    Figures
  >;
}

interface Turns {
  repeats: number;
  rows: number;
  firstId?: number;
  /** For a table that is not in the run's folder. */
  digestOf?: (folder: string) => Promise<string[]>;
}

/** Every run must leave the same `rows` rows from `firstId` on, as delta-rs reads them. */
export function inTurn<Name extends string>(
  sides: Record<Name, Side>,
  {
    repeats,
    rows,
    firstId = 0,
    digestOf = (folder) => onTables('digest', { table: tableIn(folder), firstId }),
  }: Turns,
) {
  let agreed: string[] | undefined;
  return checkedInTurn(sides, repeats, async ({ name, folder }) => {
    const digest = await digestOf(folder);
    agreed ??= [String(rows), ...digest.slice(1)];
    deepStrictEqual(digest, agreed, `${name} left other rows: ${digest.join()} for ${agreed.join()}`);
  });
}

export function timeRatio(what: string, figures: Figures, base: Figures, atMost: number): Target {
  return { what, value: figures.medianMs / base.medianMs, atMost };
}
