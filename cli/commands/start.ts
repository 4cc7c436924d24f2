import { type Command, InvalidArgumentError, Option } from 'commander';
import { isLoopback } from '../../lib/base/loopback.ts';
import { withExamples, withLake } from '../context.ts';
import type { ServerOptions } from '../server/listen.ts';
import { isUserToken } from '../../lib/catalog/rights/users.ts';

export const MIN_TOKEN_LENGTH = 16;

export function parsePort(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError('A port is a number up to 65535; 0 picks a free one.');
}

function parseSharingUrl(text: string): string {
  if (/^https?:\/\/[^\s?#]+$/.test(text) && URL.canParse(text)) return text.replace(/\/+$/, '');
  throw new InvalidArgumentError('Give a URL such as https://lake.example.com/delta-sharing.');
}

export function withServerOptions(command: Command, port: number): Command {
  return command
    .option('--port <number>', 'the port to listen on', parsePort, port)
    .addOption(
      new Option(
        '--token <secret>',
        "what the lake's owner must send as Authorization: Bearer; users send their own",
      ).env('SILT_TOKEN'),
    );
}

export function checkToken(command: Command, { host, token }: ServerOptions): void {
  if ([token, process.env.SILT_TOKEN].some((one) => isUserToken(one?.trim() ?? '')))
    command.error(
      "error: a server runs as the lake's owner, so SILT_TOKEN and --token cannot be a user's token",
    );
  if (token === undefined ? !isLoopback(host) : token.length < MIN_TOKEN_LENGTH) {
    command.error(
      `error: set SILT_TOKEN or --token to a secret of at least ${MIN_TOKEN_LENGTH} characters; only a loopback address needs no token`,
    );
  }
}

export function startLake(command: Command, options: ServerOptions): Promise<void> {
  return withLake(command, async (context) => {
    if (context.lake.transfers.signsUrls)
      command.error(
        'error: start runs a lake in a folder, on GCS or on Azure; a lake on AWS is deployed, and runs by itself. See it with silt console',
      );
    await (await import('../server/server.ts')).runLake(context, options);
  });
}

export function addStartCommand(program: Command): void {
  const start = program
    .command('start')
    .description('run the lake: watch its landing folder, and serve the HTTP API and the web console');
  withServerOptions(start, 4800)
    .option('--host <address>', 'the address to listen on; any but loopback needs a token', '127.0.0.1')
    .option('--sharing-url <url>', 'where recipients reach /delta-sharing, behind a proxy', parseSharingUrl);
  withExamples(
    start,
    'silt start',
    'silt start --lake /data/lake --port 8080',
    'SILT_TOKEN=$(openssl rand -hex 16) silt start --host 0.0.0.0',
  );
  start.action((options: ServerOptions) => {
    checkToken(start, options);
    return startLake(start, options);
  });
}
