// Our warm work: `ours.mjs TASK JSON` prints its times in milliseconds.
// Plain JavaScript over the build, so that no TypeScript loader counts towards time or memory.
import { copyFileSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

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
  return [await load('t', files)];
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
  return times.slice(warmUps);
}

const options = JSON.parse(process.argv[3]);
const lake = await openLake(options.folder);
console.log(JSON.stringify(await { burst, append }[process.argv[2]](lake, options)));
await lake.close();
