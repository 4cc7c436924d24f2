import { InboxIcon } from '@primer/octicons-react';
import { type ReactNode, useState } from 'react';
import { Link } from 'wouter';
import type { FileReceipt } from '../../lib/ingest/load/receipt-view.ts';
import { useRights } from '../api/caller.ts';
import { tablePath, withQuery } from '../api/client.ts';
import { useRead } from '../api/queries.ts';
import { tableLink, useParameter } from '../links.ts';
import { Choice, List, Status, Time } from '../parts/basics.tsx';
import { Empty, Loaded } from '../parts/states.tsx';
import { number } from '../words.ts';
import { BadRows } from './bad-rows.tsx';
import { Rejection } from './rejection.tsx';
import { Unload } from './unload.tsx';

const PAGE = 100;
/** A file that is rejected, or is waiting, makes no commit for the catalog to show. */
const POLL_MS = 5000;
const FILTERS = ['all', 'rejected', 'pending', 'committed'] as const;

function Receipt({ receipt }: { receipt: FileReceipt }): ReactNode {
  const { file, table, status, version, rows, at, notes } = receipt;
  const may = useRights();
  return (
    <>
      <tr className="top">
        <td className="tight">
          <Status status={status} />
        </td>
        <td>
          <span className="name">{file}</span>
          <small className="under">
            <BadRows receipt={receipt} />
            {notes.join(' ')}
          </small>
        </td>
        <td className="tight">{version === null ? table : <Link href={tableLink(table)}>{table}</Link>}</td>
        <td className="number">{rows === null ? '–' : number(rows)}</td>
        <td className="number">
          {version === null ? '–' : <Link href={tableLink(table, 'history', { version })}>{version}</Link>}
        </td>
        <td className="tight muted">
          <Time at={at} />
        </td>
        <td className="action">
          {status === 'committed' && may('MODIFY', table) && <Unload receipt={receipt} />}
        </td>
      </tr>
      {status === 'rejected' && (
        <tr className="sequel">
          <td />
          <td colSpan={6}>
            <Rejection receipt={receipt} />
          </td>
        </tr>
      )}
    </>
  );
}

/** Of one table, or of the lake. */
export function Receipts({ table, version }: { table?: string; version?: number }): ReactNode {
  const [given, setStatus] = useParameter('status');
  const [limit, setLimit] = useState(PAGE);
  const filter = FILTERS.find((one) => one === given) ?? 'all';
  const status = filter === 'all' ? undefined : filter;
  const path = withQuery(table ? tablePath(table, '/loads') : '/v1/loads', { status, limit });
  const query = useRead<{ rows: FileReceipt[] }>(path, version, () => POLL_MS);
  return (
    <>
      <div className="row">
        <Choice label="Status" options={FILTERS} value={filter} onChange={setStatus} />
      </div>
      <Loaded query={query}>
        {({ rows }) =>
          rows.length === 0 ? (
            <Empty icon={InboxIcon} title={status ? `No file is ${status}` : 'No file has come yet'} />
          ) : (
            <>
              <List headings={['Status', 'File', 'Table', '#Rows', '#Version', 'When', '']}>
                {rows.toReversed().map((receipt) => (
                  <Receipt
                    key={[receipt.table, receipt.file, receipt.sha256, receipt.version].join()}
                    receipt={receipt}
                  />
                ))}
              </List>
              {rows.length === limit && (
                <button className="more" onClick={() => setLimit(limit + PAGE)}>
                  Show older
                </button>
              )}
            </>
          )
        }
      </Loaded>
    </>
  );
}
