import { type Command, Option } from 'commander';
import type { ImportOptions } from '../../lib/ingest/import/import.ts';
import { withExamples, withLake, withOutputOptions } from '../context.ts';
import { type OutputOptions, printResult } from '../output.ts';
import { say } from '../terminal.ts';

type Options = OutputOptions & ImportOptions;

export function addImportCommand(program: Command): void {
  const command = program
    .command('import')
    .description('copy a PostgreSQL or MySQL table or query from one snapshot, in one commit')
    .argument('<url>', 'postgres://… or mysql://…; the password can be in PGPASSWORD or MYSQL_PWD')
    .requiredOption('--from <source>', 'a table, a view or a query')
    .requiredOption('--into <table>', 'the table to create or add to')
    .option('--cursor <column>', 'take only what is new, by a column that only grows')
    .addOption(
      new Option('--mode <mode>', 'what to do if the table holds rows').choices(['append', 'overwrite']),
    )
    .option('--as-text <columns>', 'take these as the database prints them', (names, earlier?: string[]) => [
      ...(earlier ?? []),
      ...names.split(',').map((name) => name.trim()),
    ]);
  withExamples(
    withOutputOptions(command),
    'silt import postgres://ana@localhost/shop --from orders --into orders',
    'silt import mysql://ana@localhost/shop --from events --into bronze.events --cursor id',
    'silt import postgres://ana@localhost/shop --from "SELECT id, city FROM users" --into users --mode overwrite',
  );
  command.action((url: string, options: Options) =>
    withLake(command, async ({ lake, signal }) => {
      const { into, from, cursor, mode, asText } = options;
      const { notes, ...row } = await lake.import(url, { into, from, cursor, mode, asText, signal });
      for (const note of notes) say(note);
      const columns = { version: 'long', rows: 'long', position: 'string' } as const;
      await printResult((format) => lake.listAs(format, { columns, rows: [row] }), options);
    }),
  );
}
