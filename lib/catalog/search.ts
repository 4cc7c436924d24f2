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
  /** Null where the log is damaged or out of reach. */
  version: number | null;
  comment: string | null;
}

async function entryOf(table: Table, search: string): Promise<TableEntry[]> {
  const { schema, table: name } = parseTableName(table.name);
  const matches = (texts: (string | null | undefined)[]): boolean =>
    texts.some((text) => text?.toLowerCase().includes(search));
  const { view } = table;
  if (view) {
    const entry: TableEntry = {
      schema,
      name,
      type: 'view',
      version: view.version,
      comment: view.comment ?? null,
    };
    return matches([table.name, view.comment, ...view.columns]) ? [entry] : [];
  }
  try {
    const snapshot = live(await latestOf(table));
    if (!snapshot) return [];
    const comment = snapshot.metadata.description ?? null;
    const columns = columnsOf(snapshot).flatMap((column) => [column.name, column.comment]);
    return matches([table.name, comment, ...columns])
      ? [{ schema, name, type: 'table', version: snapshot.version, comment }]
      : [];
  } catch (error) {
    if (!hasCode(error, 'damaged_table', 'location_unreachable')) throw error;
    return matches([table.name]) ? [{ schema, name, type: 'table', version: null, comment: null }] : [];
  }
}

/** The tables and views whose name, columns or comments hold `search`. */
export async function searchTables(resolver: Resolver, search = ''): Promise<Listing<TableEntry>> {
  const entries = await inParallel(await resolver.all(), (table) => entryOf(table, search.toLowerCase()));
  return {
    columns: { schema: 'string', name: 'string', type: 'string', version: 'long', comment: 'string' },
    rows: entries.flat(),
  };
}
