import { SyncIcon } from '@primer/octicons-react';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import type { FileReceipt } from '../../lib/ingest/load/receipt-view.ts';
import { list, tablePath } from '../api/client.ts';
import { useAction } from '../api/queries.ts';
import { sqlLink } from '../links.ts';
import { Failure } from '../parts/states.tsx';

/** As lib/ingest/convert/explain.ts spells out a remedy. */
const REMEDY =
  /((?:CREATE TABLE IF NOT EXISTS \S+; )?(?:ALTER TABLE \S+ ADD COLUMNS .*? STRING\); )?ALTER TABLE \S+ (?:ALTER COLUMN .*? TYPE STRING|SET TBLPROPERTIES \('silt\.ingest\.\w+' = '(?:[^']|'')*'\)))/;

/** Why a file was rejected. A statement in the reason opens in the editor, which does not run it. */
export function Rejection({
  table,
  file,
  sha256,
  reason,
  children,
}: {
  table: string;
  file: string;
  sha256?: string | null;
  reason: string;
  /** Further remedies. */
  children?: ReactNode;
}): ReactNode {
  const retry = useAction(() =>
    list<FileReceipt>(tablePath(table, '/retry', { file, sha256: sha256 ?? undefined }), { method: 'POST' }),
  );
  const again = retry.data?.findLast((receipt) => receipt.file === file && receipt.status === 'rejected');
  const text = reason.startsWith(`${file}: `) ? reason.slice(file.length + 2) : reason;
  return (
    <div className="stack">
      <p className="reason">
        {text.split(REMEDY).map((part, index) =>
          index % 2 === 0 ? (
            part
          ) : (
            <Link key={index} href={sqlLink(part)} title="Open in the SQL editor">
              <code>{part}</code>
            </Link>
          ),
        )}
      </p>
      <div className="row">
        <button
          title={`Tries to load ${file} again`}
          disabled={retry.isPending}
          onClick={() => retry.mutate()}
        >
          <SyncIcon /> {retry.isPending ? 'Retrying…' : 'Retry'}
        </button>
        {children}
        <span className="muted" role="status">
          {again && `It was rejected again. ${again.notes.join(' ')}`}
        </span>
      </div>
      <Failure error={retry.error} />
    </div>
  );
}
