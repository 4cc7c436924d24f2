// One deployed lake for all the AWS rows, with the functions and the library each behind a proxy of their own.
import { setTimeout } from 'node:timers/promises';
import {
  GetFunctionConfigurationCommand,
  LambdaClient,
  UpdateFunctionConfigurationCommand,
} from '@aws-sdk/client-lambda';
import { GetQueueAttributesCommand, ListQueuesCommand, SQSClient } from '@aws-sdk/client-sqs';
import { deploy, type Deployment } from '../../localstack/deploy.ts';
import { clientConfig, type Emulator, environmentFor, startEmulator } from '../../localstack/emulator.ts';
import { type Proxy, startProxy } from './proxy.ts';

const QUIET_MS = 300;
const GIVE_UP_MS = 600_000;

export interface Stack {
  emulator: Emulator;
  deployment: Deployment;
  functionsProxy: Proxy;
  libraryProxy: Proxy;
}

const stops: (() => unknown)[] = [];
let started: Promise<Stack> | undefined;

export function configurationOf({ endpoint, functions }: Deployment, service: string) {
  const command = new GetFunctionConfigurationCommand({ FunctionName: functions[service] });
  return new LambdaClient(clientConfig(endpoint)).send(command);
}

async function holdsMessages(sqs: SQSClient) {
  const { QueueUrls = [] } = await sqs.send(new ListQueuesCommand());
  for (const QueueUrl of QueueUrls) {
    const { Attributes = {} } = await sqs.send(
      new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ['All'] }),
    );
    const counts = Object.entries(Attributes).filter(([name]) => name.startsWith('ApproximateNumberOf'));
    if (counts.some(([, count]) => count !== '0')) return true;
  }
  return false;
}

/** Empty queues are not enough, since ingest may delete messages before it ends. */
export async function untilIdle({ deployment, functionsProxy: { log } }: Stack) {
  const sqs = new SQSClient(clientConfig(deployment.endpoint));
  const deadline = performance.now() + GIVE_UP_MS;
  const isQuiet = () => log.every(({ endMs = Infinity }) => endMs < performance.now() - QUIET_MS);
  do {
    if (performance.now() > deadline) throw new Error('The stack is still busy. See .cache/emulator.log.');
    await setTimeout(QUIET_MS);
  } while (!isQuiet() || (await holdsMessages(sqs)) || !isQuiet());
}

/** The SDK sends to a queue's own URL, whatever AWS_ENDPOINT_URL says. */
async function moveQueueBehind(proxy: Proxy, deployment: Deployment) {
  const { FunctionName, Environment } = await configurationOf(deployment, 'ingest');
  const queueUrl = proxy.url + new URL(deployment.ingestQueueUrl).pathname;
  const Variables = { ...Environment?.Variables, SILT_INGEST_QUEUE_URL: queueUrl };
  await new LambdaClient(clientConfig(deployment.endpoint)).send(
    new UpdateFunctionConfigurationCommand({ FunctionName, Environment: { Variables } }),
  );
}

async function start(): Promise<Stack> {
  const port = () => new URL(emulator.url).port;
  const [functionsProxy, libraryProxy] = [await startProxy(port), await startProxy(port)];
  stops.push(functionsProxy.stop, libraryProxy.stop);
  const emulator: Emulator = await startEmulator({
    enforcesIam: false,
    functionsEndpoint: functionsProxy.url,
  });
  stops.push(emulator.stop);
  const deployment = await deploy(emulator, { stage: 'bench' });
  const stack = { emulator, deployment, functionsProxy, libraryProxy };
  // The emulator kills a function whose settings change, and S3's test event would then stay hidden in the queue.
  await untilIdle(stack);
  await moveQueueBehind(functionsProxy, deployment);

  // The library finds its endpoint and credentials in the environment.
  const environment = environmentFor({ ...emulator, url: libraryProxy.url });
  for (const name of Object.keys(process.env)) if (!(name in environment)) delete process.env[name];
  Object.assign(process.env, environment);
  return stack;
}

export const deployedStack = () => (started ??= start());

export async function stopStack() {
  for (const stop of stops.splice(0)) await stop();
}
