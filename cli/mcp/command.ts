import { type Command, InvalidArgumentError } from 'commander';
import { assertLakeExists, interruption, withExamples } from '../context.ts';
import type { McpOptions } from './tools.ts';

function wholeNumber(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
  };
}

export function addMcpCommand(program: Command): void {
  const command = program
    .command('mcp')
    .description(
      "serve the lake to an assistant over stdio, as the user whose token is in SILT_TOKEN; --lake may be an API's URL",
    )
    .option('--write', 'add a tool that runs statements which write')
    .option('--max-rows <count>', 'the most rows in an answer', wholeNumber(1, 1_000_000), 200)
    .option('--max-bytes <count>', 'the most bytes in an answer', wholeNumber(1000, 4_000_000), 50_000)
    .option('--timeout <seconds>', 'cancel a call after this long', wholeNumber(1, 86_400), 30);
  withExamples(command, 'silt mcp --lake /data/lake', 'silt mcp --lake aws:Siltlake --write');
  command.action(async (options: McpOptions) => {
    assertLakeExists(command);
    const { lake: location } = command.optsWithGlobals<{ lake: string }>();
    await (await import('./run.ts')).runMcp(location, options, interruption());
  });
}
