import type { Command } from 'commander';
import type { TestOutcome } from '../../lib/automation/run-tests.ts';
import { assertLakeExists, withExamples, withLake, withOutputOptions } from '../context.ts';
import { formatOf, type OutputOptions, printResult, textTable, write } from '../output.ts';
import { printable, say } from '../terminal.ts';

async function report(outcomes: TestOutcome[]): Promise<string[]> {
  const { failureText, rowText } = await import('../../lib/automation/run-tests.ts');
  const summary = await textTable(
    ['name', 'table', 'status', 'failing_rows'],
    outcomes.map(({ name, table, status, failingRows }) => [name, table, status, String(failingRows ?? '')]),
    [false, false, false, true],
  );
  const details = outcomes
    .filter(({ status }) => status !== 'passed')
    .flatMap((outcome) => {
      const { rows, error, failingRows = 0 } = outcome;
      const more = failingRows > rows.length ? [`… and ${failingRows - rows.length} more`] : [];
      return ['', failureText(outcome), ...(error === undefined ? rows.map(rowText) : [error]), ...more];
    });
  return [summary, ...details.map((line) => `${printable(line)}\n`)];
}

export function addTestCommand(program: Command): void {
  const test = program
    .command('test')
    .description('run the data tests and show their failing rows; exit 1 if one fails or cannot run')
    .argument('[table]', "only this table's tests");
  withExamples(withOutputOptions(test), 'silt test', 'silt test orders --format json');
  test.hook('preAction', assertLakeExists);
  test.action((table: string | undefined, options: OutputOptions) =>
    withLake(test, async ({ lake, signal }) => {
      const outcomes = await lake.tests.run(table, { signal });
      if (outcomes.some(({ status }) => status !== 'passed')) process.exitCode = 1;
      if (outcomes.length === 0) say('There are no tests. CREATE TEST makes one.');
      if (formatOf(options) !== 'table') {
        const { outcomeListing } = await import('../../lib/automation/run-tests.ts');
        await printResult((format) => lake.listAs(format, outcomeListing(outcomes)), options);
      } else if (outcomes.length > 0) await write(await report(outcomes), options);
    }),
  );
}
