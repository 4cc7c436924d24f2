// What the deployed functions do for a piece of work: their requests and their runs.
import { AwsClient } from 'aws4fetch';
import type { Deployment } from '../../localstack/deploy.ts';
import { clientConfig } from '../../localstack/emulator.ts';
import { configurationOf, type Stack, untilIdle } from './aws-stack.ts';
import type { Logged } from './proxy.ts';

export interface Run {
  service: string;
  ms: number;
  memoryMib: number;
}

export interface Usage {
  startMs: number;
  requests: Logged[];
  runs: Run[];
}

/** From the REPORT line that ends each invocation's log. */
async function runsOf(deployment: Deployment, service: string, startTime: number): Promise<Run[]> {
  const { LoggingConfig, FunctionName, MemorySize } = await configurationOf(deployment, service);
  const logGroupName = LoggingConfig?.LogGroup ?? `/aws/lambda/${FunctionName}`;
  const { credentials, region, endpoint } = clientConfig(deployment.endpoint);
  const response = await new AwsClient({ ...credentials, region, service: 'logs' }).fetch(endpoint, {
    headers: {
      'content-type': 'application/x-amz-json-1.1',
      'x-amz-target': 'Logs_20140328.FilterLogEvents',
    },
    body: JSON.stringify({ logGroupName, startTime, filterPattern: 'REPORT' }),
  });
  if (!response.ok) throw new Error(`No log of ${service}: ${await response.text()}`);
  const { events } = (await response.json()) as { events: { message: string }[] };
  return events.map(({ message }) => ({
    service,
    ms: Number(/Billed Duration: (\d+)/.exec(message)![1]),
    memoryMib: MemorySize!,
  }));
}

/** Starts on an idle stack, and includes all that the work sets off, such as a checkpoint. */
export async function usageOf(stack: Stack, work: () => Promise<unknown>): Promise<Usage> {
  const { deployment, functionsProxy } = stack;
  await untilIdle(stack);
  const [first, startTime, startMs] = [functionsProxy.log.length, Date.now(), performance.now()];
  await work();
  await untilIdle(stack);
  const runs = await Promise.all(
    Object.keys(deployment.functions).map((service) => runsOf(deployment, service, startTime)),
  );
  return { startMs, requests: functionsProxy.log.slice(first), runs: runs.flat() };
}

/** The requests that published a version. */
export const commitsOf = ({ requests }: Usage) =>
  requests.filter(
    ({ method, path, status }) => method === 'PUT' && status === 200 && /_delta_log\/\d+\.json$/.test(path),
  );
