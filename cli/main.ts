import { Command, CommanderError, Option } from 'commander';
import { SiltError } from '../lib/base/errors.ts';
import { VERSION } from '../lib/base/version.ts';
import { abandonedCalls, runningCalls } from '../lib/engine/calls.ts';
import { addBackfillCommand } from './backfill-command.ts';
import { addCheckCommand } from './check-command.ts';
import { addConsoleCommand } from './console-command.ts';
import { withExamples } from './context.ts';
import { addExportCommand } from './export-command.ts';
import { addFileCommands } from './file-commands.ts';
import { addImportCommand } from './import-command.ts';
import { addJobsCommand } from './jobs-command.ts';
import { addMaintainCommand } from './maintain-command.ts';
import { addSqlCommand } from './sql-command.ts';
import { addStartCommand } from './start-command.ts';
import { addStatusCommand } from './status-command.ts';
import { addUnloadCommand } from './unload-command.ts';
import { say } from './terminal.ts';

const USAGE_ERROR = 2;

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
if (!process.argv.includes('export', 2)) program.version(VERSION);
withExamples(
  program,
  'silt start',
  'silt ingest orders orders.csv',
  'silt sql "SELECT * FROM orders VERSION AS OF 0"',
);
for (const add of [
  addStartCommand,
  addConsoleCommand,
  addFileCommands,
  addUnloadCommand,
  addBackfillCommand,
  addImportCommand,
  addSqlCommand,
  addExportCommand,
  addMaintainCommand,
  addCheckCommand,
  addJobsCommand,
  addStatusCommand,
])
  add(program);

// On its way out Node waits for its threads, and so for ever for an engine call that will not stop.
process.on('exit', () => {
  if (runningCalls() > 0) process.kill(process.pid, 'SIGKILL');
});

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : USAGE_ERROR;
  } else {
    const isForeseen = error instanceof SiltError || (error instanceof Error && 'code' in error);
    say(`error: ${isForeseen ? error.message : String((error as Error).stack ?? error)}`);
    process.exitCode = 1;
  }
}
if (abandonedCalls() > 0) process.exit();
