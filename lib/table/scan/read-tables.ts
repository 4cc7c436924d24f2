// What a job's plan must know of the tables that it has read, to notice a purge or a revoked right.
import { present } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { purgedAt } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { live, type Resolved, type Table } from '../table.ts';

/** Each table has a role in the job, under which it is listed here. */
export interface ReadTables {
  tables: Record<string, Table>;
  /** What each table was when it was read. */
  marks: Record<string, string>;
  access: Record<string, 'read'>;
  holdsRowsOf: string[];
  isOutdated(): Promise<boolean>;
}

/** This is whoever must go on being allowed to read the tables. */
export interface Reader {
  may(name: string, access: 'read'): Promise<boolean>;
}

/** It changes when a table is dropped, renamed or purged, after which what was read of it must not be used. */
export function markOf(latest: Snapshot | undefined): string {
  const snapshot = live(latest);
  return snapshot ? `${snapshot.metadata.id} ${purgedAt(snapshot)}` : '';
}

export async function hasChanged({ tables, marks }: Pick<ReadTables, 'tables' | 'marks'>): Promise<boolean> {
  const changed = await inParallel(
    Object.entries(marks),
    async ([role, mark]) => markOf(await present(tables[role]).log.latest()) !== mark,
  );
  return changed.includes(true);
}

/** Each role is `prefix` and a number. */
export async function readTables(
  resolved: readonly Resolved[],
  reader: Reader | undefined,
  prefix = '',
): Promise<ReadTables> {
  const read: ReadTables = {
    tables: {},
    marks: {},
    access: {},
    holdsRowsOf: [],
    isOutdated: () => hasChanged(read),
  };
  for (const [index, { table, latest }] of resolved.entries()) {
    const [role, snapshot] = [prefix + index, live(latest)];
    if (table.sources || !(table.view ?? snapshot)) continue;
    read.tables[role] = table;
    if (await reader?.may(table.name, 'read')) read.access[role] = 'read';
    if (table.view || !snapshot) continue;
    read.marks[role] = markOf(snapshot);
    // The id finds the plan after the table has been renamed.
    read.holdsRowsOf.push(table.name, snapshot.metadata.id);
  }
  return read;
}
