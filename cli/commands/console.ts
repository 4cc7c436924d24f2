import type { Command } from 'commander';
import { assertLakeExists, interruption, withExamples } from '../context.ts';
import type { ServerOptions } from '../server/listen.ts';
import { checkToken, startLake, withServerOptions } from './start.ts';

export function addConsoleCommand(program: Command): void {
  const command = program
    .command('console')
    .description(
      'serve the web console of a deployed lake, signing with your AWS credentials; any other lake is started',
    );
  // Not the port of `silt start`, so that both can run.
  withServerOptions(command, 4801);
  withExamples(command, 'silt console --lake aws:Siltlake', 'silt console --lake /data/lake');
  command.action(async (given: Omit<ServerOptions, 'host'>) => {
    const options = { ...given, host: '127.0.0.1' };
    const { lake: location } = command.optsWithGlobals<{ lake: string }>();
    const stack = /^aws:(.+)$/.exec(location)?.[1];
    checkToken(command, options);
    if (stack)
      return (await import('../server/deployed-console.ts')).runDeployedConsole(
        stack,
        options,
        interruption(),
      );
    if (/^s3a?:/.test(location))
      command.error('error: the console of a lake on AWS needs its API, so name it as --lake aws:<stack>');
    assertLakeExists(command);
    // A dropped file loads only while the lake runs.
    return startLake(command, options);
  });
}
