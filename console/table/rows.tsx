import { FilterIcon } from '@primer/octicons-react';
import { useQuery, type UseQueryResult } from '@tanstack/react-query';
import { type ReactNode, useState } from 'react';
import { send, tablePath } from '../api/client.ts';
import type { Detail } from '../api/queries.ts';
import { readResult, type Result } from '../api/result.ts';
import { useParameter, usePinnedVersion, useVersionInAddress } from '../links.ts';
import { Grid } from '../parts/grid.tsx';
import { Loaded } from '../parts/states.tsx';
import { counted } from '../words.ts';

export const PREVIEW_ROWS = 1000;

interface Reading {
  path: string;
  query: UseQueryResult<Result>;
}

function useRows(table: string, at: { version?: number | string; versions?: string }): Reading {
  const [where] = useParameter('where');
  const path = tablePath(table, '/rows', { ...at, where, limit: PREVIEW_ROWS + 1 });
  const query = useQuery({
    queryKey: [path],
    queryFn: async ({ signal }) => readResult(await send(path, { signal }), PREVIEW_ROWS),
    refetchOnWindowFocus: false,
  });
  return { path, query };
}

function FilteredRows({ path, query }: Reading): ReactNode {
  const [where, setWhere] = useParameter('where');
  // What is typed gives way when the address changes, so the box never shows a filter that was dropped.
  const [draft, setDraft] = useState({ where, text: where });
  if (draft.where !== where) setDraft({ where, text: where });
  return (
    <div className="card fill">
      <form
        className="bar"
        onSubmit={(event) => {
          event.preventDefault();
          setWhere(draft.text.trim());
        }}
      >
        <label className="filter">
          <FilterIcon />
          <input
            aria-label="Filter"
            placeholder="Filter by a SQL condition, and press Enter"
            autoComplete="off"
            spellCheck={false}
            value={draft.text}
            onChange={({ target }) => setDraft({ where, text: target.value })}
          />
        </label>
        {query.data && (
          <span className="muted">
            {query.data.isCut && 'First '}
            {counted(query.data.lines.length, 'row')}
          </span>
        )}
      </form>
      <Loaded query={query}>{(result) => <Grid key={path} result={result} label="Rows" />}</Loaded>
    </div>
  );
}

/** The first rows of a version. */
export function Rows({ table, version }: { table: string; version: number | string }): ReactNode {
  return <FilteredRows {...useRows(table, { version })} />;
}

/** A table's rows at the version in the address, or else the newest. */
export function TableRows({ detail }: { detail: Detail }): ReactNode {
  const [pinned, pin] = usePinnedVersion();
  useVersionInAddress(detail.version);
  return (
    <>
      {pinned && pinned !== String(detail.version) && (
        <div className="banner row" role="status">
          These are the rows of version {pinned}. The figures above are those of the newest, version{' '}
          {detail.version}.
          <button className="end" onClick={() => pin('')}>
            Show the newest
          </button>
        </div>
      )}
      <Rows table={detail.name} version={pinned || detail.version} />
    </>
  );
}

/** A view's rows, from its tables at the versions in the address, or else the newest. */
export function ViewRows({ detail }: { detail: Detail }): ReactNode {
  const [pinned, pin] = usePinnedVersion();
  const reading = useRows(detail.name, { versions: pinned || '{}' });
  const { data } = reading.query;
  useVersionInAddress(data && JSON.stringify(data.versions));
  return (
    <>
      {pinned && (
        <div className="banner row" role="status">
          These are the view's rows as they were when this link was made.
          <button className="end" onClick={() => pin('')}>
            Show the newest
          </button>
        </div>
      )}
      <FilteredRows {...reading} />
    </>
  );
}
