// One deployed lake for all the AWS rows, with the functions and the library each behind a proxy of their own.
import {
  GetFunctionConfigurationCommand,
  LambdaClient,
  UpdateFunctionConfigurationCommand,
} from '@aws-sdk/client-lambda';
import { deploy, type Deployment } from '../../localstack/deploy.ts';
import { clientConfig, type Emulator, environmentFor, startEmulator } from '../../localstack/emulator.ts';
import { type Proxy, startProxy } from './proxy.ts';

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
  await moveQueueBehind(functionsProxy, deployment);

  // The library finds its endpoint and credentials in the environment.
  const environment = environmentFor({ ...emulator, url: libraryProxy.url });
  for (const name of Object.keys(process.env)) if (!(name in environment)) delete process.env[name];
  Object.assign(process.env, environment);
  return { emulator, deployment, functionsProxy, libraryProxy };
}

export const deployedStack = () => (started ??= start());

export async function stopStack() {
  for (const stop of stops.splice(0)) await stop();
}
