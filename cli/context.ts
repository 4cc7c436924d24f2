// What every command shares: its output options, Ctrl-C, and opening and closing the lake.
import { setMaxListeners } from 'node:events';
import { existsSync } from 'node:fs';
import { type Command, Option } from 'commander';
import { hasCode, SiltError } from '../lib/base/errors.ts';
import type { Lake } from '../lib/lake/lake.ts';
import { FORMATS } from './output.ts';
import { say } from './terminal.ts';
import { isUserToken } from '../lib/catalog/rights/users.ts';

export interface Context {
  lake: Lake;
  location: string;
  /** Set off by Ctrl-C. */
  signal: AbortSignal;
}

export function withOutputOptions(command: Command): Command {
  return command
    .addOption(
      new Option(
        '--format <format>',
        'how rows are printed (default: table, or by the extension of --out)',
      ).choices(FORMATS),
    )
    .option('--out <file>', 'write the rows to a file');
}

export function withExamples(command: Command, ...examples: string[]): Command {
  return command.addHelpText('after', `\nExamples:\n${examples.map((example) => `  ${example}`).join('\n')}`);
}

/** The first Ctrl-C asks the work to stop; a second ends the process. */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  // Each table that is loading adds a listener, which would set off Node's warning about leaks.
  setMaxListeners(0, controller.signal);
  let firstMs = 0;
  const stop = (): void => {
    // Under npm one Ctrl-C arrives twice, from the terminal and from npm, so a quick repeat does not count.
    if (controller.signal.aborted && Date.now() - firstMs > 500) process.exit(1);
    firstMs ||= Date.now();
    controller.abort();
  };
  process.on('SIGINT', stop).on('SIGTERM', stop).on('SIGHUP', stop);
  return controller.signal;
}

/**
 * Refuses a folder that does not exist. A mistyped or unmounted one would otherwise look like a healthy,
 * empty lake.
 */
export function assertLakeExists(command: Command): void {
  const { lake: location } = command.optsWithGlobals<{ lake: string }>();
  if (/^[a-z][a-z0-9]+:/.test(location) || existsSync(location)) return;
  throw new SiltError(
    'not_found',
    `There is no lake at ${location}. Name one with --lake, or make one with silt start.`,
  );
}

/** Opens the lake for a command, which acts as a user if SILT_TOKEN holds a user's token. */
export async function withLake(command: Command, work: (context: Context) => Promise<void>): Promise<void> {
  const { lake: location } = command.optsWithGlobals<{ lake: string }>();
  const signal = interruption();
  const { openLake } = await import('../lib/lake/open.ts');
  const lake = await openLake(location, { onWarning: say });
  const token = process.env.SILT_TOKEN?.trim() ?? '';
  try {
    await work({ lake: isUserToken(token) ? await lake.authenticate(token) : lake, location, signal });
  } catch (error) {
    if (!isUserToken(token) || !hasCode(error, 'access_denied')) throw error;
    const message = `${error.message} The command ran as the user whose token is in SILT_TOKEN.`;
    throw new SiltError('access_denied', message, { cause: error });
  } finally {
    await lake.close();
  }
}
