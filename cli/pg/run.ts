// Runs `silt pg` for a lake that this process opens, or for a deployed one.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { createSecureContext } from 'node:tls';
import { createClient } from '../../client/client.ts';
import { DEFAULT_LIMITS } from '../../lib/base/limits.ts';
import { systemRuntime } from '../../lib/base/runtime.ts';
import { Engine } from '../../lib/engine/engine.ts';
import { limitsFromEnvironment } from '../../lib/lake/environment.ts';
import type { Context } from '../context.ts';
import { reportError } from '../server/listen.ts';
import { say } from '../terminal.ts';
import type { SignIn } from './backends/backend.ts';
import { deployedSignIn } from './backends/deployed.ts';
import { localSignIn } from './backends/local.ts';
import { DATABASE } from './catalog/routing.ts';
import { listenForPg } from './server.ts';

const CATALOG_TIMEOUT_MS = 20_000;

export interface PgCommandOptions {
  host: string;
  port: number;
  password?: string;
  tlsCert?: string;
  tlsKey?: string;
  maxConnections: number;
  stallSeconds: number;
}

async function serve(
  signInFor: (password: string) => SignIn,
  options: PgCommandOptions,
  who: string,
  signal: AbortSignal,
): Promise<void> {
  const { host, tlsCert, tlsKey, password = randomBytes(24).toString('base64url') } = options;
  const server = await listenForPg(signInFor(password), {
    ...options,
    tls:
      tlsCert && tlsKey
        ? createSecureContext({ cert: await readFile(tlsCert), key: await readFile(tlsKey) })
        : undefined,
    stallMs: options.stallSeconds * 1000,
    catalogTimeoutMs: CATALOG_TIMEOUT_MS,
    onError: reportError,
  });
  const login = options.password === undefined ? `owner:${password}` : 'owner';
  const address = `${host.includes(':') ? `[${host}]` : host}:${server.port}`;
  process.stdout.write(`The lake is running at postgresql://${login}@${address}/${DATABASE}\n`);
  if (options.password === undefined) process.stdout.write(`Password: ${password}\n`);
  say(`${who} Stop with Ctrl-C.`);
  if (!signal.aborted) await once(signal, 'abort');
  await server.close();
}

export function serveLake({ lake, signal }: Context, options: PgCommandOptions): Promise<void> {
  const who = "That password is the owner's. A user's is their token.";
  return serve((password) => localSignIn(lake, password), options, who, signal);
}

export async function serveDeployed(
  stack: string,
  options: PgCommandOptions,
  signal: AbortSignal,
): Promise<void> {
  const { deployedApi } = await import('../server/deployed-console.ts');
  const { deployed, caller } = await deployedApi(stack);
  const client = createClient({ url: deployed.apiUrl, aws: deployed });
  const limits = { ...DEFAULT_LIMITS, ...limitsFromEnvironment() };
  const engine = new Engine({
    runtime: systemRuntime,
    limits,
    scratchFolder: tmpdir(),
    tablesFolder: undefined,
  });
  const signInFor = (password: string): SignIn => deployedSignIn(client, engine, password);
  await serve(signInFor, options, `It acts as ${caller}.`, signal).finally(() => engine.close());
}
