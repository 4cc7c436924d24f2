import { FilterIcon } from '@primer/octicons-react';
import { useQuery } from '@tanstack/react-query';
import { type ReactNode, useState } from 'react';
import { send, tablePath } from '../api/client.ts';
import type { Detail } from '../api/queries.ts';
import { readResult } from '../api/result.ts';
import { useParameter, usePinnedVersion, useVersionInAddress } from '../links.ts';
import { Grid } from '../parts/grid.tsx';
import { Loaded } from '../parts/states.tsx';
import { counted } from '../words.ts';

export const PREVIEW_ROWS = 1000;

/** The first rows of a version, or of a view. */
export function Rows({ table, version }: { table: string; version?: number | string }): ReactNode {
  const [where, setWhere] = useParameter('where');
  // What is typed gives way when the address changes, so the box never shows a filter that was dropped.
  const [draft, setDraft] = useState({ where, text: where });
  if (draft.where !== where) setDraft({ where, text: where });
  const path = tablePath(table, '/rows', { version, where, limit: PREVIEW_ROWS + 1 });
  const query = useQuery({
    queryKey: [path],
    queryFn: async ({ signal }) => readResult(await send(path, { signal }), PREVIEW_ROWS),
    refetchOnWindowFocus: false,
  });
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

export function ViewRows({ detail }: { detail: Detail }): ReactNode {
  return (
    <>
      <p className="muted">
        A view shows its tables as they are now. For a link that keeps these rows, use Query.
      </p>
      <Rows table={detail.name} />
    </>
  );
}
