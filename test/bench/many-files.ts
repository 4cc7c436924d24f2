// What status, listings and a start cost once very many files have landed.
import { strictEqual } from 'node:assert';
import { randomInt, randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { sha256 } from '../../lib/base/hash.ts';
import { DEFAULT_LIMITS } from '../../lib/base/limits.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { Lake } from '../../lib/lake/lake.ts';
import { localElsewhere } from '../../lib/storage/elsewhere.ts';
import { FolderStore } from '../../lib/storage/folder/folder-store.ts';
import { storesIn } from '../../lib/storage/lake-storage.ts';
import type { ObjectStore } from '../../lib/storage/object-store.ts';
import { type Launched, launchSilt, urlOf } from '../support/cli.ts';
import { countedStore } from '../support/counted-store.ts';
import { writeManyLoads } from '../support/many-loads.ts';
import { median, type Row } from './harness.ts';
import { CACHE } from './inputs.ts';
import { scaled } from './options.ts';

const SIZES = [1000, scaled(100_000)];
const GIVE_UP_MS = 300_000;

async function withLake<T>(store: ObjectStore, work: (lake: Lake) => Promise<T>) {
  const lake = new Lake({
    stores: storesIn(store, localElsewhere(systemRuntime)),
    runtime: systemRuntime,
    limits: DEFAULT_LIMITS,
    scratchFolder: tmpdir(),
    onWarning: console.warn,
  });
  return work(lake).finally(() => lake.close());
}

function writeFile(folder: string, name: string) {
  writeFileSync(join(folder, 'landing/t', name), `id\n${randomInt(2 ** 31)}\n`);
  return `t/${name}`;
}

/** It is kept between runs, and used where it lies, since a copy's files would all look touched. */
async function lakeOf(count: number) {
  const folder = join(CACHE, `many-files-${count}`);
  if (existsSync(join(folder, 'done'))) return folder;
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(join(folder, 'landing/t'), { recursive: true });
  const store = new FolderStore(folder, systemRuntime);
  const table = await withLake(store, async (lake) => {
    writeFile(folder, 'first.csv');
    await lake.files.sweep();
    return lake.table('t').describe();
  });
  await writeManyLoads(store, { count, table, put: (key, bytes) => writeFileSync(join(folder, key), bytes) });
  await withLake(store, (lake) => lake.maintenance.run('t'));
  writeFileSync(join(folder, 'done'), '');
  return folder;
}

/** Each in a process that knows nothing of the lake yet. */
async function requestCounts(folder: string) {
  const { store, requestsOf } = countedStore(new FolderStore(folder, systemRuntime));
  const count = async (work: (lake: Lake) => Promise<void>) =>
    (await requestsOf(() => withLake(store, work))).length;
  return {
    status: await count(async (lake) => strictEqual((await lake.status.problems()).length, 0)),
    'the newest 100 loads': await count(async ({ files }) =>
      strictEqual((await files.loads({ limit: 100 })).rows.length, 100),
    ),
    'one file': await count(async ({ files }) =>
      strictEqual((await files.loads({ file: 'file-7.csv' })).rows.length, 1),
    ),
  };
}

async function untilLoaded({ output }: Launched, folder: string, file: string) {
  const startMs = performance.now();
  // Files that load together share a line of the log, which does not name them.
  const receipt = join(folder, 'tables/main/t/_silt/receipts', sha256(file.slice(1)));
  while (!existsSync(receipt) || !readFileSync(receipt, 'utf8').includes('"status":"committed"')) {
    if (performance.now() - startMs > GIVE_UP_MS || output.stderr.includes('rejected'))
      throw new Error(`${file} did not load:\n${output.stderr}`);
    await setTimeout(10);
  }
  return (performance.now() - startMs) / 1000;
}

function peakMb({ child }: Launched) {
  return (Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))?.[1]) * 1024) / 1e6;
}

/** The system counts in hundredths of a second. */
function cpuSeconds({ child }: Launched) {
  const fields = readFileSync(`/proc/${child.pid}/stat`, 'utf8').split(') ').at(-1)!.split(' ');
  return (Number(fields[11]) + Number(fields[12])) / 100;
}

async function start(folder: string) {
  const missed = writeFile(folder, `missed-${randomUUID()}.csv`);
  const startMs = performance.now();
  const server = launchSilt(['--lake', folder, 'start', '--port', '0']);
  try {
    await urlOf(server);
    const [readyS, readyMb] = [(performance.now() - startMs) / 1000, peakMb(server)];
    const readyCpuS = cpuSeconds(server);
    const loadS = await untilLoaded(server, folder, writeFile(folder, `new-${randomUUID()}.csv`));
    await untilLoaded(server, folder, missed);
    const sweptS = (performance.now() - startMs) / 1000;
    return {
      readyS,
      readyCpuS,
      readyMb,
      loadS,
      sweptS,
      sweptCpuS: cpuSeconds(server),
      sweptMb: peakMb(server),
    };
  } finally {
    server.child.kill();
    await server.ended;
  }
}

export const MANY_FILES: Row = {
  name: 'many-files',
  work: 'status, listings and silt start, after 1,000 and after 100,000 files have loaded',
  isExtra: true,
  async prepare() {
    for (const size of SIZES) await lakeOf(size);
  },
  async run(repeats) {
    const measure = async (size: number) => {
      const folder = await lakeOf(size);
      const requests = await requestCounts(folder);
      const starts: Awaited<ReturnType<typeof start>>[] = [];
      for (let repeat = 0; repeat < repeats; repeat++) starts.push(await start(folder));
      return { requests, of: (name: keyof (typeof starts)[0]) => median(starts.map((one) => one[name])) };
    };
    const [few, many] = [await measure(SIZES[0]!), await measure(SIZES[1]!)];
    const calls = Object.keys(few.requests) as (keyof typeof few.requests)[];
    const figures = {
      readyS: 'seconds until ready',
      readyCpuS: 'CPU seconds until ready',
      readyMb: 'peak MB when ready',
      loadS: 'seconds from then until a new file has loaded',
      sweptS: 'seconds until a file that came while it was down has loaded',
      sweptCpuS: 'CPU seconds by then',
      sweptMb: 'peak MB by then',
    };
    return {
      table: [
        ['', ...SIZES.map((size) => `${size.toLocaleString('en-US')} files`)],
        ...calls.map((call) => [`requests for ${call}`, `${few.requests[call]}`, `${many.requests[call]}`]),
        ...(Object.keys(figures) as (keyof typeof figures)[]).map((name) => [
          figures[name],
          ...[few, many].map(({ of }) => of(name).toFixed(name.endsWith('Mb') ? 0 : 2)),
        ]),
      ],
      targets: [
        ...calls.map((call) => ({
          what: `requests for ${call}, to those of the small lake`,
          value: many.requests[call] / few.requests[call],
          atMost: 2,
        })),
        { what: figures.readyS, value: many.of('readyS'), atMost: 2 },
        { what: figures.readyMb, value: many.of('readyMb'), atMost: 250 },
        { what: figures.loadS, value: many.of('loadS'), atMost: 1 },
      ],
    };
  },
};
