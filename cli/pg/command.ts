import { type Command, InvalidArgumentError, Option } from 'commander';
import { assertLakeExists, interruption, withExamples, withLake } from '../context.ts';
import type { PgCommandOptions } from './run.ts';
import { MIN_TOKEN_LENGTH, parsePort } from '../commands/start.ts';
import { isUserToken } from '../../lib/catalog/rights/users.ts';

function parseCount(text: string): number {
  if (/^[1-9]\d{0,5}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number from 1 to 999999.');
}

export function addPgCommand(program: Command): void {
  const pg = program
    .command('pg')
    .description("serve the lake to any client of PostgreSQL, as the database 'lake'")
    .option('--port <number>', 'the port to listen on', parsePort, 4832)
    .option('--host <address>', 'the address to listen on; any but loopback needs TLS', '127.0.0.1')
    .addOption(
      new Option('--password <secret>', "the owner's password (default: a new one, which is printed)").env(
        'SILT_PG_PASSWORD',
      ),
    )
    .option('--tls-cert <file>', "the server's certificate chain, in PEM")
    .option('--tls-key <file>', 'its private key, in PEM')
    .option('--max-connections <count>', 'how many clients may be connected at once', parseCount, 100)
    .option(
      '--stall-seconds <count>',
      'drop a client that stops this long within a message or a result',
      parseCount,
      60,
    );
  withExamples(
    pg,
    'silt pg',
    'silt pg --lake aws:Siltlake',
    'silt pg --host 0.0.0.0 --tls-cert cert.pem --tls-key key.pem',
  );
  pg.action(async (options: PgCommandOptions) => {
    if (options.password !== undefined && options.password.length < MIN_TOKEN_LENGTH)
      pg.error(`error: a password needs at least ${MIN_TOKEN_LENGTH} characters`);
    if ((options.tlsCert === undefined) !== (options.tlsKey === undefined))
      pg.error('error: give both --tls-cert and --tls-key');
    if (isUserToken(process.env.SILT_TOKEN?.trim() ?? ''))
      pg.error(
        "error: unset SILT_TOKEN. A server runs as the lake's owner, and a user's token is their password",
      );
    const { serveDeployed, serveLake } = await import('./run.ts');
    const stack = /^aws:(.+)$/.exec(pg.optsWithGlobals<{ lake: string }>().lake)?.[1];
    if (stack) return serveDeployed(stack, options, interruption());
    assertLakeExists(pg);
    return withLake(pg, (context) => serveLake(context, options));
  });
}
