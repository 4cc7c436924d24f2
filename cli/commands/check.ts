import type { Command } from 'commander';
import { assertLakeExists, withExamples, withLake, withOutputOptions } from '../context.ts';
import { type OutputOptions, printResult } from '../output.ts';

export function addCheckCommand(program: Command): void {
  const check = program
    .command('check')
    .description("verify each table's log and files; exit 1 on a fault")
    .argument('[table]', 'only this table');
  withExamples(withOutputOptions(check), 'silt check', 'silt check orders');
  check.hook('preAction', assertLakeExists);
  check.action((name: string | undefined, options: OutputOptions) =>
    withLake(check, async ({ lake, signal }) => {
      const checked = await lake.check(name, { signal });
      const rows = checked.flatMap(({ table, faults }) =>
        faults.length > 0
          ? faults.map((detail) => ({ table, status: 'fault', detail }))
          : [{ table, status: 'ok', detail: '' }],
      );
      await printResult(
        (format) =>
          lake.listAs(format, { columns: { table: 'string', status: 'string', detail: 'string' }, rows }),
        options,
      );
      if (checked.some(({ faults }) => faults.length > 0)) process.exitCode = 1;
    }),
  );
}
