import { type Command, InvalidArgumentError, Option } from 'commander';
import { assertLakeExists, interruption, withExamples } from '../context.ts';
import type { DoctorOptions } from './run.ts';

/** All checks together then end well before a later run takes their schema for abandoned. */
const MAX_TIMEOUT_SECONDS = 300;

function seconds(text: string): number {
  if (/^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= MAX_TIMEOUT_SECONDS) return Number(text);
  throw new InvalidArgumentError(`Give a whole number from 1 to ${MAX_TIMEOUT_SECONDS}.`);
}

export function addDoctorCommand(program: Command): void {
  const doctor = program
    .command('doctor')
    .description(
      'try a lake from end to end in a scratch schema, and name what fails; exit 1 if anything does',
    )
    .option('--timeout <seconds>', 'how long each check may take', seconds, 120)
    .addOption(new Option('--format <format>', 'how the report is printed').choices(['table', 'json']));
  withExamples(doctor, 'silt doctor --lake aws:Siltlake', 'silt doctor --format json');
  doctor.hook('preAction', assertLakeExists);
  doctor.action(async (options: DoctorOptions) => {
    const { lake: location } = doctor.optsWithGlobals<{ lake: string }>();
    const interrupt = interruption();
    const isHealthy = await (await import('./run.ts')).runDoctor(location, options, interrupt);
    if (!isHealthy) process.exitCode = 1;
  });
}
