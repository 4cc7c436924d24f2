import { TableIcon, TerminalIcon } from '@primer/octicons-react';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { literal } from '../../lib/base/quote.ts';
import { useRights } from '../api/caller.ts';
import { isCode, tablePath } from '../api/client.ts';
import { type Detail, nameOf, useCatalog, useLakeVersion, useRead } from '../api/queries.ts';
import { quoted } from '../api/sql.ts';
import { AddFiles } from '../files/drop-target.tsx';
import { Receipts } from '../files/receipts.tsx';
import { Freshness, freshnessPollMs } from '../lineage/freshness.tsx';
import { sqlLink, tableLink, usePinnedVersion } from '../links.ts';
import { Facts, PageHeader, Time } from '../parts/basics.tsx';
import { Empty, Failure, Loaded } from '../parts/states.tsx';
import { Health } from '../table/health.tsx';
import { History } from '../table/history.tsx';
import { TableRows, ViewRows } from '../table/rows.tsx';
import { Schema } from '../table/schema.tsx';
import { bytes, number, sentence } from '../words.ts';
import { Lineage } from './lineage.tsx';
import { Tests } from './tests.tsx';

const TABS = new Map<string, (detail: Detail) => ReactNode>([
  [
    'rows',
    (detail) => (detail.format === 'view' ? <ViewRows detail={detail} /> : <TableRows detail={detail} />),
  ],
  ['schema', (detail) => <Schema detail={detail} />],
  ['history', (detail) => <History detail={detail} />],
  ['files', (detail) => <Receipts table={detail.name} version={detail.version} />],
  ['lineage', (detail) => <Lineage table={detail.name} />],
  ['tests', (detail) => <Tests table={detail.name} />],
  ['health', (detail) => <Health detail={detail} />],
]);

/** The tables beside it that hold the rows which it did not take. */
const SIDE_TABLES = { 'Bad rows': '_bad_rows', 'Dropped rows': '_dropped' };

function SideRows({ table }: { table: string }): ReactNode {
  const count = useRead<Detail>(tablePath(table), useLakeVersion()).data?.numRecords;
  return <Link href={tableLink(table)}>{typeof count === 'number' ? number(count) : 'Show'}</Link>;
}

function factsOf(detail: Detail, tables: string[]): [string, ReactNode][] {
  const stored: [string, ReactNode][] = [
    ['Rows', detail.numRecords === null ? 'Unknown' : number(detail.numRecords)],
    ['Size', bytes(detail.sizeInBytes)],
    ['Data files', number(detail.numFiles)],
    ['Version', detail.version],
  ];
  return [
    ...(detail.format === 'view' ? [] : stored),
    ['Columns', number(detail.columns.length)],
    ['Changed', <Time key="at" at={detail.lastModified} />],
    ...Object.entries(SIDE_TABLES)
      .filter(([, suffix]) => tables.includes(detail.name + suffix))
      .map(([label, suffix]): [string, ReactNode] => [
        label,
        <SideRows key={label} table={detail.name + suffix} />,
      ]),
  ];
}

function Table({ detail, tab }: { detail: Detail; tab: string }): ReactNode {
  const isView = detail.format === 'view';
  const tabs = isView ? ['rows', 'schema'] : [...TABS.keys()];
  const current = tabs.includes(tab) ? tab : 'rows';
  const may = useRights();
  const tables = useCatalog().data?.map(nameOf) ?? [];
  const [pinned] = usePinnedVersion();
  const asOf =
    pinned && current === 'rows' && !isView
      ? ` VERSION AS OF ${/^\d+$/.test(pinned) ? pinned : literal(pinned)}`
      : '';
  const kind = sentence(detail.derivedAs ?? (isView ? 'view' : 'Delta table'));
  return (
    <>
      <PageHeader
        title={detail.name}
        about={
          <>
            {detail.description ? `${kind} · ${detail.description}` : kind} <Freshness state={detail} />
          </>
        }
      >
        {!isView && !detail.derivedAs && may('MODIFY', detail.name) && <AddFiles />}
        <Link
          className="button primary"
          href={sqlLink(`SELECT *\nFROM ${quoted(detail.name)}${asOf}\nLIMIT 1000`)}
        >
          <TerminalIcon /> Query
        </Link>
      </PageHeader>
      <Failure error={detail.refreshError ? new Error(detail.refreshError) : null} />
      <Facts look="tiles" facts={factsOf(detail, tables)} />
      <nav className="tabs" aria-label="About this table">
        {tabs.map((one) => (
          <Link
            key={one}
            href={tableLink(detail.name, one)}
            aria-current={one === current ? 'page' : undefined}
          >
            {sentence(one)}
          </Link>
        ))}
      </nav>
      {TABS.get(current)?.(detail)}
    </>
  );
}

export function TablePage({ name, tab = 'rows' }: { name: string; tab?: string }): ReactNode {
  const query = useRead<Detail>(tablePath(name), useLakeVersion(), (detail) =>
    freshnessPollMs([detail ?? {}]),
  );
  if (isCode(query.error, 'table_not_found')) {
    return (
      <Empty icon={TableIcon} title="There is no such table">
        <p>This lake has none named {name} that you may read.</p>
        <p>
          Look in <Link href="/">the catalog</Link>, or see whether <Link href="/files">its first file</Link>{' '}
          was rejected.
        </p>
      </Empty>
    );
  }
  return <Loaded query={query}>{(detail) => <Table detail={detail} tab={tab} />}</Loaded>;
}
