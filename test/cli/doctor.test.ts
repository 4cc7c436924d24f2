import { CloudFormationClient, DescribeStacksCommand } from '@aws-sdk/client-cloudformation';
import { GetAccountSettingsCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { ListSubscriptionsByTopicCommand, SNSClient } from '@aws-sdk/client-sns';
import { mockClient } from 'aws-sdk-client-mock';
import { expect, onTestFinished, test, vi } from 'vitest';
import { type Check, Checkup } from '../../cli/doctor/checkup.ts';
import { storageCheck } from '../../cli/doctor/lake-checks.ts';
import { Redactor } from '../../cli/doctor/report.ts';
import { accountChecks } from '../../cli/doctor/stack/account-checks.ts';
import { isAbandoned, Trial } from '../../cli/doctor/trial.ts';
import { temporaryFolder } from '../support/lake.ts';

async function findingsOf(...checks: Check[]) {
  const checkup = new Checkup(60_000, new AbortController().signal, () => undefined);
  await checkup.run(checks);
  return checkup.findings;
}

const accountFinding = async (name: string) =>
  (await findingsOf(...accountChecks('Siltlake').filter((check) => check.name === name)))[0];

test.each([
  [
    'User: arn:aws:sts::111122223333:assumed-role/Admin/ana@acme.com is not authorized on arn:aws:s3:::acme-lake/x',
    'User: arn:aws:sts::<identity> is not authorized on arn:aws:s3:::<lake bucket>/x',
  ],
  ['GET https://acme-lake.s3.amazonaws.com/r?X-Amz-Signature=abc failed', 'GET <url> failed'],
  [
    "No match.\n\nThe Canonical String for this request should have been\n'POST\nx-amz-security-token:ab/c",
    'No match.\n\n…',
  ],
  [
    'arn:aws:states:us-east-1:111122223333:stateMachine:Jobs',
    'arn:aws:states:us-east-1:<account>:stateMachine:Jobs',
  ],
  [
    'ASIAABCDEFGHIJKLMNOP with short-secret, for ana@acme.com',
    '<key id> with <AWS_SECRET_ACCESS_KEY>, for <email>',
  ],
  [`The token ${'aB3/'.repeat(30)}== expired`, 'The token <token> expired'],
  [
    'silt_doctor_1798753156_012345678901/trial is damaged',
    'silt_doctor_1798753156_012345678901/trial is damaged',
  ],
])('the report makes %j safe', (said, shown) => {
  const redactor = new Redactor({ AWS_SECRET_ACCESS_KEY: 'short-secret', HAS_KEY: 'is' });
  redactor.hide('acme-lake', 'lake bucket');
  expect(redactor.text(said)).toBe(shown);
});

test('a check is skipped when one that it needs has failed', async () => {
  const write = vi.fn();
  const findings = await findingsOf(
    { name: 'permissions', remedy: 'Ask.', run: () => Promise.reject(new Error('Denied.')) },
    { name: 'storage', needs: ['permissions'], remedy: '', run: write },
    { name: 'commit', needs: ['storage'], remedy: '', run: write },
  );
  expect(findings).toMatchObject([
    { status: 'failed', detail: 'Denied.', remedy: 'Ask.' },
    { status: 'skipped', detail: 'It needs the check permissions.' },
    { status: 'skipped', detail: 'It needs the check storage.' },
  ]);
  expect(write).not.toHaveBeenCalled();
});

test.each(['create', 'swap'] as const)('a store that ignores the condition of a %s fails', async (method) => {
  const trial = await Trial.open(temporaryFolder());
  onTestFinished(() => trial.lake.close());
  const { tables } = trial.parts.stores;
  tables[method] = async (target: string | { key: string }, bytes: Uint8Array) => {
    const key = typeof target === 'string' ? target : target.key;
    await tables.put(key, bytes);
    return tables.get(key);
  };
  expect(await findingsOf(storageCheck(trial))).toMatchObject([
    { status: 'failed', detail: expect.stringContaining('conditional writes') },
  ]);
});

test("only an old run's own schema counts as abandoned", () => {
  const names = [
    'silt_doctor_1700000000_0123456789ab',
    `silt_doctor_${Math.floor(Date.now() / 1000)}_0123456789ab`,
  ];
  expect([...names, 'silt_doctor_notes', 'main'].map(isAbandoned)).toEqual([true, false, false, false]);
});

test.each([
  [1000, 900, 'ok'],
  [10, 10, 'warning'],
  [5, 5, 'failed'],
])(
  'a quota of %i with %i unreserved gives %s',
  async (ConcurrentExecutions, UnreservedConcurrentExecutions, status) => {
    const lambda = mockClient(LambdaClient);
    onTestFinished(() => lambda.restore());
    lambda
      .on(GetAccountSettingsCommand)
      .resolves({ AccountLimit: { ConcurrentExecutions, UnreservedConcurrentExecutions } });
    expect(await accountFinding('quotas')).toMatchObject({ status });
  },
);

test.each([
  [['arn:1'], ['arn:2'], 'ok'],
  [['arn:1'], [], 'warning'],
  [['arn:1'], ['PendingConfirmation'], 'failed'],
])('subscriptions %j to alarms and %j to digests give %s', async (alerts, digests, status) => {
  const [stacks, sns] = [mockClient(CloudFormationClient), mockClient(SNSClient)];
  onTestFinished(() => [stacks, sns].forEach((mock) => mock.restore()));
  const topics = Object.entries({ SiltAlertTopicA1: alerts, SiltDigestTopicB2: digests });
  const Outputs = topics.map(([name]) => ({ OutputKey: name, OutputValue: name }));
  stacks.on(DescribeStacksCommand).resolves({ Stacks: [{ Outputs } as never] });
  for (const [TopicArn, arns] of topics) {
    const Subscriptions = arns.map((SubscriptionArn) => ({ SubscriptionArn, Endpoint: 'ana@acme.com' }));
    sns.on(ListSubscriptionsByTopicCommand, { TopicArn }).resolves({ Subscriptions });
  }
  const finding = await accountFinding('email');
  expect(finding).toMatchObject({ status });
  expect(JSON.stringify(finding)).not.toContain('acme');
});
