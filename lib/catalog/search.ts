// Lists the tables and views whose name, columns or comments hold a text.
import { inParallel } from '../base/concurrency.ts';
import { hasCode } from '../base/errors.ts';
import type { Listing } from '../formats/output/result.ts';
import { columnsOf } from '../table/describe.ts';
import { latestOf, live, type Table } from '../table/table.ts';
import type { Resolver } from './resolver.ts';
import { parseTableName } from './names.ts';

export interface TableEntry {
  schema: string;
  name: string;
  type: 'table' | 'view';
  /** This is null where the log is damaged or out of reach. */
  version: number | null;
  comment: string | null;
}

async function entryOf(table: Table, search: string): Promise<TableEntry[]> {
  const { schema, table: name } = parseTableName(table.name);
  const ifMatching = (
    texts: (string | null | undefined)[],
    version: number | null,
    comment: string | null = null,
  ): TableEntry[] =>
    [table.name, comment, ...texts].some((text) => text?.toLowerCase().includes(search))
      ? [{ schema, name, type: table.view ? 'view' : 'table', version, comment }]
      : [];
  if (table.view) return ifMatching(table.view.columns, table.view.version, table.view.comment);
  try {
    const snapshot = live(await latestOf(table));
    if (!snapshot) return [];
    const columns = columnsOf(snapshot).flatMap((column) => [column.name, column.comment]);
    return ifMatching(columns, snapshot.version, snapshot.metadata.description);
  } catch (error) {
    if (!hasCode(error, 'damaged_table', 'location_unreachable')) throw error;
    return ifMatching([], null);
  }
}

export async function searchTables(resolver: Resolver, search = ''): Promise<Listing<TableEntry>> {
  const entries = await inParallel(await resolver.all(), (table) => entryOf(table, search.toLowerCase()));
  return {
    columns: { schema: 'string', name: 'string', type: 'string', version: 'long', comment: 'string' },
    rows: entries.flat(),
  };
}
