// A table that is created under a renamed table's old name does not get that name's landing folder, and is told so.
import { qualified, type TableName } from '../../../catalog/names.ts';
import { divertedNote } from '../../../ingest/routing/renamed.ts';
import { HANDED_OVER } from '../../../jobs/job.ts';
import { type Command, writing } from '../../command.ts';

export function notingRoute<S extends { name: TableName }>(
  command: Command<S>,
  takesFiles = true,
): Command<S> {
  return writing(async (statement, resolver, options) => {
    const listing = await command.run(statement, resolver, options);
    if (listing === HANDED_OVER) return listing;
    // It has committed, so it must not seem to have failed.
    const note = resolver.user
      ? undefined
      : await divertedNote(resolver, qualified(statement.name), takesFiles).catch(() => undefined);
    if (note === undefined) return listing;
    return {
      columns: { ...listing.columns, note: 'string' },
      rows: listing.rows.map((row) => ({ ...row, note })),
    };
  });
}
