// Jobs that have ended, and one of each kind whose process died after its first task.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { type Lake, openLake } from '../../../lib/lake/index.ts';
import type { Maker } from './maker.ts';

const SCRIPTS = [
  'INSERT INTO posted VALUES (3); UPDATE updated SET n = n + 10; INSERT INTO posted VALUES (4)',
  'OPTIMIZE packed',
  'CREATE TABLE copied DEEP CLONE partitioned',
];

async function runToEnd(lake: Lake, sql: string): Promise<void> {
  const started = await lake.jobs.sql('json', sql);
  if ('job' in started) await lake.jobs.wait(started.job.id);
}

/** Makes the lake leave each job after one task. The function that it returns waits for the next to be left. */
function leaveJobsHalfDone({ jobs: { worker } }: Lake): () => Promise<void> {
  const step = worker.step.bind(worker);
  let left = 0;
  worker.step = async (job, signal) => {
    const next = await step(job, signal);
    if (next.status !== 'tasks') return next;
    await worker.runTask({ ...job, stage: next.stage, task: 0 });
    left++;
    return { ...next, status: 'ended' };
  };
  return async () => {
    while (left === 0) await setTimeout(20);
    left--;
  };
}

export async function writeJobs({ lake, folder }: Maker): Promise<void> {
  await runToEnd(lake, 'SELECT count(*) AS n FROM orders');
  await runToEnd(lake, 'SELECT absent FROM orders');
  const twoPartitions = 'SELECT range AS n, range % 2 AS part FROM range(4)';
  await lake.sql(`
    CREATE TABLE updated PARTITIONED BY (part) AS ${twoPartitions};
    CREATE TABLE partitioned PARTITIONED BY (part) AS ${twoPartitions};
    CREATE TABLE packed PARTITIONED BY (part) AS ${twoPartitions};
    INSERT INTO packed ${twoPartitions};
    CREATE TABLE backfilled TBLPROPERTIES ('silt.ingest.marker' = '_SUCCESS')`);

  const dying = await openLake(folder, { limits: { jobBytes: 1, taskBytes: 300, wholeFileBytes: 500 } });
  const jobLeft = leaveJobsHalfDone(dying);
  const write = (file: string, content: string): void => {
    mkdirSync(join(folder, 'landing', file, '..'), { recursive: true });
    writeFileSync(join(folder, 'landing', file), content);
  };
  for (const script of SCRIPTS) {
    await dying.jobs.sql('json', script);
    await jobLeft();
  }
  write('large/a.csv', `n\n${Array.from({ length: 200 }, (_, n) => `${n}\n`).join('')}`);
  await dying.files.sweep();
  await jobLeft();
  for (const part of [1, 2]) {
    write(`backfilled/${part}/a.csv`, `n\n${part}\n`);
    write(`backfilled/${part}/_SUCCESS`, '');
  }
  await dying.jobs.backfill('backfilled');
  await jobLeft();
  await dying.close();
}
