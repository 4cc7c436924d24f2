import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { CloudFormationClient, paginateListStackResources } from '@aws-sdk/client-cloudformation';
import { GetFunctionConfigurationCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { AwsClient } from 'aws4fetch';
import { CHECKOUT, launch, outputOf } from '../test/support/cli.ts';
import { clientConfig, type Emulator, environmentFor } from './emulator.ts';

const CDK = join(CHECKOUT, 'node_modules/aws-cdk/bin/cdk');
const ACCOUNT = '000000000000';

/** A deployed lake. Plain data, so that it can be handed to another process. */
export interface Deployment {
  /** The emulator's URL. */
  endpoint: string;
  stackName: string;
  landingBucket: string;
  lakeBucket: string;
  lockTable: string;
  alertTopic: string;
  digestTopic: string;
  stateMachine: string;
  /** Where the emulator serves the API. */
  apiUrl: string;
  ingestQueueUrl: string;
  deadLetterQueueUrls: string[];
  /** Function names by service: ingest, read, write, after-commit, sweep and maintain. */
  functions: Record<string, string>;
}

async function resourcesOf(endpoint: string, StackName: string) {
  const client = new CloudFormationClient(clientConfig(endpoint));
  const resources = [];
  for await (const page of paginateListStackResources({ client }, { StackName })) {
    resources.push(...(page.StackResourceSummaries ?? []));
  }
  return resources;
}

async function describe(endpoint: string, stackName: string, outputs: Record<string, string>) {
  const output = (word: string) => Object.entries(outputs).find(([key]) => key.includes(word))![1];
  const resources = await resourcesOf(endpoint, stackName);
  const idsOf = (type: string, word = '') =>
    resources
      .filter(
        ({ ResourceType, LogicalResourceId }) => ResourceType === type && LogicalResourceId?.includes(word),
      )
      .map(({ PhysicalResourceId }) => PhysicalResourceId!);

  const lambda = new LambdaClient(clientConfig(endpoint));
  const functions: Record<string, string> = {};
  for (const FunctionName of idsOf('AWS::Lambda::Function')) {
    const { Environment } = await lambda.send(new GetFunctionConfigurationCommand({ FunctionName }));
    const service = Environment?.Variables?.POWERTOOLS_SERVICE_NAME;
    if (service) functions[service] = FunctionName;
  }
  return {
    endpoint,
    stackName,
    landingBucket: output('LandingBucket'),
    lakeBucket: output('LakeBucket'),
    lockTable: output('LockTable'),
    stateMachine: output('StateMachine'),
    alertTopic: output('AlertTopic'),
    digestTopic: output('DigestTopic'),
    apiUrl: `${endpoint}/_aws/execute-api/${idsOf('AWS::ApiGatewayV2::Api')[0]}/$default`,
    ingestQueueUrl: idsOf('AWS::SQS::Queue', 'IngestEventsQueue')[0]!,
    deadLetterQueueUrls: idsOf('AWS::SQS::Queue', 'DeadLetters'),
    functions,
  };
}

function cdkOn(emulator: Pick<Emulator, 'url' | 'folder'>) {
  return (cwd: string, ...args: string[]) =>
    outputOf(
      launch(process.execPath, [CDK, ...args, '--no-notices'], { cwd, env: environmentFor(emulator) }),
    );
}

const contextFlags = (context: Record<string, string>) =>
  Object.entries(context).flatMap(([name, value]) => ['-c', `${name}=${value}`]);

export async function destroy(
  emulator: Pick<Emulator, 'url' | 'folder'>,
  context: Record<string, string> = {},
) {
  const output = join(emulator.folder, 'cdk.out');
  await cdkOn(emulator)(CHECKOUT, 'destroy', '--force', '--output', output, ...contextFlags(context));
}

/** Runs `cdk bootstrap` and `cdk deploy` on this checkout. `context` is what `-c` would set, such as `stage`; `app` replaces cdk.json's. */
export async function deploy(
  emulator: Pick<Emulator, 'url' | 'folder'>,
  context: Record<string, string> = {},
  app?: string,
  flags: string[] = [],
): Promise<Deployment> {
  const settings = [...contextFlags(context), ...flags];
  if (app) settings.push('--app', app);
  const cdk = cdkOn(emulator);
  const outputsFile = join(emulator.folder, 'outputs.json');
  const files = ['--output', join(emulator.folder, 'cdk.out'), '--outputs-file', outputsFile];
  // Away from cdk.json, bootstrapping does not synthesize the app.
  await cdk(emulator.folder, 'bootstrap', `aws://${ACCOUNT}/${clientConfig(emulator.url).region}`);
  await cdk(CHECKOUT, 'deploy', '--require-approval', 'never', ...files, ...settings);
  const stacks: Record<string, Record<string, string>> = JSON.parse(readFileSync(outputsFile, 'utf8'));
  const [stackName, outputs] = Object.entries(stacks)[0]!;
  return describe(emulator.url, stackName, outputs);
}

/** A `fetch` for paths of the API, which signs each request and follows no redirect. */
export function apiOf(
  { apiUrl, endpoint }: Deployment,
  credentials: { accessKeyId: string; secretAccessKey: string; sessionToken?: string } = clientConfig(
    endpoint,
  ).credentials,
) {
  const { region } = clientConfig(endpoint);
  const client = new AwsClient({ ...credentials, region, service: 'execute-api', retries: 0 });
  return (path: string, init?: RequestInit) => client.fetch(apiUrl + path, { redirect: 'manual', ...init });
}
