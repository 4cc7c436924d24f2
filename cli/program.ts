// The silt command with all its subcommands.
import { Command, Option } from 'commander';
import { VERSION } from '../lib/base/version.ts';
import { addBackfillCommand } from './commands/backfill.ts';
import { addCheckCommand } from './commands/check.ts';
import { addConsoleCommand } from './commands/console.ts';
import { addDefinitionCommands } from './commands/definitions.ts';
import { withExamples } from './context.ts';
import { addExportCommand } from './commands/export.ts';
import { addFileCommands } from './commands/files.ts';
import { addImportCommand } from './commands/import.ts';
import { addJobsCommand } from './commands/jobs.ts';
import { addMaintainCommand } from './commands/maintain.ts';
import { addSqlCommand } from './commands/sql.ts';
import { addStartCommand } from './commands/start.ts';
import { addStatusCommand } from './commands/status.ts';
import { addTestCommand } from './commands/test.ts';
import { addUnloadCommand } from './commands/unload.ts';
import { addDoctorCommand } from './doctor/command.ts';
import { addMcpCommand } from './mcp/command.ts';
import { addPgCommand } from './pg/command.ts';

/** `args` are the words after `silt` that it will be given. */
export function createProgram(args: readonly string[]): Command {
  const program = new Command('silt')
    .description('Delta Lake with no cluster: drop a file, get a Delta table, query it at any version.')
    .addOption(
      new Option('--lake <where>', 'a folder, aws:<stack>, or a URL with s3://, gs://, az:// or abfss://')
        .env('SILT_LAKE')
        .default('lake', './lake'),
    )
    .configureHelp({ showGlobalOptions: true })
    .showHelpAfterError('Add --help for examples.')
    .exitOverride();
  // The program's options are taken from anywhere in the line, and export has a --version of its own.
  if (!args.includes('export')) program.version(VERSION);
  withExamples(
    program,
    'silt start',
    'silt ingest orders orders.csv',
    'silt sql "SELECT * FROM orders VERSION AS OF 0"',
  );
  for (const add of [
    addStartCommand,
    addConsoleCommand,
    addPgCommand,
    addMcpCommand,
    addFileCommands,
    addUnloadCommand,
    addBackfillCommand,
    addImportCommand,
    addSqlCommand,
    addDefinitionCommands,
    addExportCommand,
    addMaintainCommand,
    addCheckCommand,
    addTestCommand,
    addJobsCommand,
    addStatusCommand,
    addDoctorCommand,
  ])
    add(program);
  return program;
}
