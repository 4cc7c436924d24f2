// The built command as a child process. The benchmark uses this too, so nothing here imports vitest.
import { spawn, type SpawnOptions } from 'node:child_process';
import { join } from 'node:path';

export const CHECKOUT = join(import.meta.dirname, '../..');
export const SILT = join(CHECKOUT, 'dist/silt.cjs');

export interface Ended {
  status: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
}

export interface LaunchOptions extends Pick<SpawnOptions, 'cwd' | 'env' | 'detached'> {
  input?: string;
}

export type Launched = ReturnType<typeof launch>;

export function launch(command: string, args: string[], { input, ...options }: LaunchOptions = {}) {
  const child = spawn(command, args, options);
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text: string) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text: string) => (output.stderr += text));
  child.stdin.end(input);
  const ended = new Promise<Ended>((resolve, reject) =>
    child.on('error', reject).on('close', (status, signal) => resolve({ status, signal, ...output })),
  );
  return { child, output, ended, isRunning: () => child.exitCode === null && child.signalCode === null };
}

export function launchSilt(args: string[], options?: LaunchOptions) {
  return launch(process.execPath, [SILT, ...args], options);
}

/** The stdout of a command that must succeed. */
export async function outputOf({ child, ended }: Launched) {
  const { status, signal, stdout, stderr } = await ended;
  if (status === 0) return stdout;
  throw new Error(`${child.spawnargs.join(' ')} ended with ${status ?? signal}:\n${stdout}${stderr}`);
}

/** Waits until a starting lake prints its URL. */
export function urlOf({ child, output, ended }: Launched) {
  return new Promise<string>((resolve, reject) => {
    const look = () => {
      const url = /running at (\S+)\n/.exec(output.stdout)?.[1];
      if (url) resolve(url);
    };
    child.stdout.on('data', look);
    look();
    ended.then(({ stderr }) => reject(new Error(`The lake ended before it was ready:\n${stderr}`)), reject);
  });
}

/** The rows of a query over HTTP, or undefined while its table does not exist. */
export async function queryOver(url: string, sql: string): Promise<any[] | undefined> {
  const response = await fetch(`${url}/v1/query`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ sql }),
  });
  const body: any = await response.json();
  if (!response.ok && body.code !== 'table_not_found') throw new Error(JSON.stringify(body));
  return body.rows;
}
