import { type ReactNode, useState } from 'react';
import type { FileReceipt } from '../../lib/ingest/load/receipt-view.ts';
import { ask, tablePath } from '../api/client.ts';
import { useAction } from '../api/queries.ts';
import { Dialog } from '../parts/basics.tsx';
import { Failure } from '../parts/states.tsx';

/** It names the load by its version, so a second click can take out nothing else. */
export function Unload({ receipt: { table, file, version, cameWith } }: { receipt: FileReceipt }): ReactNode {
  const [isAsking, setIsAsking] = useState(false);
  const path = tablePath(table, '/unload', { file: cameWith ?? file, version: version ?? undefined });
  const unload = useAction(() => ask(path, { method: 'POST' }));
  const close = (): void => {
    setIsAsking(false);
    if (!unload.isPending) unload.reset();
  };
  return (
    <>
      <button className="quiet" aria-label={`Unload ${file}`} onClick={() => setIsAsking(true)}>
        Unload…
      </button>
      {isAsking && (
        <Dialog title={`Unload ${file}?`} onClose={close}>
          <p>
            This takes its rows out of {table}
            {cameWith && `, with those of every file that came with ${cameWith}`}. The rows of other files
            stay, but any that it replaced or overwrote do not come back. It is one commit, which Restore can
            undo.
          </p>
          <Failure error={unload.error} />
          <footer>
            <button onClick={close}>{unload.isPending ? 'Close' : 'Cancel'}</button>
            <button
              className="danger"
              disabled={unload.isPending}
              onClick={() => unload.mutate(undefined, { onSuccess: close })}
            >
              {unload.isPending ? 'Unloading…' : 'Unload'}
            </button>
          </footer>
        </Dialog>
      )}
    </>
  );
}
