import { sum } from '../../lib/base/collections.ts';
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { DatasetOptions } from '../../lib/lake/table/dataset.ts';
import { withExamples, withLake, withOutputOptions } from '../context.ts';
import { type OutputOptions, printResult } from '../output.ts';
import { withProgress } from '../progress.ts';

function parseCount(text: string): number {
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number from 0.');
}

export function addExportCommand(program: Command): void {
  const command = program
    .command('export')
    .description('write one version as Parquet shards, with its live rows and logical columns')
    .argument('<table>', 'table or schema.table')
    .argument('<folder>', 'a new or empty folder')
    .option('--version <version>', 'its number, or a tag (default: the newest)', (text) =>
      /^[\d-]/.test(text) ? parseCount(text) : text,
    )
    .addOption(new Option('--timestamp <time>', 'the version of that time').conflicts('version'))
    .option('--tag <name>', 'tag the version, which keeps it from vacuum')
    .option('--shards <count>', 'cut the rows into this many shards of equal length', parseCount)
    .option('--shard <index>', 'write only this one, counting from 0', parseCount);
  withExamples(
    withOutputOptions(command),
    'silt export orders ./orders-v3 --version 3',
    'silt export orders ./train --tag run-42 --shards 8 --format json',
  );
  command.action((name: string, folder: string, options: OutputOptions & DatasetOptions) =>
    withLake(command, async ({ lake, signal }) => {
      const { table, tableId, version, files } = await withProgress('Exporting', (onProgress) =>
        lake.table(name).export(folder, { ...options, signal, onProgress }),
      );
      const row = { table, tableId, version, files: files.length, rows: sum(files.map(({ rows }) => rows)) };
      const columns = {
        table: 'string',
        tableId: 'string',
        version: 'long',
        files: 'long',
        rows: 'long',
      } as const;
      await printResult((format) => lake.listAs(format, { columns, rows: [row] }), options);
    }),
  );
}
