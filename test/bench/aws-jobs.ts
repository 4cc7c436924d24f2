// Takes the state machine's place, so that one deployed stack can run a job's tasks 1, 2 and 4 at a time.
import { deepStrictEqual } from 'node:assert';
import { InvokeCommand, LambdaClient, UpdateFunctionConfigurationCommand } from '@aws-sdk/client-lambda';
import { parse } from 'lossless-json';
import { sum } from '../../lib/base/collections.ts';
import { inParallel } from '../../lib/base/concurrency.ts';
import { DEFAULT_LIMITS, MIB } from '../../lib/base/limits.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { JobRecords } from '../../lib/jobs/records.ts';
import { openLake } from '../../lib/lake/open.ts';
import { awsStorage } from '../../lib/storage/s3/aws-storage.ts';
import { clientConfig } from '../../localstack/emulator.ts';
import { PRICES } from './aws-prices.ts';
import { configurationOf, deployedStack } from './aws-stack.ts';
import type { Row } from './harness.ts';
import { scaled } from './options.ts';
import type { Kind } from './proxy.ts';

const FILES = 12;
const ROWS_PER_FILE = scaled(1_000_000);
/** It reads every column, so the bytes that it fetches are the table's. */
const QUERY = 'SELECT shop, count(*) AS n, max(a) AS a, sum(b) AS b FROM sales GROUP BY shop ORDER BY shop';
const TB = 1e12;
/** Dollars per million. A task is a child execution, whose start and end count too. */
const TRANSITION_PRICE = 25;
const TRANSITIONS_PER_TASK = 3;

export const AWS_JOBS: Row = {
  name: 'aws-jobs',
  work: `a GROUP BY over ${FILES} files, ten times a function's room for them, with 1, 2 and 4 tasks at once`,
  async run() {
    const { deployment, functionsProxy } = await deployedStack();
    const lake = await openLake(`aws:${deployment.stackName}`);
    const lambda = new LambdaClient(clientConfig(deployment.endpoint));
    const { FunctionName, Environment, MemorySize = 0 } = await configurationOf(deployment, 'maintain');
    const setEnvironment = (more: object) =>
      lambda.send(
        new UpdateFunctionConfigurationCommand({
          FunctionName,
          Environment: { Variables: { ...Environment?.Variables, ...more } },
        }),
      );
    const {
      SILT_LAKE_BUCKET: lakeBucket = '',
      SILT_LANDING_BUCKET: landingBucket = '',
      SILT_LOCK_TABLE: lockTable = '',
    } = Environment?.Variables ?? {};
    const records = new JobRecords(
      awsStorage({ lakeBucket, landingBucket, lockTable, lockScheme: 's3' }, systemRuntime).tables,
      systemRuntime,
    );

    async function runJob(atOnce: number) {
      const job = { id: systemRuntime.uuid().replaceAll('-', ''), run: 'bench' };
      await records.open({
        ...job,
        summary: 'SELECT',
        position: 0,
        request: { kind: 'sql', sql: QUERY, format: 'json' },
      });
      const [startMs, firstRequest] = [performance.now(), functionsProxy.log.length];
      const spent = { step: [] as number[], task: [] as number[] };
      const call = async (action: keyof typeof spent, more = {}) => {
        const beganMs = performance.now();
        const Payload = JSON.stringify({ action, job, machine: deployment.stateMachine, ...more });
        const answer = await lambda.send(new InvokeCommand({ FunctionName, Payload }));
        if (answer.FunctionError) throw new Error(answer.Payload!.transformToString());
        spent[action].push((performance.now() - beganMs) / 1000);
        return JSON.parse(answer.Payload!.transformToString());
      };
      for (let step = await call('step'); step.status !== 'ended'; step = await call('step'))
        await inParallel(step.tasks as number[], (task) => call('task', { stage: step.stage, task }), atOnce);
      const seconds = (performance.now() - startMs) / 1000;
      const { result, error } = await lake.jobs.get(job.id);
      return {
        atOnce,
        seconds,
        spent,
        requests: functionsProxy.log.slice(firstRequest),
        answer: JSON.stringify(error ?? result),
      };
    }

    try {
      await lake.sql(`CREATE TABLE sales PARTITIONED BY (p) AS
        SELECT range // ${ROWS_PER_FILE} AS p, (range % 1000)::INT AS shop, (hash(range) >> 1)::BIGINT AS a, (hash(-range) >> 1)::BIGINT AS b
        FROM range(${FILES * ROWS_PER_FILE})`);
      const { sizeInBytes: bytes } = await lake.table('sales').describe();
      let whole = '';
      for await (const chunk of (await lake.sqlAs('json', QUERY)).read())
        whole += Buffer.from(chunk).toString();
      await setEnvironment({
        SILT_LIMIT_CACHE_BYTES: String(Math.floor(bytes / 10)),
        SILT_LIMIT_JOB_BYTES: '1',
      });
      // The first run starts the function's processes.
      const runs = [];
      for (const atOnce of [4, 1, 2, 4]) runs.push(await runJob(atOnce));
      const expected = JSON.stringify(parse(whole));
      for (const { answer } of runs) deepStrictEqual(answer, expected);

      // Each task's fixed cost is scaled up with its bytes, though real tasks are far larger. So the time is on the high side.
      const { spent, requests } = runs[1]!;
      const taskSeconds = (sum(spent.task) * TB) / bytes;
      const tasks = TB / DEFAULT_LIMITS.taskBytes;
      const countOf = (kind: Kind) => requests.filter((request) => request.kind === kind).length;
      // A running task reads its job's record twice a second, and writes its heartbeat every three.
      const gets = (countOf('S3 GET') / spent.task.length) * (TB / (128 * MIB)) + taskSeconds * 2;
      const puts = (countOf('S3 PUT/LIST') / spent.task.length) * tasks + taskSeconds / 3;
      const dollars =
        (((taskSeconds * MemorySize) / 1024) * PRICES['GB-seconds'] +
          gets * PRICES['S3 GET'] +
          puts * PRICES['S3 PUT/LIST'] +
          tasks * (PRICES['Lambda calls'] + TRANSITIONS_PER_TASK * TRANSITION_PRICE)) /
        1e6;
      const minutes = (atOnce: number) =>
        `${(taskSeconds / atOnce / 60).toFixed(0)} min with ${atOnce} at once`;
      return {
        table: [
          [
            `${(bytes / 1e6).toFixed(0)} MB in ${spent.task.length} tasks`,
            'seconds',
            'of which planning and merging',
          ],
          ...runs
            .slice(1)
            .map((one) => [`${one.atOnce} at once`, one.seconds.toFixed(1), sum(one.spent.step).toFixed(1)]),
          ['estimate for 1 TB', [4, 100].map(minutes).join(', '), `$${dollars.toFixed(2)}`],
        ],
        targets: [],
      };
    } finally {
      await setEnvironment({});
      await lake.close();
    }
  },
};
