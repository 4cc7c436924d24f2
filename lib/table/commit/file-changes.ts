// Takes a table from the files that it has to a given set, touching only those that differ.
import type { Session } from '../../engine/session.ts';
import { filesExcept, liveFiles } from '../../log/file-list.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { assertMayRemove } from './change.ts';
import { addLines, asFiles, removeLines } from './file-actions.ts';
import type { Table } from '../table.ts';

export interface FileTotals {
  count: number;
  bytes: number;
}

/** `wanted` is a FROM item like `liveFiles`. */
export async function fileChanges(
  session: Session,
  table: Table,
  base: Snapshot | undefined,
  wanted: string,
): Promise<{ lines: Buffer; after: FileTotals; added: FileTotals; removed: FileTotals }> {
  const held = base ? await liveFiles(session, base) : asFiles([]);
  const [adds, removes] = [filesExcept(wanted, held), filesExcept(held, wanted)];
  const totals = (files: string): Promise<FileTotals> =>
    session.row(`SELECT count(*)::DOUBLE AS count, coalesce(sum(size), 0)::DOUBLE AS bytes FROM ${files}`);
  const removed = await totals(removes);
  if (base && removed.count > 0) assertMayRemove(table.name, base);
  const lines = Buffer.concat([
    await removeLines(session, removes, table.runtime.now()),
    await addLines(session, adds),
  ]);
  return { lines, after: await totals(wanted), added: await totals(adds), removed };
}
