// The rows that came and went in some commits of a source, without those that were only copied to another file.
import { present } from '../../base/collections.ts';
import { hasCode, ignoring, messageOf } from '../../base/errors.ts';
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { typeSql } from '../../engine/types.ts';
import type { Commit } from '../../log/delta-log.ts';
import { checkExpression } from '../../query/check.ts';
import { tokenize } from '../../query/parse/tokens.ts';
import { type Changes, changesBetween } from '../../table/feed/changes.ts';
import type { NewCommits } from '../../table/feed/new-commits.ts';
import { noRows, type Scan } from '../../table/scan/scan.ts';
import { ANY_ROW } from '../../table/scan/skipping.ts';
import type { LiveTable } from '../../table/table.ts';
import { isRepeatableSql } from './repeatable.ts';
import { netRows, SIGN } from './row-values.ts';

/** Each delete that is read by its condition takes a few statements, so many are compared as any other commits. */
const MAX_CONDITIONS = 16;
/** The operations that only ever add rows to a deletion vector. */
const ONLY_HIDE = ['DELETE', 'UPDATE', 'MERGE', 'REFRESH'];

/** What a refresh needs of a source's past cannot be read. The message is the reason for a rebuild. */
export class HistoryGone extends Error {}

/** Another engine's vacuum leaves no mark in the log, so the loss shows only when a file is read. */
export function readingHistory<T>(name: string, work: Promise<T>): Promise<T> {
  return work.catch((cause: unknown) => {
    if (!hasCode(cause, 'version_not_found', 'damaged_table', 'not_found', 'unsupported_feature'))
      throw cause;
    throw new HistoryGone(`the earlier rows of ${name} cannot be read (${messageOf(cause)})`, { cause });
  });
}

function isOwn({ commitInfo }: Commit, operation: string): boolean {
  return commitInfo?.operation === operation && String(commitInfo.engineInfo).startsWith('Siltlake/');
}

/** The condition of one of Siltlake's own deletes. */
export function conditionOf(commit: Commit): string | undefined {
  const listed = isOwn(commit, 'DELETE') ? commit.commitInfo?.operationParameters?.predicate : undefined;
  return typeof listed === 'string' ? (JSON.parse(listed) as string[])[0] : undefined;
}

/**
 * The rows that one of Siltlake's own deletes took, found by its condition in the files that it removed. That spares
 * comparing those with their copies. The condition may mean something else by now, so its rows count only if they are
 * as many as were deleted, and none of them was copied. Otherwise this gives undefined.
 */
async function deletedBy(
  session: Session,
  { name }: LiveTable['table'],
  changes: Changes,
  entry: number,
  read: readonly string[] | undefined,
): Promise<string | undefined> {
  const commit = present(changes.commits[entry]);
  const condition = conditionOf(commit);
  if (condition === undefined || commit.hasChangeFiles) return undefined;
  if (!isRepeatableSql(await tokenize(session, condition))) return undefined;
  const isPlain = await checkExpression(session, condition, 'A condition').then(
    () => true,
    ignoring('forbidden_sql', 'invalid_sql', 'unsupported'),
  );
  if (!isPlain) return undefined;
  const matching = async (files: string): Promise<string> => {
    const { sql } = await changes.scan({ filter: ANY_ROW }, `entry = ${entry} AND ${files}`);
    return `FROM (${sql}) AS ${identifier(present(name.split('.').at(-1)))} WHERE (${condition})`;
  };
  const values = noRows(changes.snapshot).columns.map(({ name: column, type }) =>
    (read?.includes(column) ?? true) ? identifier(column) : `NULL::${typeSql(type)} AS ${identifier(column)}`,
  );
  const query = `SELECT ${values.join(', ')} ${await matching("change = 'delete'")}`;
  // It may name an alias, a macro or another table, which the log does not record.
  if (!(await session.relation(query).catch(ignoring('query_failed')))) return undefined;
  const rows = `FROM ${await session.temporary(query)}`;
  const { numDeletedRows, numCopiedRows } = commit.commitInfo?.operationMetrics ?? {};
  if ((await session.countRows(rows)) !== Number(numDeletedRows)) return undefined;
  if (Number(numCopiedRows) === 0) return rows;
  return (await session.hasRows(await matching("change = 'insert' AND onlyVector IS NULL")))
    ? undefined
    : rows;
}

/**
 * A condition on the files of `changes`. Where a file's deletion vector is swapped, the feed looks for rows that came
 * back, which these operations never bring.
 */
function bringsNothingBack({ commits }: Changes): string {
  const entries = commits.flatMap((commit, entry) =>
    ONLY_HIDE.some((operation) => isOwn(commit, operation)) ? entry : [],
  );
  return `entry IN (${[-1, ...entries].join(', ')}) AND change IS NOT DISTINCT FROM 'insert' AND onlyVector IS NOT NULL`;
}

async function netOf(
  session: Session,
  { table, latest }: LiveTable,
  { appends, changes: changing, to }: NewCommits,
  read: readonly string[] | undefined,
): Promise<Scan> {
  const versions = new Set([...appends, ...changing].map(({ version }) => version));
  if (versions.size === 0) {
    const empty = noRows(await table.log.at(to, latest));
    return { ...empty, sql: `(SELECT *, 1 AS ${SIGN} FROM (${empty.sql}))` };
  }
  const changes = await changesBetween(session, table, latest, Math.min(...versions), to);
  const [parts, entries] = [[] as string[], [] as number[]];
  for (const [entry, { version }] of changes.commits.entries()) {
    if (!versions.has(version)) continue;
    const deleted =
      changing.length <= MAX_CONDITIONS ? await deletedBy(session, table, changes, entry, read) : undefined;
    if (deleted) parts.push(deleted);
    else entries.push(entry);
  }
  const wanted = { filter: ANY_ROW, columns: read && [...read, '_change_type'] };
  const rest =
    entries.length > 0
      ? await changes.scan(wanted, `entry IN (${entries.join(', ')}) AND NOT (${bringsNothingBack(changes)})`)
      : noRows(changes.snapshot);
  // The feed's own three columns come last.
  const columns = rest.columns.slice(0, -3);
  const sql = `SELECT ${columns.map(({ name }) => identifier(name)).join(', ')},
    CASE WHEN _change_type IN ('insert', 'update_postimage') THEN 1 ELSE -1 END AS ${SIGN}
    FROM (${[rest.sql, ...parts].map((part) => `(${part})`).join(' UNION ALL ')})`;
  const compared = columns.filter(({ name }) => read?.includes(name) ?? true);
  return { ...rest, columns, sql: await netRows(session, { ...rest, sql, columns }, compared) };
}

/** Its `sql` names a table as `netRows` makes them. With `read`, a change to another column counts as none. */
export function sourceChanges(
  session: Session,
  source: LiveTable,
  newCommits: NewCommits,
  read?: readonly string[],
): Promise<Scan> {
  return readingHistory(source.table.name, netOf(session, source, newCommits, read));
}
