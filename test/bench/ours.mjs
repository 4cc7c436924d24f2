// Our warm work: `ours.mjs TASK JSON` prints its times in milliseconds, and any answer.
// Plain JavaScript over the build, so that no TypeScript loader counts towards time or memory.
import { copyFileSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { tpchPasses } from './tpch-passes.mjs';

const { openLake } = await import(new URL('../../dist/index.js', import.meta.url).href);

async function timed(work) {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}

async function burst(lake, { folder, source, files, warmUps }) {
  async function load(table, names) {
    const landing = join(folder, 'landing', table);
    mkdirSync(landing, { recursive: true });
    for (const name of names) copyFileSync(join(source, name), join(landing, name));
    return timed(() => lake.files.sweep());
  }
  await load('warm_up', files.slice(0, warmUps));
  return { timesMs: [await load('t', files)] };
}

async function append(lake, { file, asObjects, warmUps, appends }) {
  const arrow = (await import('apache-arrow')).tableFromIPC(readFileSync(file));
  const objects = arrow.toArray().map((row) => ({
    ...row.toJSON(),
    day: new Date(row.day).toISOString().slice(0, 10),
    placed_at: new Date(row.placed_at),
  }));
  const table = lake.table('t');
  const times = [];
  while (times.length < warmUps + appends)
    times.push(await timed(() => table.append(asObjects ? objects : arrow)));
  return { timesMs: times.slice(warmUps) };
}

function tpch(lake, { folder }) {
  return tpchPasses(folder, async (sql) => (await lake.sql(sql)).rows);
}

async function withLake(folder, work) {
  const lake = await openLake(folder);
  try {
    return await work(lake);
  } finally {
    await lake.close();
  }
}

/** Warms up on another lake, then times the opening of this one along with the work. */
async function fromCold({ folder, warmUp }, work) {
  await withLake(warmUp, work);
  const startMs = performance.now();
  return withLake(folder, async (lake) => {
    const answer = await work(lake);
    return { timesMs: [performance.now() - startMs], answer };
  });
}

const open = (options) =>
  fromCold(options, async (lake) => {
    const { rows, stats } = await lake.sql(`SELECT count(*) AS n FROM t WHERE ${options.filter}`);
    return { rows: Number(rows[0].n), filesRead: stats.filesRead };
  });

const query = (options) =>
  fromCold(options, async (lake) =>
    (await lake.sql(options.sql)).rows.map((row) => Object.values(row).map(String)),
  );

const checkpoint = (options) =>
  fromCold(options, (lake) => lake.afterCommit({ schema: 'main', table: 't' }, options.version));

const onOpenLake = (task) => (options) => withLake(options.folder, (lake) => task(lake, options));
const TASKS = {
  burst: onOpenLake(burst),
  append: onOpenLake(append),
  tpch: onOpenLake(tpch),
  open,
  query,
  checkpoint,
};
console.log(JSON.stringify(await TASKS[process.argv[2]](JSON.parse(process.argv[3]))));
