// The commands that load files and list their receipts: ingest, drop, loads and retry.
import { type Command, InvalidArgumentError, Option } from 'commander';
import { messageOf } from '../../lib/base/errors.ts';
import { qualified } from '../../lib/catalog/names.ts';
import { tableForFolder } from '../../lib/ingest/landing/landing-path.ts';
import { type FileReceipt, RECEIPT_STATUSES } from '../../lib/ingest/load/receipt-view.ts';
import type { LoadQuery } from '../../lib/ingest/receipt-index/list-loads.ts';
import type { Lake } from '../../lib/lake/lake.ts';
import { type Context, withExamples, withLake, withOutputOptions } from '../context.ts';
import type { OutputOptions } from '../output.ts';
import { printPreviews } from '../previews.ts';
import { withProgress } from '../progress.ts';
import { printReceipts } from '../receipts.ts';
import { deadLettersAt } from './status.ts';
import { counted, say } from '../terminal.ts';

function failUnlessLoaded(receipts: FileReceipt[]): void {
  if (receipts.some(({ status }) => status === 'rejected' || status === 'pending')) process.exitCode = 1;
}

async function report(lake: Lake, receipts: FileReceipt[], options: OutputOptions): Promise<void> {
  await printReceipts(lake, receipts, options);
  failUnlessLoaded(receipts);
}

async function redriveDeadLetters(
  { lake, location, signal }: Context,
  name: string | undefined,
): Promise<FileReceipt[]> {
  const table = name && qualified(tableForFolder(name));
  const outcome = await (await deadLettersAt(location))?.redrive(lake, { table, signal, onWarning: say });
  if (!outcome) return [];
  if (outcome.cleared > 0) say(`Cleared ${counted(outcome.cleared, 'dead letter')}.`);
  for (const error of outcome.errors) say(`error: Dead letters remain: ${messageOf(error)}`);
  if (outcome.errors.length > 0) process.exitCode = 1;
  return outcome.receipts;
}

function onIgnored(path: string): void {
  say(`Ignored as hidden, unfinished or no data for its table: ${path}`);
}

function seconds(text: string): number {
  if (/^\d+(\.\d+)?$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a number of seconds.');
}

function addDropCommand(program: Command): void {
  const drop = program
    .command('drop')
    .description('copy files or folders into landing/<table>/, for the running lake to load')
    .argument('<table>', 'table or schema.table')
    .argument('<path...>', 'files or folders')
    .option('--as <name>', 'copy one path under another name')
    .option('--wait', 'wait for their receipts; exit 1 if any is rejected, or still pending')
    .addOption(
      new Option('--timeout <seconds>', 'how long to wait (default: 300)')
        .argParser(seconds)
        .implies({ wait: true }),
    );
  withExamples(
    withOutputOptions(drop),
    'silt drop orders orders.csv',
    'silt --lake aws:Siltlake drop orders exports/ --wait',
  );
  drop.action(
    (
      table: string,
      paths: string[],
      options: OutputOptions & { as?: string; wait?: boolean; timeout?: number },
    ) => {
      const { as, wait, timeout = 300 } = options;
      if (as !== undefined && paths.length > 1) drop.error('error: --as takes one path');
      return withLake(drop, async ({ lake, signal }) => {
        const waitMs = wait ? timeout * 1000 : undefined;
        const receipts = await withProgress('Waiting', (onProgress) =>
          lake.files.drop(table, paths, { as, waitMs, signal, onProgress, onIgnored }),
        );
        await (wait ? report : printReceipts)(lake, receipts, options);
      });
    },
  );
}

export function addFileCommands(program: Command): void {
  const ingest = program
    .command('ingest')
    .description('load files or folders now, as if copied into landing/<table>/')
    .argument('<table>', 'table or schema.table')
    .argument('<path...>', 'files or folders')
    .option('--as <name>', 'load one path under another name')
    .option('--force', 'load whatever the receipt says, even rows that are already in')
    .option('--dry-run', 'show the tables, columns, first rows and rejections, and write nothing');
  withExamples(
    withOutputOptions(ingest),
    'silt ingest orders orders.csv',
    'silt ingest orders orders.csv --dry-run',
    'silt ingest bronze.events exports/',
    'silt ingest orders dump --as 2026-12-30.csv',
  );
  ingest.action(
    (
      table: string,
      paths: string[],
      options: OutputOptions & { as?: string; force?: boolean; dryRun?: boolean },
    ) => {
      if (options.as !== undefined && paths.length > 1) ingest.error('error: --as takes one path');
      return withLake(ingest, async ({ lake, signal }) => {
        if (options.dryRun) {
          const previews = await withProgress('Reading', (onProgress) =>
            lake.files.dryRun(table, paths, { ...options, signal, onProgress, onIgnored }),
          );
          await printPreviews(lake, previews, options);
          say('This was a dry run. Nothing was written.');
          return failUnlessLoaded(previews.flatMap(({ receipts }) => receipts));
        }
        const receipts = await withProgress('Loading', (onProgress) =>
          lake.files.ingest(table, paths, { ...options, signal, onProgress, onIgnored }),
        );
        await report(lake, receipts, options);
      });
    },
  );

  addDropCommand(program);

  const loads = program
    .command('loads')
    .description("list files' receipts")
    .argument('[table]', 'only this table')
    .addOption(new Option('--status <status>', 'only receipts in this state').choices(RECEIPT_STATUSES))
    .option('--file <path>', 'only this path under landing/, or paths that end in it')
    .option('--limit <count>', 'only the newest so many', Number)
    .option('--before <place>', "only those before a time, or before a receipt's at,table,file");
  withExamples(withOutputOptions(loads), 'silt loads orders', 'silt loads --status rejected --format jsonl');
  loads.action((table: string | undefined, options: OutputOptions & LoadQuery) =>
    withLake(loads, async ({ lake }) => {
      const { status, file, limit, before } = options;
      await printReceipts(
        lake,
        (await lake.files.loads({ table, status, file, limit, before })).rows,
        options,
      );
    }),
  );

  const retry = program
    .command('retry')
    .description('load rejected files again, after a setting was changed, and dead letters')
    .argument('[table]', 'only this table');
  withExamples(
    withOutputOptions(retry),
    `silt sql "ALTER TABLE orders SET TBLPROPERTIES ('silt.ingest.dateFormat' = 'DMY')"`,
    'silt retry orders',
  );
  retry.action((table: string | undefined, options: OutputOptions) =>
    withLake(retry, async (context) => {
      const { lake, signal } = context;
      const redriven = await redriveDeadLetters(context, table);
      const retried = await withProgress('Loading', (onProgress) =>
        lake.files.retry(table, { signal, onProgress }),
      );
      // A dead letter's file that was rejected just now has been tried again too.
      const receipts = [...redriven.filter(({ status }) => status !== 'rejected'), ...retried];
      if (retried.length === 0) say('No file is waiting as rejected.');
      await report(lake, receipts, options);
    }),
  );
}
