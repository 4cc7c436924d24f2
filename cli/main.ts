import { CommanderError } from 'commander';
import { SiltError } from '../lib/base/errors.ts';
import { abandonedCalls, runningCalls } from '../lib/engine/calls.ts';
import { createProgram } from './program.ts';
import { say } from './terminal.ts';

const USAGE_ERROR = 2;

// Node waits for its threads when it exits, so an engine call that ignores its cancel would hang the process.
process.on('exit', () => {
  if (runningCalls() > 0) process.kill(process.pid, 'SIGKILL');
});

function report(error: unknown): void {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : USAGE_ERROR;
  } else {
    const isForeseen = error instanceof SiltError || (error instanceof Error && 'code' in error);
    say(`error: ${isForeseen ? error.message : String((error as Error).stack ?? error)}`);
    process.exitCode = 1;
  }
}

// The command is built as a script, which cannot await at its top level.
void createProgram(process.argv.slice(2))
  .parseAsync()
  .catch(report)
  .then(() => abandonedCalls() > 0 && process.exit());
