// Runs a DELETE, UPDATE or MERGE.
import { sum } from '../../base/collections.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { OrHandedOver } from '../../jobs/job.ts';
import { runEdit } from '../../table/rows/job.ts';
import { rowCountsOf } from '../../table/rows/metrics.ts';
import type { Counts } from '../../table/rows/partial-edit.ts';
import type { WriteOptions, Written } from '../../table/commit/transact.ts';
import { type Command, type Commands, removing } from '../command.ts';
import type { EditStatement, RowStatement } from '../parse/rows.ts';
import { bindEdit, readsOf } from './bind-edit.ts';

function run(
  statement: RowStatement,
  resolver: Resolver,
  options: WriteOptions,
): Promise<OrHandedOver<Written>> {
  return resolver.write(statement.name, 'write', (table) =>
    runEdit(table, options, async (session, base) => {
      const { edit, probed } = await bindEdit(session, resolver, table, base, statement);
      const named = { resolved: probed.query.resolved, reader: resolver };
      return { edit, named, reads: readsOf(probed), readsTable: probed.query.reads.includes(table) };
    }),
  );
}

/** `kinds` are the counts that its result shows. */
function editing(...kinds: (keyof Counts)[]): Command<RowStatement> {
  return removing(run, (written) => {
    const counts = rowCountsOf(written);
    return {
      num_affected_rows: sum(kinds.map((kind) => counts[kind])),
      ...Object.fromEntries(kinds.map((kind) => [`num_${kind}_rows`, counts[kind]])),
    };
  });
}

export const EDIT_COMMANDS: Commands<EditStatement> = {
  delete: editing('deleted'),
  update: editing('updated'),
  merge: editing('updated', 'deleted', 'inserted'),
};
