import { SyncIcon } from '@primer/octicons-react';
import { Fragment, type ReactNode } from 'react';
import { Link } from 'wouter';
import type { FileReceipt } from '../../lib/ingest/load/receipt-view.ts';
import { useRights } from '../api/caller.ts';
import { ask, list, tablePath } from '../api/client.ts';
import { useAction } from '../api/queries.ts';
import { sqlLink } from '../links.ts';
import { Failure } from '../parts/states.tsx';
import { useStatement } from '../parts/statement.tsx';

/** Takes no rows out, whatever has become of the file meanwhile. */
export function dismiss({ table, file, sha256, cameWith }: FileReceipt): Promise<unknown> {
  const which = { file: cameWith ?? file, rejected: sha256 ?? 'unread' };
  return ask(tablePath(table, '/unload', which), { method: 'POST' });
}

/** Gives the file's receipt if it is rejected again. */
async function retry({ table, file, sha256 }: FileReceipt): Promise<FileReceipt | undefined> {
  const path = tablePath(table, '/retry', { file, sha256: sha256 ?? undefined });
  const receipts = await list<FileReceipt>(path, { method: 'POST' });
  return receipts.findLast((receipt) => receipt.file === file && receipt.status === 'rejected');
}

/** Why a file is rejected. Only the receipt's `remedies` count as statements, since the rest may quote the file. */
export function Reason(props: {
  receipt: FileReceipt;
  verb: string;
  isBusy: boolean;
  onApply: (remedy: string) => void;
}): ReactNode {
  const { table, file, error, remedies } = props.receipt;
  const mayApply = useRights()('ALL', table);
  let rest = error?.startsWith(`${file}: `) ? error.slice(file.length + 2) : (error ?? '');
  const parts: { before: string; remedy: string }[] = [];
  for (const remedy of remedies ?? []) {
    const at = rest.indexOf(remedy);
    if (at < 0) continue;
    parts.push({ before: rest.slice(0, at), remedy });
    rest = rest.slice(at + remedy.length);
  }
  return (
    <p className="reason">
      {parts.map(({ before, remedy }, index) => (
        <Fragment key={index}>
          {before}
          <Link href={sqlLink(remedy)} title="Open in the SQL editor">
            <code>{remedy}</code>
          </Link>
          {mayApply && (
            <button
              type="button"
              title={remedy}
              disabled={props.isBusy}
              onClick={() => props.onApply(remedy)}
            >
              {props.verb}
            </button>
          )}
        </Fragment>
      ))}
      {rest}
    </p>
  );
}

/** A rejected file's reason, and what can be done about it. `children` are further buttons. */
export function Rejection({ receipt, children }: { receipt: FileReceipt; children?: ReactNode }): ReactNode {
  const may = useRights();
  const statement = useStatement();
  const retrying = useAction(async (remedy: string | undefined) => {
    // A remedy repeats the settings that the table had then, so it is applied only if it is still the one offered.
    const rejected = await retry(receipt);
    if (remedy === undefined || !rejected) return { rejected };
    if (!rejected.remedies?.includes(remedy)) return { rejected, isOutdated: true };
    await statement.mutateAsync(remedy);
    return { rejected: await retry(receipt) };
  });
  const dismissing = useAction(() => dismiss(receipt));
  const isBusy = retrying.isPending || dismissing.isPending;
  const { rejected, isOutdated } = retrying.data ?? {};
  return (
    <div className="stack">
      <Reason receipt={receipt} verb="Apply and retry" isBusy={isBusy} onApply={retrying.mutate} />
      {may('MODIFY', receipt.table) && (
        <div className="row">
          <button
            title={`Tries to load ${receipt.file} again`}
            disabled={isBusy}
            onClick={() => retrying.mutate(undefined)}
          >
            <SyncIcon /> {retrying.isPending ? 'Retrying…' : 'Retry'}
          </button>
          {children}
          <button
            title={`Ends the rejection without loading the ${receipt.cameWith ? 'folder' : 'file'}, and deletes its quarantined copy`}
            disabled={isBusy}
            onClick={() => dismissing.mutate()}
          >
            Dismiss
          </button>
          <span className="muted" role="status">
            {isOutdated
              ? 'The table has changed, and so has the remedy. Nothing was applied.'
              : rejected && `It was rejected again. ${rejected.notes.join(' ')}`}
          </span>
        </div>
      )}
      <Failure error={retrying.error ?? dismissing.error} />
    </div>
  );
}
