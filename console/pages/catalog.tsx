import { DatabaseIcon, EyeIcon, SearchIcon, TableIcon, WorkflowIcon } from '@primer/octicons-react';
import { type ReactNode, useEffect, useState } from 'react';
import { Link, useLocation } from 'wouter';
import type { TableEntry } from '../../lib/catalog/search.ts';
import { isOwner } from '../api/caller.ts';
import { tablePath } from '../api/client.ts';
import { type Detail, nameOf, useCatalog, useRead } from '../api/queries.ts';
import { AddFiles } from '../files/drop-target.tsx';
import { Freshness, freshnessPollMs } from '../lineage/freshness.tsx';
import { tableLink, useParameter } from '../links.ts';
import { Badge, List, PageHeader, Time } from '../parts/basics.tsx';
import { Empty, Loaded } from '../parts/states.tsx';
import { bytes, counted, number, sentence } from '../words.ts';

/** Each row costs a request. */
const PAGE = 25;
const TYPING_PAUSE_MS = 200;

function Entry({ entry, search }: { entry: TableEntry; search: string }): ReactNode {
  const name = nameOf(entry);
  const { data, error } = useRead<Detail>(tablePath(name), entry.version, (detail) =>
    freshnessPollMs([detail ?? {}]),
  );
  const Icon = entry.type === 'view' ? EyeIcon : data?.derivedAs ? WorkflowIcon : TableIcon;
  const stored = entry.type === 'table' ? data : undefined;
  const found = data?.columns.filter((column) =>
    [column.name, column.comment].some(
      (text) => search && text?.toLowerCase().includes(search.toLowerCase()),
    ),
  );
  return (
    <tr>
      <td>
        <Link href={tableLink(name)} className="entry">
          <Icon />
          <span>
            <span className="muted">{entry.schema}.</span>
            {entry.name}
          </span>
        </Link>
        {entry.comment && <small className="under">{entry.comment}</small>}
        {!!found?.length && (
          <small className="under">Columns: {found.map((column) => column.name).join(', ')}</small>
        )}
      </td>
      <td className="tight">
        <div className="row">
          <span className="muted">{sentence(data?.derivedAs ?? entry.type)}</span>
          {error ? <Badge tone="bad">Unreadable</Badge> : data && <Freshness state={data} />}
        </div>
      </td>
      <td className="number">{typeof stored?.numRecords === 'number' ? number(stored.numRecords) : '–'}</td>
      <td className="number">{stored ? bytes(stored.sizeInBytes) : '–'}</td>
      <td className="number">{entry.version ?? '–'}</td>
      <td className="tight muted">
        <Time at={data?.lastModified} />
      </td>
    </tr>
  );
}

export function CatalogPage(): ReactNode {
  const [search, setSearch] = useParameter('q');
  const [settled, setSettled] = useState(search);
  const [shown, setShown] = useState(PAGE);
  const [, navigate] = useLocation();
  const catalog = useCatalog(settled.trim());
  const isCurrent = settled === search && !catalog.isPlaceholderData;
  useEffect(() => {
    const timer = setTimeout(() => setSettled(search), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [search]);
  return (
    <>
      <PageHeader
        title="Catalog"
        about={catalog.data ? counted(catalog.data.length, 'table') : 'The tables of this lake'}
      >
        <label className="search">
          <SearchIcon />
          <input
            id="search"
            type="search"
            aria-label="Search the catalog"
            placeholder="Search tables, columns and comments"
            autoComplete="off"
            value={search}
            onChange={({ target }) => setSearch(target.value)}
            onKeyDown={({ key }) => {
              if (key === 'Enter' && isCurrent && catalog.data?.[0])
                navigate(tableLink(nameOf(catalog.data[0])));
            }}
          />
          {!search && <kbd>/</kbd>}
        </label>
        <AddFiles isPrimary />
      </PageHeader>
      <Loaded query={catalog}>
        {(entries) =>
          entries.length > 0 ? (
            <>
              <List headings={['Name', 'Kind', '#Rows', '#Size', '#Version', 'Changed']}>
                {entries.slice(0, shown).map((entry) => (
                  <Entry key={nameOf(entry)} entry={entry} search={settled.trim()} />
                ))}
              </List>
              {entries.length > shown && (
                <button className="more" onClick={() => setShown(shown + PAGE)}>
                  Show more
                </button>
              )}
            </>
          ) : settled ? (
            <Empty icon={SearchIcon} title="Nothing matches">
              <p>No table, column or comment holds “{settled}”.</p>
            </Empty>
          ) : !isOwner() ? (
            <Empty icon={DatabaseIcon} title="There are no tables that you may read">
              <p>
                The lake's owner can grant you more. <Link href="/users">Your rights</Link> lists what you
                have.
              </p>
            </Empty>
          ) : (
            <Empty icon={DatabaseIcon} title="This lake has no tables yet">
              <p>Drag a CSV, JSON, Excel, Parquet or Arrow file onto this page, and it becomes one.</p>
            </Empty>
          )
        }
      </Loaded>
    </>
  );
}
