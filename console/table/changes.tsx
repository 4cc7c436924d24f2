import { useQuery } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { literal } from '../../lib/base/quote.ts';
import type { HistoryEntry } from '../../lib/table/describe.ts';
import { isCode } from '../api/client.ts';
import { cellsOf } from '../api/result.ts';
import { runQuery } from '../api/sql.ts';
import { Badge } from '../parts/basics.tsx';
import { Grid } from '../parts/grid.tsx';
import { Loaded } from '../parts/states.tsx';
import { counted } from '../words.ts';
import { PREVIEW_ROWS } from './rows.tsx';

/** The feed of a rewritten file has all its rows, out and in again. Those that stayed the same cancel out. */
function changesSql(table: string, { version, isBlindAppend }: HistoryEntry): string {
  const side = (...types: string[]): string =>
    `SELECT * EXCLUDE (_change_type, _commit_version, _commit_timestamp)
    FROM table_changes(${literal(table)}, ${version}, ${version}) WHERE _change_type IN (${types.map(literal).join()})`;
  const [added, removed] = [side('insert', 'update_postimage'), side('delete', 'update_preimage')];
  if (isBlindAppend) return `SELECT 'added' AS _change_type, * FROM (${added})`;
  return `SELECT 'removed' AS _change_type, * FROM (${removed} EXCEPT ALL ${added})
    UNION ALL SELECT 'added', * FROM (${added} EXCEPT ALL ${removed})`;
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
    async queryFn({ signal }) {
      const sql = changesSql(table, commit);
      // By the first column, which is often the key, so that a row's old and new values are neighbours.
      const ordered = commit.isBlindAppend ? sql : `FROM (${sql}) ORDER BY 2, 1 DESC`;
      const counting = `SELECT count(*) FILTER (_change_type = 'added'), count(*) FILTER (_change_type = 'removed') FROM (${sql})`;
      const result = await runQuery(ordered, PREVIEW_ROWS, { signal });
      const taken = result.lines.map((_, index) => cellsOf(result, index)[0]);
      const [added = 0, removed = 0] = result.isCut
        ? cellsOf(await runQuery(counting, 1, { signal }), 0).map(Number)
        : ['added', 'removed'].map((type) => taken.filter((one) => one === type).length);
      return { result, added, removed };
    },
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
