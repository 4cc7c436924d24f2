// Writes this version's lake into lakes/: npx tsx test/stored/make-lake.ts
import { cpSync, existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { VERSION } from '../../lib/base/version.ts';
import { openLake } from '../../lib/lake/index.ts';
import { writeBasics } from './contents/basics.ts';
import { writeFeeds } from './contents/feeds.ts';
import { writeGovernance } from './contents/governance.ts';
import { writeJobs } from './contents/jobs.ts';
import type { Maker } from './contents/maker.ts';
import { writeTables } from './contents/tables.ts';

const target = join(import.meta.dirname, 'lakes', VERSION);
if (existsSync(target)) throw new Error(`${target} is there already, and a stored lake is never made again.`);

// A shallow clone's log has absolute paths, so the lake is made where they say nothing of this machine.
const folder = `/tmp/siltlake-${VERSION}`;
mkdirSync(folder);
const lake = await openLake(folder);
const maker: Maker = {
  lake,
  folder,
  async land(files) {
    for (const [file, content] of Object.entries(files)) {
      const path = join(folder, 'landing', file);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, content);
    }
    await lake.files.sweep();
    await lake.pipelines.settled();
  },
};

const tokens = await writeBasics(maker);
await writeFeeds(maker);
await writeTables(maker);
const userToken = await writeGovernance(maker);
await writeJobs(maker);

/** What this version answers, which every later one must answer too. */
const answers: Record<string, string> = {};
for (const { schema, name } of (await lake.sql('SHOW TABLES')).rows) {
  const query = `FROM ${schema as string}.${name as string} ORDER BY ALL`;
  answers[query] = await text((await lake.sqlAs('csv', query)).read());
}
const receipts = (await lake.files.loads()).rows;
const jobs = await lake.jobs.list();
await lake.close();

const made = { at: new Date().toISOString(), ...tokens, userToken, answers, receipts, jobs };
writeFileSync(join(folder, 'made.json'), `${JSON.stringify(made, undefined, 2)}\n`);
cpSync(folder, target, { recursive: true });
rmSync(folder, { recursive: true });
