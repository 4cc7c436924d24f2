// Prints what a dry run of a load has found.
import { type LoadPreview, previewListing } from '../lib/ingest/dry-run/dry-run.ts';
import type { FileReceipt } from '../lib/ingest/load/receipt-view.ts';
import type { Lake } from '../lib/lake/lake.ts';
import { formatOf, type OutputOptions, printResult, textTable, write } from './output.ts';
import { remarks } from './receipts.ts';
import { counted, printable } from './terminal.ts';

function verdictOn({ file, status, rows }: FileReceipt): string {
  if (status === 'committed') return `${file} would load ${counted(rows ?? 0, 'row')}.`;
  return status === 'duplicate' ? `${file} is loaded already.` : `${file} would be ${status}.`;
}

async function describe({ table, isNew, columns, firstRows, receipts }: LoadPreview): Promise<string> {
  const lines = receipts.flatMap((receipt) => [verdictOn(receipt), ...remarks(receipt)]);
  const parts = [
    [`${table} (${isNew ? 'a new' : 'an existing'} table)`, ...lines].map(printable).join('\n') + '\n',
  ];
  const types = columns.map(({ name, type, was }) => [
    name,
    type,
    was === type ? '' : was ? `from ${was}` : 'new',
  ]);
  if (columns.length > 0) parts.push(await textTable(['column', 'type', 'change'], types, []));
  const names = columns.map(({ name }) => name);
  if (firstRows.length > 0) parts.push(await textTable(names, firstRows, []));
  return `${parts.join('\n')}\n`;
}

export async function printPreviews(
  lake: Lake,
  previews: readonly LoadPreview[],
  options: OutputOptions,
): Promise<void> {
  if (formatOf(options) === 'table') await write(await Promise.all(previews.map(describe)), options);
  else await printResult((format) => lake.listAs(format, previewListing(previews)), options);
}
