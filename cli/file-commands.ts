import { type Command, Option } from 'commander';
import { type FileReceipt, RECEIPT_STATUSES } from '../lib/ingest/receipt-view.ts';
import type { Lake } from '../lib/lake/lake.ts';
import { withExamples, withLake, withOutputOptions } from './context.ts';
import type { OutputOptions } from './output.ts';
import { withProgress } from './progress.ts';
import { printReceipts } from './receipts.ts';
import { say } from './terminal.ts';

async function report(lake: Lake, receipts: FileReceipt[], options: OutputOptions): Promise<void> {
  await printReceipts(lake, receipts, options);
  if (receipts.some(({ status }) => status === 'rejected' || status === 'pending')) process.exitCode = 1;
}

export function addFileCommands(program: Command): void {
  const ingest = program
    .command('ingest')
    .description('load files or folders now, as if copied into landing/<table>/')
    .argument('<table>', 'table or schema.table')
    .argument('<path...>', 'files or folders')
    .option('--as <name>', 'load one path under another name')
    .option('--force', 'load whatever the receipt says, even rows that are already in');
  withExamples(
    withOutputOptions(ingest),
    'silt ingest orders orders.csv',
    'silt ingest bronze.events exports/',
    'silt ingest orders dump --as 2026-12-30.csv',
  );
  ingest.action(
    (table: string, paths: string[], options: OutputOptions & { as?: string; force?: boolean }) => {
      if (options.as !== undefined && paths.length > 1) ingest.error('error: --as takes one path');
      return withLake(ingest, async ({ lake, signal }) => {
        const onIgnored = (path: string): void => say(`Ignored as hidden or unfinished: ${path}`);
        const receipts = await withProgress('Loading', (onProgress) =>
          lake.files.ingest(table, paths, { ...options, signal, onProgress, onIgnored }),
        );
        await report(lake, receipts, options);
      });
    },
  );

  const loads = program
    .command('loads')
    .description("list files' receipts")
    .argument('[table]', 'only this table')
    .addOption(new Option('--status <status>', 'only receipts in this state').choices(RECEIPT_STATUSES));
  withExamples(withOutputOptions(loads), 'silt loads orders', 'silt loads --status rejected --format jsonl');
  loads.action((table: string | undefined, options: OutputOptions & { status?: FileReceipt['status'] }) =>
    withLake(loads, async ({ lake }) =>
      printReceipts(lake, (await lake.files.loads({ table, status: options.status })).rows, options),
    ),
  );

  const retry = program
    .command('retry')
    .description('load rejected files again, after a setting was changed')
    .argument('[table]', 'only this table');
  withExamples(
    withOutputOptions(retry),
    `silt sql "ALTER TABLE orders SET TBLPROPERTIES ('silt.ingest.dateFormat' = 'DMY')"`,
    'silt retry orders',
  );
  retry.action((table: string | undefined, options: OutputOptions) =>
    withLake(retry, async ({ lake, signal }) => {
      const receipts = await withProgress('Loading', (onProgress) =>
        lake.files.retry(table, { signal, onProgress }),
      );
      if (receipts.length === 0) say('No file is waiting as rejected.');
      await report(lake, receipts, options);
    }),
  );
}
