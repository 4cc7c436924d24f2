// Lists the files that a purge must search besides the live ones.
import { unescape } from 'node:querystring';
import { SiltError } from '../../base/errors.ts';
import { decodedPath, FILE_ACTION_TYPES, replayed, tombstones } from '../../log/file-list.ts';
import { purgedAt } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Add, Metadata } from '../../protocol/actions.ts';
import { physical } from '../../protocol/schema/column-mapping.ts';
import { HIVE_NULL, toLogPath } from '../../protocol/paths.ts';
import { MAPPING_MODE } from '../../protocol/properties/properties.ts';
import { readsAs } from '../../protocol/schema/read-compatibility.ts';
import { addsOf } from '../../table/commit/file-actions.ts';
import { isAbsolute } from '../../table/scan/file-urls.ts';
import type { Editing } from '../../table/rows/partial-edit.ts';
import { filesMatching } from '../../table/scan/skipping.ts';
import type { Table } from '../../table/table.ts';
import { partitionFields } from '../../values/partition-values.ts';
import { entriesFrom, loggedFiles } from '../vacuum/named-files.ts';
import { storedFiles } from '../vacuum/table-folder.ts';

const ADD_FIELDS = 'path, partitionValues, size, modificationTime, stats, tags';

/** A file that cannot be read as the table's is not known to be free of the rows. */
export function unlessUnreadable(error: unknown): true {
  if (error instanceof SiltError && error.kind !== 'transient' && error.code !== 'query_too_large')
    return true;
  throw error;
}

/** An uncommitted file's partition values are only in its path. */
function unlogged(base: Snapshot, { key, size }: { key: string; size: number }): Add {
  const folders = new Map(
    key.split('/').map((folder) => folder.split('=').map((part) => unescape(part)) as [string, string]),
  );
  const values = partitionFields(physical(base)).map(({ name }) => [
    name,
    folders.get(name)?.replace(HIVE_NULL, '') || null,
  ]);
  return {
    path: toLogPath(key),
    partitionValues: Object.fromEntries(values),
    size,
    modificationTime: 0,
    dataChange: true,
  };
}

/** The files that are no longer live. Where one is gone, its statistics may still be in the log. */
export async function pastOf({
  session,
  base,
  edit,
}: Editing): Promise<{ old: Add[]; uncommitted: string[]; isInDoubt: boolean }> {
  const stored = await storedFiles(session, base.store);
  const entries = await entriesFrom(base, purgedAt(base) + Number(purgedAt(base) > 0));
  const logged = await loggedFiles(session, base, entries, ADD_FIELDS);
  const live = await session.temporary(
    `SELECT ${decodedPath('path')} AS key FROM (${await replayed(session, base, 'add')})`,
  );
  const past = await session.temporary(`
    FROM (
      SELECT *, ${decodedPath('path')} AS key FROM (
        SELECT ${ADD_FIELDS} FROM ${logged} UNION ALL BY NAME SELECT path, partitionValues, size FROM (${await tombstones(session, base)}))
      QUALIFY row_number() OVER (PARTITION BY key ORDER BY stats IS NULL, partitionValues IS NULL) = 1)
    ANTI JOIN ${live} USING (key)`);
  const isThere = `(${isAbsolute('path')} OR key IN (SELECT key FROM ${stored}))`;
  const gone = filesMatching(base, `(FROM ${past} WHERE NOT ${isThere})`, edit.filter);
  const others = await session.rows<{ key: string; size: number }>(
    `SELECT key, size FROM ${stored} ANTI JOIN ${past} USING (key) ANTI JOIN ${live} USING (key)`,
  );
  const old = await addsOf(
    session,
    `SELECT unnest(NULL::${FILE_ACTION_TYPES.add}) WHERE false UNION ALL BY NAME SELECT * EXCLUDE (key) FROM ${past} WHERE ${isThere}`,
  );
  return {
    old: [
      ...old,
      ...others.filter(({ key }) => key.endsWith('.parquet')).map((file) => unlogged(base, file)),
    ],
    uncommitted: others.map(({ key }) => key),
    isInDoubt: (await session.rows(`FROM (${gone}) WHERE isWanted LIMIT 1`)).length > 0,
  };
}

function layoutIn({ id, schemaString, partitionColumns, configuration }: Metadata): string {
  return JSON.stringify([id, schemaString, partitionColumns, configuration[MAPPING_MODE]]);
}

/** Under another definition, old files may hold the rows in columns that the condition does not find. */
export async function hadOtherLayouts({ log }: Table, base: Snapshot): Promise<boolean> {
  const entries = await entriesFrom(base, 0);
  // Each snapshot of a feed restates the metadata, and each look at a version lists the log.
  const changes = (await log.readCommits(entries))
    .flatMap(({ version, metaData }) => (metaData ? [{ version, layout: layoutIn(metaData) }] : []))
    .filter(({ layout }, index, all) => layout !== all[index - 1]?.layout);
  const first = entries[0]?.version ?? base.version;
  for (const { version } of changes)
    if (
      version > first &&
      (await log.at(version - 1, base).then((earlier) => !readsAs(earlier, base), unlessUnreadable))
    )
      return true;
  return false;
}
