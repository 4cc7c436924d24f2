import { HistoryIcon } from '@primer/octicons-react';
import { type ReactNode, useState } from 'react';
import { useLocation } from 'wouter';
import { type Detail, refreshAll, useAction } from '../api/queries.ts';
import { newIdempotencyKey, quoted, runStatement } from '../api/sql.ts';
import { tableLink } from '../links.ts';
import { Dialog } from '../parts/basics.tsx';
import { Failure } from '../parts/states.tsx';
import { counted } from '../words.ts';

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
