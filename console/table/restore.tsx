import { HistoryIcon } from '@primer/octicons-react';
import { type ReactNode, useState } from 'react';
import { useLocation } from 'wouter';
import type { FileReceipt } from '../../lib/ingest/load/receipt-view.ts';
import { tablePath } from '../api/client.ts';
import { type Detail, refreshAll, useAction, useRead } from '../api/queries.ts';
import { newIdempotencyKey, quoted, runStatement } from '../api/sql.ts';
import { tableLink } from '../links.ts';
import { Dialog } from '../parts/basics.tsx';
import { Failure, Loaded } from '../parts/states.tsx';
import { counted } from '../words.ts';

const NAMED_FILES = 100;

/** The files that were loaded since, and whose rows are still in. */
function LaterFiles({ detail, version }: { detail: Detail; version: number }): ReactNode {
  const path = tablePath(detail.name, '/loads', { status: 'committed', limit: NAMED_FILES + 1 });
  return (
    <Loaded query={useRead<{ rows: FileReceipt[] }>(path, detail.version)}>
      {({ rows }) => {
        const later = rows.filter((receipt) => (receipt.version ?? 0) > version).toReversed();
        if (later.length === 0) return <p className="muted">No file was loaded since.</p>;
        return (
          <>
            <p>
              The rows of{' '}
              {later.length > NAMED_FILES ? `more than ${NAMED_FILES} files` : counted(later.length, 'file')}{' '}
              that came since will go. To take out one file and keep the later ones, unload it on the Files
              tab.
            </p>
            <ul className="code files" aria-label="Files that will go" tabIndex={-1}>
              {later.slice(0, NAMED_FILES).map((receipt) => (
                <li key={`${receipt.version} ${receipt.file}`}>
                  {receipt.file} <span className="muted">in version {receipt.version}</span>
                </li>
              ))}
            </ul>
          </>
        );
      }}
    </Loaded>
  );
}

export function Restore({ detail, version }: { detail: Detail; version: number }): ReactNode {
  const [isAsking, setIsAsking] = useState(false);
  // It outlasts the dialog, so that Restore after a lost answer is the same request.
  const [idempotencyKey, setIdempotencyKey] = useState(newIdempotencyKey);
  const [, navigate] = useLocation();
  const sql = `RESTORE TABLE ${quoted(detail.name)} TO VERSION AS OF ${version}`;
  const restore = useAction(async () => {
    await runStatement(sql, idempotencyKey);
    await refreshAll();
  });
  const close = (): void => {
    setIsAsking(false);
    if (!restore.isPending) restore.reset();
  };
  const onSuccess = (): void => {
    setIsAsking(false);
    setIdempotencyKey(newIdempotencyKey());
    navigate(tableLink(detail.name, 'history'));
  };
  return (
    <>
      <button onClick={() => setIsAsking(true)}>
        <HistoryIcon /> Restore…
      </button>
      {isAsking && (
        <Dialog title={`Restore ${detail.name} to version ${version}?`} onClose={close}>
          <p>
            This undoes the {counted(detail.version - version, 'commit')} since, and any that comes meanwhile:
            rows, columns and properties go back to how they were. It is a new commit, so it can be undone in
            turn.
          </p>
          <LaterFiles detail={detail} version={version} />
          <pre className="code">{sql}</pre>
          <Failure error={restore.error} />
          <footer>
            <button onClick={close}>{restore.isPending ? 'Close' : 'Cancel'}</button>
            <button
              className="danger"
              disabled={restore.isPending}
              onClick={() => restore.mutate(undefined, { onSuccess })}
            >
              {restore.isPending ? 'Restoring…' : 'Restore'}
            </button>
          </footer>
        </Dialog>
      )}
    </>
  );
}
