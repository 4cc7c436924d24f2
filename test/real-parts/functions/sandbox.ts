// Runs the deployed stack's functions outside the emulator, with the code, layer and settings that it deployed.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { GetFunctionConfigurationCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { expect, onTestFinished } from 'vitest';
import { hostBindingIn } from '../../../localstack/emulator.ts';
import { config, emulator, lake } from '../../../localstack/test/lake.ts';
import { launch } from '../../support/cli.ts';
import { node24 } from '../../support/installed.ts';
import { temporaryFolder } from '../../support/lake.ts';
import { freePorts } from '../../support/ports.ts';
import { runtimeClient, runtimeEmulator } from './programs.ts';

/** The asset that CDK made, which holds `path`. */
function assetWith(path: string) {
  const out = join(emulator.folder, 'cdk.out');
  return readdirSync(out)
    .map((name) => join(out, name))
    .find((asset) => existsSync(join(asset, path)))!;
}

export const codeFolder = () => assetWith('ingest.mjs');
const layerModules = () => join(assetWith('nodejs/node_modules'), 'nodejs/node_modules');

/** All that a function's environment holds. `TMPDIR` stands for its /tmp. */
export async function environmentOf(service: string, endpoint = emulator.url) {
  const { Environment } = await new LambdaClient(config).send(
    new GetFunctionConfigurationCommand({ FunctionName: lake.functions[service] }),
  );
  return {
    ...Environment?.Variables,
    PATH: process.env.PATH,
    TMPDIR: temporaryFolder(),
    NODE_PATH: layerModules(),
    LAMBDA_TASK_ROOT: codeFolder(),
    AWS_ENDPOINT_URL: endpoint,
    AWS_REGION: config.region,
    AWS_ACCESS_KEY_ID: config.credentials.accessKeyId,
    AWS_SECRET_ACCESS_KEY: config.credentials.secretAccessKey,
    AWS_EC2_METADATA_DISABLED: 'true',
  };
}

/** One function under AWS's runtime interface emulator and client, on Node 24 for this machine. */
export async function startSandbox(service: string, { timeoutSeconds = 120, endpoint = emulator.url } = {}) {
  const environment = await environmentOf(service, endpoint);
  const [address, runtimeApi] = (await freePorts(2)).map((port) => `127.0.0.1:${port}`);
  // In a namespace of its own, each new runtime has the process id of the last, as it may on Lambda.
  const namespace = ['unshare', '--map-root-user', '--pid', '--fork', '--mount-proc', '--kill-child'];
  const runtime = [...namespace, join(node24(), 'bin/node'), runtimeClient(), `${service}.handler`];
  const addresses = [
    `--runtime-interface-emulator-address=${address}`,
    `--runtime-api-address=${runtimeApi}`,
  ];
  const sandbox = launch(runtimeEmulator(), [...addresses, ...runtime], {
    cwd: codeFolder(),
    env: {
      ...environment,
      NODE_PATH: `${environment.NODE_PATH}:${hostBindingIn(temporaryFolder())}`,
      AWS_LAMBDA_FUNCTION_TIMEOUT: String(timeoutSeconds),
    },
  });
  onTestFinished(async () => {
    sandbox.child.kill('SIGTERM');
    await sandbox.ended;
  });
  await expect
    .poll(() =>
      fetch(`http://${address}`).then(
        () => true,
        () => false,
      ),
    )
    .toBe(true);
  return {
    scratchFolders: () => readdirSync(environment.TMPDIR),
    log: () => sandbox.output.stdout + sandbox.output.stderr,
    /** The function's answer, or the emulator's own words as `{ said }`. */
    async invoke(event: object): Promise<any> {
      const url = `http://${address}/2015-03-31/functions/function/invocations`;
      const text = await (await fetch(url, { method: 'POST', body: JSON.stringify(event) })).text();
      return /^[{n]/.test(text) ? JSON.parse(text) : { said: text };
    },
  };
}

/** The event that the gateway sends for a signed POST. */
export function postEvent(path: string, body: string, headers: Record<string, string> = {}) {
  return {
    version: '2.0',
    rawPath: path,
    rawQueryString: '',
    headers: { host: 'localhost', ...headers },
    body,
    requestContext: { domainName: 'localhost', stage: '$default', http: { method: 'POST', path } },
  };
}

/** The event in which Lambda hands over one message of a queue. */
export function queueEvent(body: string, receiveCount = 1) {
  const attributes = { ApproximateReceiveCount: String(receiveCount) };
  return { Records: [{ messageId: 'message', receiptHandle: 'handle', body, attributes }] };
}
