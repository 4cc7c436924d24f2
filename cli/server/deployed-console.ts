import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { STSClient } from '@aws-sdk/client-sts';
import { localGuard } from '../../lib/api/local-guard.ts';
import { awsFailure } from '../../lib/storage/s3/aws-failure.ts';
import { callerIdentity, stackLocation } from '../../lib/storage/s3/aws-stack.ts';
import { clientSettings } from '../../lib/storage/s3/aws-storage.ts';
import { listen, reportError, type ServerOptions } from './listen.ts';
import { type Deployed, signingProxy } from './signing-proxy.ts';
import { say } from '../terminal.ts';

/** Finds a stack's API, and the AWS identity that will sign for it. */
export async function deployedApi(stack: string): Promise<{ deployed: Deployed; caller?: string }> {
  const [{ apiUrl }, { arn: caller }] = await Promise.all([stackLocation(stack), callerIdentity()]);
  const { config } = new STSClient(clientSettings());
  const deployed: Deployed = {
    apiUrl,
    region: await config.region(),
    credentials: () =>
      config.credentials().catch((cause: unknown) => {
        throw awsFailure('your AWS credentials', cause);
      }),
  };
  return { deployed, caller };
}

/** Serves the console of a stack until `signal` is set off. */
export async function runDeployedConsole(
  stack: string,
  options: ServerOptions,
  signal: AbortSignal,
): Promise<void> {
  const { deployed, caller } = await deployedApi(stack);
  // Always require a token. Otherwise any user of this machine could act with these AWS credentials.
  const token = options.token ?? randomBytes(24).toString('base64url');
  const proxy = signingProxy(deployed, localGuard(token), reportError);
  const server = await listen(proxy, `aws:${stack}`, options);
  const url = options.token === undefined ? `${server.url}/#token=${token}` : server.url;
  process.stdout.write(`The console of ${stack} is running at ${url}\n`);
  say(`It acts as ${caller}. Stop with Ctrl-C.`);
  if (!signal.aborted) await once(signal, 'abort');
  await server.close();
}
