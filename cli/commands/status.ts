import type { Command } from 'commander';
import type { DeadLetters } from '../../lib/aws/dead-letters.ts';
import { assertLakeExists, withExamples, withLake, withOutputOptions } from '../context.ts';
import { formatOf, type OutputOptions, printResult, textTable, write } from '../output.ts';
import { printable, say } from '../terminal.ts';

/** The dead-letter queues of a lake on AWS. Other lakes have none. */
export async function deadLettersAt(location: string): Promise<DeadLetters | undefined> {
  const stack = /^aws:(.+)$/.exec(location)?.[1];
  return stack === undefined
    ? undefined
    : (await import('../../lib/aws/dead-letters.ts')).deadLettersOf(stack);
}

export function addStatusCommand(program: Command): void {
  const status = program
    .command('status')
    .description(
      'list rejected files, late feeds, dead letters, failed tests and failed work; exit 1 if there are any',
    );
  withExamples(withOutputOptions(status), 'silt status', 'silt --lake aws:Siltlake status --format json');
  status.hook('preAction', assertLakeExists);
  status.action((options: OutputOptions) =>
    withLake(status, async ({ lake, location }) => {
      const deadLetters = await deadLettersAt(location);
      const problems = [...(await lake.status.problems()), ...((await deadLetters?.problems()) ?? [])];
      if (problems.length > 0) process.exitCode = 1;
      else say('Nothing needs attention.');
      if (formatOf(options) !== 'table') {
        const { problemListing } = await import('../../lib/lake/status/lake-status.ts');
        await printResult((format) => lake.listAs(format, problemListing(problems)), options);
      } else if (problems.length > 0) {
        const rows = problems.map(({ kind, subject, table, since }) => [
          kind,
          subject,
          table ?? '',
          since ?? '',
        ]);
        const table = await textTable(['kind', 'subject', 'table', 'since'], rows, []);
        await write([table, ...problems.map(({ detail }) => `\n${printable(detail)}\n`)], options);
      }
    }),
  );
}
