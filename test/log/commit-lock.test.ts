import { describe, expect, test } from 'vitest';
import { awsError, FakeAws, type Tap } from '../support/fake-aws.ts';
import { testLake } from '../support/lake.ts';

const LOG = 'tables/main/t/_delta_log/';
const ENTRY = `${LOG}00000000000000000001.json`;
const IDS = 'SELECT id FROM t ORDER BY id';

/** The requests of a commit, and whether a failure of each leaves its outcome open. */
const STEPS: [string, RegExp, 'before' | 'deciding' | 'after'][] = [
  ['storing the data', /^Put .*\.parquet/, 'before'],
  ['asking for the newest claim', /^Query/, 'before'],
  ['listing the log', /^List/, 'before'],
  ['storing the temporary entry', /^Put .*\.tmp\//, 'before'],
  ['claiming', /^Claim/, 'deciding'],
  ['publishing', /^Put .*1\.json$/, 'deciding'],
  ['completing the claim', /^Complete/, 'after'],
  ['deleting the temporary entry', /^Delete/, 'after'],
];

async function setUp(tap: Tap) {
  const aws = new FakeAws();
  let isTapped = false;
  const ours = testLake(aws.connect((request, carryOut) => (isTapped ? tap(request, carryOut) : carryOut())));
  await ours.lake.table('t').append([{ id: 0 }]);
  isTapped = true;
  const append = () =>
    ours.lake
      .table('t')
      .append([{ id: 1 }])
      .then(
        ({ version }) => version,
        (error) => error.code,
      );
  return { aws, ours, append, other: testLake(aws.connect()) };
}

function failing(
  step: RegExp,
  times: number,
  isCarriedOut: boolean,
  error = awsError('InternalError', 500),
): Tap {
  return (request, carryOut) => {
    if (!step.test(request) || times-- <= 0) return carryOut();
    if (isCarriedOut) carryOut();
    throw error;
  };
}

test("a claim is laid out as Spark's, and only a complete one expires", async () => {
  const seen: unknown[] = [];
  const { aws, append } = await setUp((request, carryOut) => {
    const result = carryOut();
    if (/^(Claim|Complete)/.test(request)) seen.push([...aws.items.values()].at(-1));
    return result;
  });
  await append();
  const item = {
    tablePath: { S: 's3a://lake/tables/main/t' },
    fileName: { S: '00000000000000000001.json' },
    tempPath: { S: expect.stringMatching(/^\.tmp\/0{19}1\.json\.[\w-]{36}$/) },
  };
  expect(seen).toEqual([
    { ...item, complete: { S: 'false' } },
    {
      ...item,
      complete: { S: 'true' },
      expireTime: { N: expect.toSatisfy((seconds) => Math.abs(seconds - Date.now() / 1000 - 86_400) < 3600) },
    },
  ]);
  expect([...aws.objects.keys()].filter((key) => key.includes('.tmp'))).toEqual([]);
});

describe.each(STEPS)('%s', (_, step, phase) => {
  test.each([false, true])('fails once (carried out: %s), and the answer is true', async (isCarriedOut) => {
    const { append, other } = await setUp(failing(step, 1, isCarriedOut));
    expect(await append()).toBe(phase === 'before' ? 'storage_failed' : 1);
    await other.lake.table('t').append([{ id: 2 }]);
    expect(await other.column(IDS)).toEqual(phase === 'before' ? [0, 2] : [0, 1, 2]);
  });

  test('is the last thing that a dying writer does, and the next writer settles it', async () => {
    let isDead = false;
    const { append, other } = await setUp((request, carryOut) => {
      if (isDead) throw awsError('TimeoutError', 0);
      isDead = step.test(request);
      const result = carryOut();
      if (isDead) throw awsError('TimeoutError', 0);
      return result;
    });
    expect(await append()).toBe({ before: 'storage_failed', deciding: 'commit_unknown', after: 1 }[phase]);
    await other.lake.table('t').append([{ id: 2 }]);
    expect(await other.column(IDS)).toEqual(phase === 'before' ? [0, 2] : [0, 1, 2]);
    expect(await other.lake.check()).toEqual([{ table: 'main.t', faults: [] }]);
  });
});

test.each([
  ['a 409', /^Put .*1\.json$/, awsError('ConditionalRequestConflict', 409)],
  ['throttling by S3', /^Put .*1\.json$/, awsError('SlowDown', 503)],
  ['throttling by DynamoDB', /^Claim/, awsError('ThrottlingException', 400)],
])('after %s the same version is tried again', async (_, step, error) => {
  expect(await (await setUp(failing(step, 3, false, error))).append()).toBe(1);
});

test('a writer that loses the claim to a dead one finishes that commit, and takes the next version', async () => {
  let rival: (() => Promise<unknown>) | undefined;
  const { aws, append, other } = await setUp(async (request, carryOut) => {
    if (request === 'Claim') await rival?.();
    return carryOut();
  });
  const dying = testLake(aws.connect(failing(/^Put .*1\.json$/, 99, false)));
  rival = async () => {
    rival = undefined;
    await expect(dying.lake.table('t').append([{ id: 9 }])).rejects.toMatchObject({ code: 'commit_unknown' });
  };
  expect([await append(), await other.column(IDS)]).toEqual([2, [0, 1, 9]]);
});

test('losing the entry while holding its claim shows a writer that takes no lock', async () => {
  const { aws, ours, append, other } = await setUp(async (request, carryOut) => {
    if (request === `Put ${ENTRY}`) await unlocked.lake.table('t').append([{ id: 9 }]);
    return carryOut();
  });
  const unlocked: ReturnType<typeof testLake> = testLake({ store: aws.connect().store });
  expect([await append(), await other.column(IDS)]).toEqual([2, [0, 1, 9]]);
  expect(ours.warnings).toEqual([expect.stringContaining('does not use the lock table')]);
});

test('a folder that was wiped by hand is a named error with its remedy', async () => {
  const { aws, other } = await setUp((_, carryOut) => carryOut());
  aws.objects.clear();
  await expect(other.lake.table('t').append([{ id: 1 }])).rejects.toThrow(
    'delete the items with tablePath s3a://lake/tables/main/t in the DynamoDB table locks',
  );
});

test('a writer that stood still until its rival entry was cleaned up does not call the table damaged', async () => {
  let hasPaused = false;
  const { aws, other, append } = await setUp(async (request, carryOut) => {
    if (request.startsWith('Claim') && !hasPaused) {
      hasPaused = true;
      for (const id of [2, 3]) await other.lake.table('t').append([{ id }]);
      aws.objects.delete(ENTRY);
    }
    return carryOut();
  });
  expect(await append()).toBe('storage_failed');
});

test('many writers through one lock each succeed once', async () => {
  const aws = new FakeAws();
  const slowly: Tap = (_, carryOut) => new Promise((resolve) => setImmediate(resolve)).then(carryOut);
  const writers = [0, 1, 2, 3, 4, 5].map(() => testLake(aws.connect(slowly)));
  await Promise.all(writers.map(({ lake }, id) => lake.table('t').append([{ id }])));
  expect(await writers[0]!.column(IDS)).toEqual([0, 1, 2, 3, 4, 5]);
});
