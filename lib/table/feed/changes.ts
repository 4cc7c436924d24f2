// The rows that changed between two versions. A commit's change files speak for it; where it
// has none, its rows follow from the files that it added and removed.
import { inParallel } from '../../base/concurrency.ts';
import { SiltError } from '../../base/errors.ts';
import { literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import type { Commit } from '../../log/delta-log.ts';
import { readJson } from '../../log/file-list.ts';
import { listCommits } from '../../log/history.ts';
import { horizonOf, purgedAt } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { field, findField, struct, type StructField, type StructType } from '../../protocol/schema/schema.ts';
import { erasOf, inTypesOf } from './feed-eras.ts';
import { whyGone } from '../versions/kept-versions.ts';
import { noRows, type Scan, scan, totalOf, type ScanOptions } from '../scan/scan.ts';
import { ANY_ROW } from '../scan/skipping.ts';
import { snapshotAt, type Table } from '../table.ts';

const CHANGE_TYPE = '_change_type';
const COMMIT_COLUMNS = ['_commit_version', '_commit_timestamp'];
const CHANGE_FIELDS: StructField[] = [
  field(CHANGE_TYPE, 'string'),
  field('_commit_version', 'long'),
  field('_commit_timestamp', 'timestamp'),
];

export interface Changes {
  /** The last version of the range, whose columns the feed has, and then those of the change. */
  snapshot: Snapshot;
  commits: Commit[];
  /** A table of the files to read, each with its `entry` in `commits`. Absent where there is no commit. */
  files: string | undefined;
  /** `among` is a condition on `files`. */
  scan(wanted: ScanOptions, among?: string): Promise<Scan>;
}

function refuse({ name }: Table, why: string): SiltError {
  return new SiltError('version_not_found', `The changes of ${name} cannot be read: ${why}.`);
}

/** A table of the files to read. An action that swaps a file's deletion vector changes only the rows that differ. */
async function changedFiles(
  session: Session,
  last: Snapshot,
  commits: Commit[],
  paths: string[],
  usesChangeFiles: boolean,
): Promise<string> {
  const table = session.newName('changes');
  const fields = (action: string, type: string, only: string): string =>
    `SELECT entry, ${action}.path, ${action}.partitionValues, ${action}.size, ${action}.deletionVector, ${only} AS onlyVector,
      ${action === 'removed' ? 'NULL' : `${action}.tags`} AS tags, ${type} AS change`;
  const commit = (values: (number | string)[]): string => `${literal(values.map(String))}[entry::BIGINT + 1]`;
  await session.run(`CREATE TEMP TABLE ${table} AS
    WITH actions AS MATERIALIZED (
      SELECT file_index AS entry, * FROM ${await readJson(session, paths, { add: 'add', remove: 'remove', cdc: 'add' })}),
    told AS (FROM actions WHERE cdc.path IS NOT NULL AND ${usesChangeFiles}),
    plain AS (FROM actions WHERE entry NOT IN (SELECT entry FROM told)),
    pairs AS (
      SELECT entry, added, removed
      FROM (SELECT entry, "add".path AS path, "add" AS added FROM plain WHERE "add".dataChange)
      FULL JOIN (SELECT entry, "remove".path AS path, "remove" AS removed FROM plain WHERE "remove".dataChange) USING (entry, path)),
    files AS (
      ${fields('cdc', 'NULL', 'cdc.deletionVector')} FROM told
      UNION ALL ${fields('removed', "'delete'", 'added.deletionVector')} FROM pairs
        WHERE removed.path IS NOT NULL AND (added.path IS NULL OR added.deletionVector IS NOT NULL)
      UNION ALL ${fields('added', "'insert'", 'removed.deletionVector')} FROM pairs
        WHERE added.path IS NOT NULL AND (removed.path IS NULL OR removed.deletionVector IS NOT NULL))
    SELECT * EXCLUDE (partitionValues), entry AS modificationTime, NULL::VARCHAR AS stats,
      partitionValues IS NULL AS lacksPartitions,
      map_concat(coalesce(partitionValues, MAP {}), MAP {
        '${CHANGE_TYPE}': change,
        '_commit_version': ${commit(commits.map(({ version }) => version))},
        '_commit_timestamp': ${commit(commits.map(({ timestampMs }) => new Date(timestampMs).toISOString()))}}) AS partitionValues
    FROM files`);
  const { isLacking } = await session.row<{ isLacking: boolean | null }>(
    `SELECT bool_or(lacksPartitions) AS isLacking FROM ${table}`,
  );
  if (isLacking && last.metadata.partitionColumns.length > 0) {
    throw new SiltError(
      'unsupported_feature',
      `The changes of ${last.name} cannot be read: a remove action lacks its partition values.`,
    );
  }
  return table;
}

/** The changes of the versions `from` to `to`, both included. With `from` just past the newest version, there are none. */
export async function changesBetween(
  session: Session,
  table: Table,
  latest: Snapshot,
  from: number,
  to = latest.version,
  { usesChangeFiles = true } = {},
): Promise<Changes> {
  const last = await snapshotAt(table, latest, { version: Math.min(to, latest.version) });
  if (from > to + Number(to === latest.version) || from > latest.version + 1)
    throw refuse(table, `version ${from} is past ${last.version}, the end of the range`);
  const clash = CHANGE_FIELDS.find(({ name }) => findField(last.schema, name));
  if (clash) throw refuse(table, `it has a column ${clash.name} of its own`);
  const horizon = horizonOf(latest);
  const gone = (): SiltError =>
    refuse(table, `version ${from} needs the one before it, but ${whyGone(latest, from - 1)}`);
  if (from < horizon) throw gone();
  const entries = await listCommits(table.log, from, last.version);
  if (entries.length !== last.version - from + 1)
    throw refuse(table, `the log no longer has every entry from version ${from}`);
  const commits = await table.log.readCommits(entries);
  if (from === horizon && from > 0 && (commits[0]?.removesFiles || from === purgedAt(latest))) throw gone();
  // This refuses a version from before the table's own history.
  if (commits.length > 0) await snapshotAt(table, latest, { version: from });
  const eras = await erasOf(table, latest, last, commits);
  if (typeof eras === 'number')
    throw refuse(
      table,
      `its columns or partitions were replaced at version ${eras} or later. Ask for a range on one side of that change`,
    );
  session.reach(last.store);
  const paths = await inParallel(entries, (entry) => session.localPath(last.store, entry));
  const files =
    commits.length > 0 ? await changedFiles(session, last, commits, paths, usesChangeFiles) : undefined;

  // What is the same throughout a file is read as a partition value is.
  const withConstants = ({ fields }: StructType, names: string[]): Snapshot => ({
    ...last,
    schema: struct([...fields, ...CHANGE_FIELDS]),
    metadata: { ...last.metadata, partitionColumns: [...last.metadata.partitionColumns, ...names] },
  });
  const snapshot = withConstants(last.schema, COMMIT_COLUMNS);
  return {
    snapshot,
    commits,
    files,
    async scan(asked, among = 'true') {
      const scans: Scan[] = [];
      for (const [index, { end, schema }] of files ? eras.entries() : []) {
        // A filter's values are of the last types.
        const wanted = index === eras.length - 1 ? asked : { ...asked, filter: ANY_ROW };
        const place = "entry::BIGINT - coalesce(change = 'delete', false)::INTEGER";
        const own = `FROM ${files} WHERE ${among} AND ${place} >= ${eras[index - 1]?.end ?? -1} AND ${place} < ${end}`;
        scans.push(
          await scan(
            session,
            withConstants(schema, [...COMMIT_COLUMNS, CHANGE_TYPE]),
            `(${own} AND change IS NOT NULL)`,
            { ...wanted, hasOnlyVectors: true },
          ),
        );
        if (commits.some(({ hasChangeFiles }) => hasChangeFiles))
          scans.push(
            await scan(session, withConstants(schema, COMMIT_COLUMNS), `(${own} AND change IS NULL)`, wanted),
          );
      }
      const sql = scans
        .map((rows) => inTypesOf(table.name, snapshot.schema.fields, rows))
        .join(' UNION ALL ');
      return { ...noRows(snapshot), ...(files && { sql }), ...totalOf(scans) };
    },
  };
}
