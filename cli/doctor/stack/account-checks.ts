// The checks that only ask AWS how the stack and its account are set up.
import {
  CloudFormationClient,
  DescribeStacksCommand,
  paginateListStackResources,
  type Stack,
} from '@aws-sdk/client-cloudformation';
import {
  GetAccountSettingsCommand,
  GetEventSourceMappingCommand,
  LambdaClient,
} from '@aws-sdk/client-lambda';
import { paginateListSubscriptionsByTopic, SNSClient } from '@aws-sdk/client-sns';
import { deadLettersOf } from '../../../lib/aws/dead-letters.ts';
import { present, toArray } from '../../../lib/base/collections.ts';
import { clientSettings } from '../../../lib/storage/s3/aws-storage.ts';
import { counted } from '../../terminal.ts';
import type { Check, Verdict } from '../checkup.ts';

/** The stack's defaults fit under this, which is what a new account may have. */
const LEAST_CONCURRENCY = 10;
/** Under this, a few API calls beside the background work are enough to be throttled. */
const ROOMY_CONCURRENCY = 50;
/** The construct may share its stack with other resources, so its own are known by their logical ids. */
const OUR_TRIGGERS = { Ingest: 'ingest', AfterCommit: 'after-commit', Stream: 'stream' };
const OUR_TOPICS = /(Alert|Digest)Topic/;
/** SNS gives these words in place of the ARN of a subscription that gets no mail. */
const INACTIVE = ['PendingConfirmation', 'Deleted'];

const allow = (action: string): string => `Run it with credentials that allow ${action}.`;

async function describeStack(StackName: string, abortSignal: AbortSignal): Promise<Stack> {
  const client = new CloudFormationClient(clientSettings());
  return present((await client.send(new DescribeStacksCommand({ StackName }), { abortSignal })).Stacks?.[0]);
}

async function deployment(stack: string, signal: AbortSignal): Promise<string | Verdict> {
  const { StackStatus: status = '' } = await describeStack(stack, signal);
  const detail = `The stack is ${status}.`;
  if (/^(CREATE|UPDATE|IMPORT)_COMPLETE/.test(status)) return detail;
  const remedy = status.endsWith('_IN_PROGRESS')
    ? 'Wait until the deployment has ended, and run this again.'
    : "The last deployment failed. The stack's events in CloudFormation say why; mend that, and deploy again.";
  return { status: 'warning', detail, remedy };
}

async function quota(abortSignal: AbortSignal): Promise<string | Verdict> {
  const client = new LambdaClient(clientSettings());
  const { AccountLimit } = await client.send(new GetAccountSettingsCommand(), { abortSignal });
  const { ConcurrentExecutions: all = 0, UnreservedConcurrentExecutions: free = all } = AccountLimit ?? {};
  const detail = `Lambda may run ${counted(all, 'function')} at once, of which ${free} are not reserved.`;
  if (free >= ROOMY_CONCURRENCY) return detail;
  return {
    status: free < LEAST_CONCURRENCY ? 'failed' : 'warning',
    detail: `${detail} Loads and jobs can take most of those, and API calls are then throttled.`,
    remedy: "In Service Quotas, ask for 1,000 of Lambda's Concurrent executions in this region.",
  };
}

async function triggers(StackName: string, abortSignal: AbortSignal): Promise<string | Verdict> {
  const [client, lambda] = [new CloudFormationClient(clientSettings()), new LambdaClient(clientSettings())];
  const pages = await toArray(paginateListStackResources({ client }, { StackName }, { abortSignal }));
  const faults: string[] = [];
  for (const resource of pages.flatMap(({ StackResourceSummaries = [] }) => StackResourceSummaries)) {
    const { ResourceType, LogicalResourceId = '', PhysicalResourceId: UUID } = resource;
    const name = Object.entries(OUR_TRIGGERS).findLast(([id]) => LogicalResourceId.includes(id))?.[1];
    if (ResourceType !== 'AWS::Lambda::EventSourceMapping' || !name) continue;
    const { State, LastProcessingResult: result } = await lambda.send(
      new GetEventSourceMappingCommand({ UUID }),
      { abortSignal },
    );
    if (State !== 'Enabled') faults.push(`The trigger of the ${name} function is ${State}.`);
    else if (result?.startsWith('PROBLEM')) faults.push(`The trigger of a ${name} function says ${result}`);
  }
  if (faults.length === 0) return 'Every queue and stream is connected to its function.';
  const remedy =
    "In Lambda's console, open that function's triggers. Enable the trigger, or mend what it reports.";
  return { status: 'failed', detail: faults.join(' '), remedy };
}

async function email(stack: string, abortSignal: AbortSignal): Promise<string | Verdict> {
  const { Outputs = [] } = await describeStack(stack, abortSignal);
  const client = new SNSClient(clientSettings());
  const subscriptions = await Promise.all(
    Outputs.filter(({ OutputKey = '' }) => OUR_TOPICS.test(OutputKey)).map(
      async ({ OutputValue: TopicArn }) =>
        (await toArray(paginateListSubscriptionsByTopic({ client }, { TopicArn }, { abortSignal }))).flatMap(
          ({ Subscriptions = [] }) => Subscriptions,
        ),
    ),
  );
  const inactive = subscriptions
    .flat()
    .filter(({ SubscriptionArn = '' }) => INACTIVE.includes(SubscriptionArn));
  if (inactive.length > 0)
    return {
      status: 'failed',
      detail: `No mail goes to ${counted(inactive.length, 'subscription')}, for want of a confirmation.`,
      remedy:
        "Follow the link in each mail from AWS Notifications. If there is none, request the confirmation again in SNS's console.",
    };
  if (subscriptions.every((ofTopic) => ofTopic.length > 0))
    return `Alarms and rejections go to ${counted(subscriptions.flat().length, 'confirmed subscription')}.`;
  return {
    status: 'warning',
    detail: 'No one is subscribed, so alarms or rejections reach no one.',
    remedy: 'Deploy with -c alarmEmail=you@example.com, and follow the link in each mail that AWS sends.',
  };
}

async function deadLetters(stack: string): Promise<string | Verdict> {
  const problems = await (await deadLettersOf(stack)).problems();
  if (problems.length === 0) return 'No function has given up on a message.';
  const detail = problems.map(({ subject }) => `The ${subject} function has given up on messages.`).join(' ');
  return { status: 'warning', detail, remedy: "Mend the cause in that function's log, and run silt retry." };
}

export function accountChecks(stack: string): Check[] {
  return [
    {
      name: 'deployment',
      remedy: allow('cloudformation:DescribeStacks'),
      run: (signal) => deployment(stack, signal),
    },
    { name: 'quotas', remedy: allow('lambda:GetAccountSettings'), run: quota },
    {
      name: 'triggers',
      remedy: `${allow('cloudformation:ListStackResources and lambda:GetEventSourceMapping')} If a trigger was deleted, make it again.`,
      run: (signal) => triggers(stack, signal),
    },
    { name: 'email', remedy: allow('sns:ListSubscriptionsByTopic'), run: (signal) => email(stack, signal) },
    { name: 'dead-letters', remedy: allow('sqs:GetQueueAttributes'), run: () => deadLetters(stack) },
  ];
}
