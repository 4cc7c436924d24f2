import { resolve } from 'node:path';
import type { Command } from 'commander';
import type { Backfilled } from '../../lib/ingest/landing/catch-up/backfill.ts';
import { withExamples, withLake, withOutputOptions } from '../context.ts';
import { seeThrough } from './jobs.ts';
import { type OutputOptions, printResult } from '../output.ts';
import { say } from '../terminal.ts';

const COLUMNS = {
  files: 'long',
  committed: 'long',
  rows: 'long',
  rejected: 'long',
  pending: 'long',
} as const;

export function addBackfillCommand(program: Command): void {
  const command = program
    .command('backfill')
    .description('load every file in a landing folder that is not in yet, as a job')
    .argument('<folder>', 'a folder under landing/, such as orders or orders/2025')
    .argument('[source]', 'a folder or s3://bucket/prefix whose files load as if they were copied there');
  withExamples(
    withOutputOptions(command),
    'silt backfill orders/2025',
    'silt --lake aws:Siltlake backfill orders s3://archive/orders/',
  );
  command.action((folder: string, source: string | undefined, options: OutputOptions) =>
    withLake(command, async (context) => {
      const { lake } = context;
      const url = source === undefined || /^[a-z][a-z0-9]+:/i.test(source) ? source : resolve(source);
      const { why, ...done } = (await seeThrough(context, await lake.jobs.backfill(folder, url)))
        .result as Backfilled;
      await printResult((format) => lake.listAs(format, { columns: COLUMNS, rows: [done] }), options);
      if (why) say(why);
      else if (done.pending > 0)
        say('Some files are still on their way in. silt loads --status pending lists them.');
      if (done.rejected === 0) return;
      if (!why) say('Some files were rejected. silt loads --status rejected says why.');
      process.exitCode = 1;
    }),
  );
}
