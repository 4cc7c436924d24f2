// An AWS emulator on loopback. The benchmark uses this too, so nothing here imports vitest.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdirSync, mkdtempSync, openSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { CHECKOUT } from '../test/support/cli.ts';
import { node24 } from '../test/support/installed.ts';
import { freePort } from '../test/support/ports.ts';
import { pythonWith } from '../test/support/python.ts';

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';

const START_TIMEOUT_MS = 60_000;
const LOOPBACK = /^(127\.0\.0\.1|localhost|\[::1\])$/;

export interface Emulator {
  url: string;
  /** An empty folder that goes when the emulator stops. */
  folder: string;
  /** Whether requests are checked against IAM policies. */
  enforcesIam: boolean;
  stop(): Promise<void>;
}

export interface EmulatorOptions {
  /** Where functions send their requests, such as a proxy that counts them. By default, straight here. */
  functionsEndpoint?: string;
  /** On by default. Checking signatures and policies costs time, which a benchmark may not want. */
  enforcesIam?: boolean;
}

/** What to give an SDK client. */
export function clientConfig(endpoint: string) {
  return { endpoint, region: 'us-east-1', credentials: { accessKeyId: 'test', secretAccessKey: 'test' } };
}

/** This process's environment for a child, with the user's own AWS account taken out and the emulator put in. */
export function environmentFor({ url, folder }: Pick<Emulator, 'url' | 'folder'>): NodeJS.ProcessEnv {
  const { region, credentials } = clientConfig(url);
  const inherited = Object.entries(process.env).filter(([name]) => !/^(AWS|CDK|SILT|MINISTACK)_/.test(name));
  return {
    ...Object.fromEntries(inherited),
    AWS_ENDPOINT_URL: url,
    AWS_REGION: region,
    AWS_DEFAULT_REGION: region,
    AWS_ACCESS_KEY_ID: credentials.accessKeyId,
    AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
    AWS_CONFIG_FILE: join(folder, 'no-config'),
    AWS_SHARED_CREDENTIALS_FILE: join(folder, 'no-credentials'),
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
    CDK_HOME: join(folder, 'cdk-home'),
    CDK_DISABLE_CLI_TELEMETRY: 'true',
    CDK_DISABLE_VERSION_CHECK: 'true',
  };
}

/**
 * ministack runs functions on this machine's processor, where the layer's arm64 library cannot load. The layer's
 * loader finds this machine's in the returned folder, which holds nothing else that could hide a gap in a bundle.
 */
export function hostBindingIn(folder: string) {
  const name = `@duckdb/node-bindings-${process.platform}-${process.arch}`;
  const modules = join(folder, 'host-binding');
  mkdirSync(dirname(join(modules, name)), { recursive: true });
  symlinkSync(join(CHECKOUT, 'node_modules', name), join(modules, name));
  return modules;
}

const isUp = (url: string) =>
  fetch(`${url}/_localstack/health`).then(
    ({ ok }) => ok,
    () => false,
  );

const newFolder = () => mkdtempSync(join(tmpdir(), 'silt-emulator-'));

/** Starts an empty ministack on a free port. Its log, with the functions' output, is `.cache/emulator.log`. */
export async function startEmulator(options: EmulatorOptions = {}): Promise<Emulator> {
  const { functionsEndpoint, enforcesIam = true } = options;
  const python = pythonWith(join(import.meta.dirname, 'requirements.txt'));
  const [folder, port] = [newFolder(), await freePort()];
  const url = `http://127.0.0.1:${port}`;
  const logPath = join(CHECKOUT, '.cache/emulator.log');
  rmSync(logPath, { force: true });
  const log = openSync(logPath, 'a');
  const child = spawn(python, [join(import.meta.dirname, 'serve.py')], {
    cwd: folder,
    detached: true,
    stdio: ['pipe', log, log],
    env: {
      ...environmentFor({ url: functionsEndpoint ?? url, folder }),
      PATH: `${join(node24(), 'bin')}${delimiter}${process.env.PATH}`,
      NODE_PATH: hostBindingIn(folder),
      TMPDIR: folder,
      AUTH: String(enforcesIam),
      BIND_HOST: '127.0.0.1',
      GATEWAY_PORT: String(port),
      LAMBDA_EXECUTOR: 'local',
      IOT_MTLS_ENABLED: '0',
      SFTP_ENABLED: '0',
      // With a Docker engine in reach, it would remove the containers of any other ministack.
      DOCKER_HOST: `unix://${join(folder, 'no-docker')}`,
    },
  });
  closeSync(log);
  const ended = once(child, 'exit');
  const isRunning = () => child.exitCode === null && child.signalCode === null;
  const stop = async () => {
    if (isRunning()) process.kill(-child.pid!, 'SIGKILL');
    await ended;
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  };

  const deadline = Date.now() + START_TIMEOUT_MS;
  while (!(await isUp(url))) {
    if (!isRunning() || Date.now() > deadline) {
      await stop();
      throw new Error(`ministack did not start:\n${readFileSync(logPath, 'utf8')}`);
    }
    await setTimeout(100);
  }
  return { url, folder, enforcesIam, stop };
}

/** An emulator that someone else runs, such as the LocalStack of compose.yaml. Stopping leaves it running. */
export async function attachEmulator(address: string): Promise<Emulator> {
  const { hostname, origin: url } = new URL(address);
  if (!LOOPBACK.test(hostname)) throw new Error(`An emulator must be on loopback, and ${url} is not.`);
  if (!(await isUp(url))) throw new Error(`No emulator answers at ${url}.`);
  const folder = newFolder();
  return { url, folder, enforcesIam: false, stop: async () => rmSync(folder, { recursive: true }) };
}
