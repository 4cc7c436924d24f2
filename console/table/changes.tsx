import { useQuery } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { literal } from '../../lib/base/quote.ts';
import type { HistoryEntry } from '../../lib/table/describe.ts';
import { isCode } from '../api/client.ts';
import { cellsOf, type Result } from '../api/result.ts';
import { quoted, runQuery } from '../api/sql.ts';
import { Badge } from '../parts/basics.tsx';
import { Grid } from '../parts/grid.tsx';
import { Loaded } from '../parts/states.tsx';
import { counted } from '../words.ts';
import { PREVIEW_ROWS } from './rows.tsx';

function difference(added: string, removed: string): string {
  // By the first column, which is often the key, so that a row's old and new values are neighbours.
  return `FROM (SELECT 'removed' AS _change_type, * FROM (${removed} EXCEPT ALL ${added})
    UNION ALL SELECT 'added', * FROM (${added} EXCEPT ALL ${removed})) ORDER BY 2, 1 DESC`;
}

/** The feed of a rewritten file has all its rows, out and in again. Those that stayed the same cancel out. */
function feedSql(table: string, { version, isBlindAppend }: HistoryEntry): string {
  const side = (...types: string[]): string =>
    `SELECT * EXCLUDE (_change_type, _commit_version, _commit_timestamp)
    FROM table_changes(${literal(table)}, ${version}, ${version}) WHERE _change_type IN (${types.map(literal).join()})`;
  const [added, removed] = [side('insert', 'update_postimage'), side('delete', 'update_preimage')];
  return isBlindAppend ? `SELECT 'added' AS _change_type, * FROM (${added})` : difference(added, removed);
}

/** Compares a version with the one before. A union with no rows gives each the columns and wider types of both. */
function comparisonSql(table: string, { version }: HistoryEntry): string {
  const rows = (at: number, isWanted: boolean): string =>
    `SELECT * FROM ${quoted(table)} VERSION AS OF ${at} WHERE ${isWanted}`;
  const side = (isNew: boolean): string =>
    `SELECT * FROM (${rows(version, isNew)} UNION ALL BY NAME ${rows(version - 1, !isNew)})`;
  return difference(side(true), side(false));
}

async function readChanges(
  sql: string,
  signal: AbortSignal,
): Promise<{ result: Result; added: number; removed: number }> {
  const counting = `SELECT count(*) FILTER (_change_type = 'added'), count(*) FILTER (_change_type = 'removed') FROM (${sql})`;
  const result = await runQuery(sql, PREVIEW_ROWS, { signal });
  const taken = result.lines.map((_, index) => cellsOf(result, index)[0]);
  const [added = 0, removed = 0] = result.isCut
    ? cellsOf(await runQuery(counting, 1, { signal }), 0).map(Number)
    : ['added', 'removed'].map((type) => taken.filter((one) => one === type).length);
  return { result, added, removed };
}

/** `children` stand in where there are no rows to show. */
export function Changes({
  table,
  commit,
  children,
}: {
  table: string;
  commit: HistoryEntry;
  children: ReactNode;
}): ReactNode {
  const query = useQuery({
    queryKey: ['changes', table, commit.version, commit.timestamp],
    staleTime: Infinity,
    meta: { isFixed: true },
    queryFn: ({ signal }) =>
      readChanges(feedSql(table, commit), signal).catch((error: unknown) => {
        // The feed has the columns of this version, which may not hold the rows that it removed.
        const isNarrower =
          isCode(error, 'query_failed') ||
          (commit.operation === 'RESTORE' && isCode(error, 'version_not_found'));
        if (!isNarrower) throw error;
        return readChanges(comparisonSql(table, commit), signal);
      }),
  });
  const instead = (words: string): ReactNode => (
    <>
      <p className="bar muted">{words}</p>
      <div className="padded scroll">{children}</div>
    </>
  );
  return (
    <div className="card fill">
      {isCode(query.error, 'version_not_found') ? (
        instead(
          'This version cannot be compared with the one before: it replaced the columns, or that one is gone.',
        )
      ) : (
        <Loaded query={query}>
          {({ result, added, removed }) =>
            result.lines.length === 0 ? (
              instead('This version changed no rows.')
            ) : (
              <>
                <div className="bar">
                  {added > 0 && <Badge tone="good">{counted(added, 'row')} added</Badge>}
                  {removed > 0 && <Badge tone="bad">{counted(removed, 'row')} removed</Badge>}
                  {result.isCut && (
                    <span className="muted end">First {counted(result.lines.length, 'row')}</span>
                  )}
                </div>
                <Grid result={result} label="Changes" classOf={([type]) => type ?? ''} />
              </>
            )
          }
        </Loaded>
      )}
    </div>
  );
}
