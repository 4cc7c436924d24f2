// Prints receipts, as the result of a command or as lines in the log of a running lake.
import { groupBy } from '../lib/base/collections.ts';
import { type FileReceipt, receiptListing } from '../lib/ingest/load/receipt-view.ts';
import type { Lake } from '../lib/lake/lake.ts';
import { formatOf, type OutputOptions, printResult, textTable, write } from './output.ts';
import { counted, printable } from './terminal.ts';

export function remarks({ file, notes, error }: FileReceipt): string[] {
  return [...notes.map((note) => `${file}: ${note}`), ...(error ? [error] : [])];
}

/** Prints receipts. In the table format, errors and notes go under the table, since they are too long for a cell. */
export async function printReceipts(
  lake: Lake,
  receipts: readonly FileReceipt[],
  options: OutputOptions,
): Promise<void> {
  if (formatOf(options) !== 'table') {
    await printResult((format) => lake.listAs(format, receiptListing(receipts)), options);
    return;
  }
  const rows = receipts.map(({ file, table, status, version, rows: count, at }) => [
    file,
    table,
    status,
    `${version ?? ''}`,
    `${count ?? ''}`,
    at,
  ]);
  const table = await textTable(['file', 'table', 'status', 'version', 'rows', 'at'], rows, [
    false,
    false,
    false,
    true,
    true,
  ]);
  await write([table, ...receipts.flatMap(remarks).map((remark) => `\n${printable(remark)}\n`)], options);
}

function describeForTable(receipts: readonly FileReceipt[]): string[] {
  const committed = receipts.filter(({ status }) => status === 'committed');
  const [first] = committed;
  const rows = counted(
    committed.reduce((total, receipt) => total + (receipt.rows ?? 0), 0),
    'row',
  );
  const files = committed.length === 1 ? first?.file : counted(committed.length, 'file');
  return [
    ...(first ? [`committed  ${files} → ${first.table} version ${committed.at(-1)?.version}, ${rows}`] : []),
    ...committed
      .flatMap(remarks)
      .slice(0, 10)
      .map((remark) => `note       ${remark}`),
    ...receipts
      .filter(({ status }) => status !== 'committed')
      .map(({ status, file, error, notes }) => {
        // A duplicate's notes are those of its load, and were told then.
        const why = status === 'duplicate' || notes.length === 0 ? '' : `: ${notes.join(' ')}`;
        return `${status.padEnd(11)}${error ?? file + why}`;
      }),
  ];
}

/** Lines for the log of a running lake. */
export function describeReceipts(receipts: readonly FileReceipt[]): string[] {
  return [...groupBy(receipts, ({ table }) => table).values()].flatMap(describeForTable);
}
