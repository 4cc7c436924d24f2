import { type Command, InvalidArgumentError } from 'commander';
import { withExamples, withLake, withOutputOptions } from '../context.ts';
import type { OutputOptions } from '../output.ts';
import { printReceipts } from '../receipts.ts';
import { counted, say } from '../terminal.ts';

function parseVersion(text: string): number {
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a version from silt loads.');
}

export function addUnloadCommand(program: Command): void {
  const unload = program
    .command('unload')
    .description("take a file's rows back out in one commit, or dismiss its rejection")
    .argument('<table>', 'table or schema.table')
    .argument('<file>', "its path under landing/, the end of that, or a marker's folder")
    .option('--load <version>', 'of several loads under one name, only this one', parseVersion);
  withExamples(
    withOutputOptions(unload),
    'silt unload orders orders/2026-12-30.csv',
    'silt unload orders latest.csv --load 12',
  );
  unload.action((table: string, file: string, options: OutputOptions & { load?: number }) =>
    withLake(unload, async ({ lake, signal }) => {
      const { version, rows, receipts } = await lake.files.unload(table, file, {
        version: options.load,
        signal,
      });
      await printReceipts(lake, receipts, options);
      say(rows > 0 ? `Version ${version} took out ${counted(rows, 'row')}.` : 'No row was taken out.');
    }),
  );
}
