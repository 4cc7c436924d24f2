// The monthly bill of a lake to which nothing happens. The template says what stands and how often each timer fires,
// and a day of the timers' work is counted on a bucket in memory, since the emulator's clock cannot be moved.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { jobEvent } from '../../lib/aws/job-events.ts';
import { sum, toArray } from '../../lib/base/collections.ts';
import type { JobRun } from '../../lib/jobs/records.ts';
import type { Lake } from '../../lib/lake/lake.ts';
import { billedFunctions } from '../support/billed-functions.ts';
import { MONTHLY_PRICES } from './aws-prices.ts';
import type { Stack } from './aws-stack.ts';
import { ADDED_MS } from './proxy.ts';

const TABLES = 50;
/** With its compaction, a table ends halfway between two checkpoints. */
const COMMITS_EACH = 15;
const DAYS = 30.4;
const DAY_MS = 86_400_000;
/** Lambda keeps five long polls of 20 s open on each queue. */
const POLLS_A_DAY = (5 * DAY_MS) / 20_000;
/** A timer's function is taken to be cold each time. `aws-function` holds a start to this. */
const COLD_START_MS = 500;
/** Lambda's own lines. The functions log nothing, and publish no metric, while they have nothing to count. */
const LOG_GB_PER_CALL = 600 / 1e9;
/** The states that job-states.ts passes through, with the start of each execution. */
const TRANSITIONS = { run: 7, table: 6 };
const ITEM_OF: Record<string, Item> = {
  PUT: 'S3 PUT/LIST',
  LIST: 'S3 PUT/LIST',
  GET: 'S3 GET',
  QUERY: 'DynamoDB reads',
  PUTITEM: 'DynamoDB writes',
};

type Item = keyof typeof MONTHLY_PRICES;
type Aws = ReturnType<typeof billedFunctions>;

function templateOf({ emulator, deployment }: Stack) {
  const path = join(emulator.folder, 'cdk.out', `${deployment.stackName}.template.json`);
  const resources = Object.entries<any>(JSON.parse(readFileSync(path, 'utf8')).Resources);
  const all = (type: string, idPart = '') =>
    resources.flatMap(([id, { Type, Properties }]) =>
      Type === `AWS::${type}` && id.includes(idPart) ? Properties : [],
    );
  const timesIn = (field: string, span: number) =>
    field === '*' ? span : span / Number(field.split('/')[1] ?? span);
  return {
    all,
    runsADay(idPart: string) {
      const [minute, hour] = all('Events::Rule', idPart)[0]
        .ScheduleExpression.slice('cron('.length)
        .split(' ');
      return timesIn(minute, 60) * timesIn(hour, 24);
    },
    gbOf: (service: string) =>
      all('Lambda::Function').find(({ Handler }) => Handler === `${service}.handler`).MemorySize / 1024,
  };
}

/** Gives every other table what the first has under `prefix`, which is far quicker than doing the work for each. */
async function copyFirst({ store }: Aws, prefix: string) {
  for (const { key } of await toArray(store.list(prefix))) {
    const { bytes } = (await store.get(key))!;
    for (let index = 1; index < TABLES; index++) await store.put(key.replace('/t0/', `/t${index}/`), bytes);
  }
}

async function fill(aws: Aws) {
  const { start, store, runtime } = aws;
  const lake = start();
  await store.put('landing/t0/a.csv', Buffer.from('id\n0\n'));
  await lake.files.land([{ ...(await store.head('landing/t0/a.csv'))!, key: 't0/a.csv' }]);
  for (let id = 1; id < COMMITS_EACH; id++) await lake.table('t0').append([{ id }]);
  await lake.maintenance.runAll({ isScheduled: true });
  for (const prefix of ['landing/t0/', 'tables/main/t0/']) await copyFirst(aws, prefix);
  await runtime.sleep(DAY_MS);
}

/** What functions/watch.ts does, with a catalog that only counts. */
async function watch(lake: Lake, onGlueRequest: () => Promise<void>) {
  await lake.jobs.scheduler.setTimers(console.warn);
  await lake.status.lateFeeds(console.warn);
  await lake.outside.register({
    names: async () =>
      onGlueRequest()
        .then(onGlueRequest)
        .then(() => []),
    async update(_, read) {
      await onGlueRequest().then(read);
    },
  });
  await lake.outside.republish();
  await lake.audit.tidy();
}

export async function idleBill(stack: Stack) {
  const { all, runsADay, gbOf } = templateOf(stack);
  const aws = billedFunctions();
  const amounts = new Map<Item, number>();
  const add = (item: Item, amount: number) => void amounts.set(item, (amounts.get(item) ?? 0) + amount);
  /** Runs a function once, and bills it `times` a month. */
  const call = async (
    service: string,
    times: number,
    work: () => Promise<unknown>,
    startMs = COLD_START_MS,
  ) => {
    const beganMs = performance.now();
    const kinds = (await aws.requestsOf(work, ADDED_MS)).map((request) => request.split(' ')[0]!);
    for (const kind of kinds) if (kind !== 'DELETE') add(ITEM_OF[kind]!, times);
    add('GB-seconds', (times * gbOf(service) * (startMs + performance.now() - beganMs)) / 1000);
    add('Lambda calls', times);
    add('GB of logs', times * LOG_GB_PER_CALL);
  };

  const watched = all('CloudWatch::Alarm').flatMap(
    ({ Metrics }) => Metrics?.filter((one: any) => one.MetricStat) ?? [1],
  );
  add('metrics that alarms watch', watched.length);
  add('dashboards', all('CloudWatch::Dashboard').length);
  add('SQS polls', all('Lambda::EventSourceMapping').length * POLLS_A_DAY * DAYS);
  try {
    await fill(aws);
    const watches = runsADay('Watcher') * DAYS;
    await call('watch', watches, () => watch(aws.start(), async () => add('Glue requests', watches)));
    await call('sweep', runsADay('Ingest') * DAYS, () => toArray(aws.start().files.unannounced()));

    const turns = runsADay('Jobs');
    for (let turn = 0; turn < turns; turn++) {
      const { jobs } = aws.start();
      let page = { tables: [] as string[], run: '' };
      await call('maintain', DAYS, async () => {
        page = (await jobEvent(jobs, aws.runtime, { action: 'tables', after: '' })) as typeof page;
      });
      add('state transitions', DAYS * (TRANSITIONS.run + TRANSITIONS.table * page.tables.length));
      // The tables are alike, so one is counted for all.
      if (page.tables.length > 0) {
        let job: JobRun;
        const times = DAYS * page.tables.length;
        await call('maintain', times, async () => (job = await jobs.openMaintenance('main.t0', page.run)), 0);
        await call('maintain', times, () => jobs.worker.step(job), 0);
      }
      await copyFirst(aws, 'tables/main/t0/_silt/');
      await aws.runtime.sleep(DAY_MS / turns);
    }
  } finally {
    await aws.close();
  }

  const lines = [...amounts].map(([item, amount]) => {
    const [price, free] = MONTHLY_PRICES[item];
    return { item, amount, dollars: amount * price, pastFree: Math.max(0, amount - free) * price };
  });
  return {
    dollars: sum(lines.map(({ dollars }) => dollars)),
    dollarsPastFree: sum(lines.map(({ pastFree }) => pastFree)),
    table: [
      ['an idle month', 'amount', '$', '$ less what is always free'],
      ...lines.map(({ item, amount, dollars, pastFree }) => [
        item,
        String(Number(amount.toPrecision(3))),
        dollars.toFixed(2),
        pastFree.toFixed(2),
      ]),
    ],
  };
}
