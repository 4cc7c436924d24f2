// A user's condition on a table's rows. It is bound as DELETE's is, in a locked session.
import { SiltError } from '../base/errors.ts';
import type { Session } from '../engine/session.ts';
import type { Snapshot } from '../log/snapshot.ts';
import type { Add } from '../protocol/actions.ts';
import { dropFiles, dropsWholeFiles } from '../table/rows/drop-files.ts';
import type { RowEdit } from '../table/rows/edit.ts';
import { makePartialEdit } from '../table/rows/partial-edit.ts';
import type { Read } from '../table/scan/attached-reads.ts';
import type { Table } from '../table/table.ts';

/** `reads` are the tables that the condition names. */
export type Binder = (
  session: Session,
  table: Table,
  base: Snapshot,
) => Promise<RowEdit & { reads?: Read[] }>;

/** The files whose partition values meet the condition. */
export function inPartitions(
  table: Table,
  base: Snapshot,
  files: Add[],
  bind: Binder,
  signal?: AbortSignal,
): Promise<Add[]> {
  return table.engine.withLockedSession(signal, async (session) => {
    const editing = { session, table, base, edit: await bind(session, table, base) };
    if (await dropsWholeFiles(editing))
      return (await makePartialEdit(editing, (partial) => dropFiles(editing, partial, files))).removes;
    const { partitionColumns } = base.metadata;
    throw new SiltError(
      'invalid_sql',
      `OPTIMIZE takes whole files, so its WHERE can name only partition columns. ${table.name} has ${partitionColumns.join(', ') || 'none'}.`,
    );
  });
}
