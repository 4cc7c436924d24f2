import type { Command } from 'commander';
import { assertLakeExists, withExamples, withLake, withOutputOptions } from '../context.ts';
import { type OutputOptions, printResult } from '../output.ts';
import { withProgress } from '../progress.ts';

export function addMaintainCommand(program: Command): void {
  const maintain = program
    .command('maintain')
    .description('compact and vacuum now, as the schedule would; exit 1 if any of it fails')
    .argument('[table]', 'only this table');
  withExamples(withOutputOptions(maintain), 'silt maintain', 'silt maintain orders');
  maintain.hook('preAction', assertLakeExists);
  maintain.action((name: string | undefined, options: OutputOptions) =>
    withLake(maintain, async ({ lake, signal }) => {
      const steps = await withProgress('Maintaining', (onProgress) =>
        name === undefined
          ? lake.maintenance.runAll({ signal, onProgress })
          : lake.maintenance.run(name, { signal, onProgress }),
      );
      const columns = { table: 'string', action: 'string', outcome: 'string', reason: 'string' } as const;
      await printResult((format) => lake.listAs(format, { columns, rows: steps }), options);
      if (steps.some(({ outcome }) => outcome === 'failed')) process.exitCode = 1;
    }),
  );
}
