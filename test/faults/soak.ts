// `npm run soak -- [minutes]`: under mixed load, `silt start` and `silt pg` must keep rows right and resources flat.
import { mkdirSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { markdownTable } from 'markdown-table';
import { launch, type Launched, launchSilt, outputOf, SILT, urlOf } from '../support/cli.ts';
import type { Client } from './soak-client.ts';
import { catalogGauge, cpuSeconds, fileSizes, type Gauge, serverGauges, sum } from './soak-gauges.ts';
import { httpLoad, sqlOver } from './soak-http.ts';
import { scheduleLoad } from './soak-schedule.ts';
import { wireLoad } from './soak-wire.ts';

const MINUTES = Number(process.argv[2] ?? 60);
if (!(MINUTES >= 1)) throw new Error('Give the length of the run in minutes, from 1 up.');
const TENTH_MS = MINUTES * 6000;
/** A forced collection also frees native memory, so frequent ones would flatter the resident size. */
const PROBES_PER_TENTH = 3;
const PROBE = ['--expose-gc', '--require', join(import.meta.dirname, 'soak-probe.cjs')];

const folder = mkdtempSync(join(tmpdir(), 'silt-soak-'));
const options = { cwd: folder, env: { ...process.env, SILT_LAKE: 'lake' } };
const servers = new Map<string, Launched>();
const gauges: Gauge[] = [
  // The other tables grow by their rows.
  {
    name: 'a table that is changed and vacuumed, KiB',
    slack: 256,
    read: () => sum(fileSizes(join(folder, 'lake/tables/main/accounts'))) / 1024,
  },
];
const failures: string[] = [];
const scratchOf = (command: string) => join(folder, `scratch-${command}`);

async function serve(command: string) {
  mkdirSync(scratchOf(command));
  const env = { ...options.env, TMPDIR: scratchOf(command) };
  const server = launch(process.execPath, [...PROBE, SILT, command, '--port', '0'], { ...options, env });
  servers.set(command, server);
  gauges.push(...serverGauges(command, server, scratchOf(command)));
  if (command === 'pg') gauges.push(catalogGauge(server));
  return urlOf(server);
}

let operations = 0;

async function repeat({ name, everyMs, act }: Client, endMs: number) {
  let turn = 0;
  for (; Date.now() < endMs && failures.length === 0; turn++, operations++)
    await Promise.all([
      act(turn).catch((error: unknown) => failures.push(`${name}, turn ${turn}: ${String(error)}`)),
      setTimeout(everyMs),
    ]);
  return `${turn} ${name}`;
}

function summarize({ takesLeast }: Gauge, values: number[]) {
  const sorted = values.filter(Number.isFinite).toSorted((a, b) => a - b);
  return sorted[takesLeast ? 0 : sorted.length >> 1] ?? Number.NaN;
}

/** Gives one figure for each gauge, from its readings until `endMs`. */
async function measure(endMs: number) {
  const samples: number[][] = [];
  let probeMs = 0;
  do {
    if (Date.now() >= probeMs) {
      for (const { child } of servers.values()) child.kill('SIGUSR2');
      probeMs = Date.now() + TENTH_MS / PROBES_PER_TENTH;
    }
    await setTimeout(2000);
    samples.push(gauges.map((gauge) => gauge.read()));
  } while (Date.now() < endMs && failures.length === 0);
  return gauges.map((gauge, index) =>
    summarize(
      gauge,
      samples.map((sample) => sample[index]!),
    ),
  );
}

/** Prints the figures after each tenth, and says which gauges still grew in the second half, when caches are full. */
async function watch(startMs: number) {
  const tenths: { operations: number; cpu: number; figures: number[] }[] = [];
  while (tenths.length < 10 && failures.length === 0) {
    const figures = await measure(startMs + (tenths.length + 1) * TENTH_MS);
    tenths.push({ operations, cpu: sum([...servers.values()].map(cpuSeconds)), figures });
    const rows = [
      ['tenth', ...tenths.map((_, index) => String(index + 1))],
      ['operations so far', ...tenths.map((tenth) => String(tenth.operations))],
      ["the servers' CPU seconds so far", ...tenths.map(({ cpu }) => cpu.toFixed(0))],
      ...gauges.map(({ name }, index) => [name, ...tenths.map((tenth) => tenth.figures[index]!.toFixed(1))]),
    ];
    console.log(`${markdownTable(rows, { align: ['l', ...tenths.map(() => 'r')] })}\n`);
  }
  const [fifth, last] = [tenths[4], tenths[9]];
  if (!fifth || !last) return [];
  return gauges
    .filter(({ slack }, index) => !(last.figures[index]! <= fifth.figures[index]! + slack))
    .map(({ name, slack }) => `${name} grew by more than ${slack}.`);
}

/** Drops, refreshes and data tests finish behind their clients' backs. */
async function eventually(check: () => Promise<void>) {
  for (let tries = 0; tries < 100; tries++, await setTimeout(2000))
    if (
      await check().then(
        () => true,
        () => false,
      )
    )
      return;
  await check();
}

async function stop(command: string, { child, ended }: Launched) {
  child.kill('SIGTERM');
  const { stderr } = await ended;
  failures.push(
    ...stderr.split('\n').filter((line) => /^(waiting|rejected)|was not|were not|Error|Warning/.test(line)),
  );
  if (readdirSync(scratchOf(command)).length > 0)
    failures.push(`silt ${command} left files in its scratch folder.`);
}

try {
  const url = await serve('start');
  const sql = sqlOver(url);
  const loads = [
    await httpLoad(url, join(folder, 'lake/landing')),
    await wireLoad(await serve('pg'), sql),
    await scheduleLoad(sql),
  ];
  const startMs = Date.now();
  const running = loads.flatMap(({ clients }) =>
    clients.map((client) => repeat(client, startMs + 10 * TENTH_MS)),
  );
  const growth = await watch(startMs);
  console.log((await Promise.all(running)).join(', '));
  if (failures.length === 0) for (const load of loads) await eventually(() => load.assertOutcome());
  failures.push(...growth);
  for (const [command, server] of servers) await stop(command, server);
  await outputOf(launchSilt(['check'], options));
} catch (error) {
  failures.push(String(error));
} finally {
  for (const [command, { child, output }] of servers) {
    const end = child.signalCode ?? child.exitCode;
    if (end) failures.push(`silt ${command} ended with ${end}:\n${output.stderr.slice(-2000)}`);
    child.kill('SIGKILL');
  }
}
if (failures.length === 0) rmSync(folder, { recursive: true });
console.log(
  failures.length === 0
    ? 'The rows are right, and nothing grew.'
    : `${failures.join('\n')}\nThe lake is in ${folder}.`,
);
process.exitCode = Number(failures.length > 0);
