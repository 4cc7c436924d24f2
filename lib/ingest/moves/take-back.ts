// Undoes the load of a copy that turned out to be a move. Unlike an unload, it puts back the rows that the copy
// overwrote, and can do without the columns that say which file a row came from.
import { present } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { filesExcept, liveFiles } from '../../log/file-list.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { isEnabled } from '../../protocol/properties/properties.ts';
import type { ReceiptEntry } from '../../receipts/receipt.ts';
import type { Change } from '../../table/commit/change.ts';
import { addsOf } from '../../table/commit/file-actions.ts';
import { editRows } from '../../table/rows/editor.ts';
import { numberedColumns } from '../../table/rows/partial-edit.ts';
import type { Table } from '../../table/table.ts';
import { writeFiles } from '../../table/write/write.ts';
import { keptVersion, loadedRows, rowsBefore } from '../growth/earlier-rows.ts';
import { hasLineage, lacksTrace, originOf } from '../place/lineage.ts';
import { settingsOf } from '../settings.ts';
import { spelled } from '../place/upsert.ts';
import { withoutDoubledRows } from './doubled-rows.ts';
import type { Doubling } from './originals.ts';
import { unloadEdit } from '../unload/unload.ts';

const VERSION_GONE = 'the version before it is no longer kept';

function cannot(why: string): SiltError {
  return new SiltError('unsupported', why);
}

/** Swaps the data files of the copy's commit for those that it removed. Undefined where they are no longer its alone. */
async function revertFiles(
  session: Session,
  table: Table,
  base: Snapshot,
  copy: ReceiptEntry,
): Promise<Change | undefined> {
  const version = present(copy.version);
  const before = await keptVersion(table, base, version - 1);
  if (!before) return undefined;
  const loads = (await table.log.readCommit(version))?.commitInfo?.siltLoads;
  const [earlier, after, now] = [
    await liveFiles(session, before),
    await liveFiles(session, await table.log.at(version, base)),
    await liveFiles(session, base),
  ];
  const [added, removed] = [filesExcept(after, earlier), await addsOf(session, filesExcept(earlier, after))];
  const isRetyped = removed.length > 0 && before.metadata.schemaString !== base.metadata.schemaString;
  if (loads?.length !== 1 || copy.replaces || isRetyped || (await session.hasRows(filesExcept(added, now))))
    return undefined;
  return {
    operation: 'UNLOAD',
    definition: base,
    removes: await addsOf(session, added),
    adds: removed,
    readsFiles: true,
  };
}

/** A query for the rows, as they were before it, whose keys the copy still holds. */
async function overwritten(
  session: Session,
  table: Table,
  base: Snapshot,
  copy: ReceiptEntry,
  key: string[],
): Promise<string> {
  const keys = spelled(base.schema, key);
  const own = await loadedRows(session, base, originOf(copy));
  const held = await session.temporary(`SELECT ${keys.map(identifier).join(', ')} FROM (${own})`);
  const old = await rowsBefore({ session, table, base }, present(copy.version), keys, held);
  if (!old) throw cannot(VERSION_GONE);
  const columns = base.schema.fields.map(({ name }) => identifier(name)).join(', ');
  return `SELECT ${columns} FROM ((FROM (${own}) WHERE false) UNION ALL BY NAME (${old}))`;
}

/** Throws `unsupported` where it cannot be done, with a clause that says why. */
export async function takingBack(
  doubling: Doubling,
  session: Session,
  table: Table,
  base: Snapshot,
  loads: ReceiptEntry[],
): Promise<Change> {
  const copy = present(loads[0]);
  const { key, mirror } = settingsOf(base.metadata.configuration);
  // A mirror passes over the changes that it has had.
  if (mirror) return { operation: 'UNLOAD', definition: base };
  if (isEnabled(base.metadata.configuration, 'delta.appendOnly'))
    throw cannot('the table only takes appends');
  if (!hasLineage(base.schema) || lacksTrace(copy, base)) {
    const change =
      (await revertFiles(session, table, base, copy)) ??
      // Under a key no row was doubled, and values do not tell which were overwritten.
      (key.length > 0 ? undefined : await withoutDoubledRows({ session, table, base }, copy, doubling));
    if (change) return change;
    throw cannot(
      'they have been mixed with others, and the table does not record which file a row came from',
    );
  }
  const rows =
    key.length > 0
      ? `FROM ${await session.temporary(await overwritten(session, table, base, copy, key))}`
      : undefined;
  const files =
    rows && (await session.hasRows(rows))
      ? await writeFiles(session, base, `FROM (${rows}) AS old(${numberedColumns(base.schema)})`, copy.size)
      : [];
  return editRows(
    { session, table, base, edit: unloadEdit(base, [copy]) },
    { files, readsTable: rows !== undefined },
  );
}
