// Notices a table whose files have stopped coming.
import { parseIntervalMs } from '../../protocol/properties/property-types.ts';
import { latestOf, live, type Table } from '../../table/table.ts';
import { lastReceiptMs } from '../receipt-index/indexed-receipts.ts';

export interface LateFeed {
  table: string;
  /** When a file should have come by. */
  dueMs: number;
  message: string;
}

/** Whether the table has gone longer without a file than `silt.ingest.expectEvery` allows. Each file writes its receipt. */
export async function lateFeedOf(table: Table): Promise<LateFeed | undefined> {
  const { name, runtime } = table;
  const metadata = live(await latestOf(table))?.metadata;
  const setting = metadata?.configuration['silt.ingest.expectEvery'] ?? '';
  const intervalMs = parseIntervalMs(setting);
  if (!metadata || intervalMs === undefined) return undefined;
  const cutoffMs = runtime.now() - intervalMs;
  const createdMs = metadata.createdTime ?? 0;
  if (createdMs >= cutoffMs) return undefined;
  const lastMs = Math.max(createdMs, await lastReceiptMs(table, cutoffMs));
  if (lastMs >= cutoffMs) return undefined;
  const every = setting.trim().replace(/^interval\s+/i, '');
  return {
    table: name,
    dueMs: lastMs + intervalMs,
    message: `${name} expects a file every ${every}, and has had none since ${new Date(lastMs).toISOString()}. Ask its sender, or change silt.ingest.expectEvery.`,
  };
}
