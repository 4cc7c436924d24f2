import { useQuery } from '@tanstack/react-query';
import { type ReactNode, useEffect } from 'react';
import { Link } from 'wouter';
import type { FileReceipt } from '../../lib/ingest/load/receipt-view.ts';
import { refreshAll, useAction } from '../api/queries.ts';
import { tableLink } from '../links.ts';
import { Badge, Status } from '../parts/basics.tsx';
import { Failure } from '../parts/states.tsx';
import { bytes, counted } from '../words.ts';
import { BadRows } from './bad-rows.tsx';
import { dismiss, Rejection } from './rejection.tsx';
import { receiptsOf, sendAgain, startUpload, type Upload } from './uploads.ts';

/** The receipt of these very bytes. A file that was refused unread has no hash. */
async function answerTo({
  file,
  table,
  sha256,
  before,
}: NonNullable<Upload['landed']>): Promise<FileReceipt | null> {
  const isOld = (receipt: FileReceipt): boolean =>
    before.some(({ at, status }) => at === receipt.at && status === receipt.status);
  const receipt = (await receiptsOf(table, file)).findLast(
    (one) => one.sha256 === sha256 || (!one.sha256 && !isOld(one)),
  );
  if (receipt?.status === 'committed' && isOld(receipt)) return { ...receipt, status: 'duplicate' };
  // Bytes that were taken out or replaced load again, and then have a new receipt.
  if (receipt && isOld(receipt) && ['removed', 'superseded'].includes(receipt.status)) return null;
  return receipt ?? null;
}

/** The rejection is dismissed first. That succeeds only once, and leaves nothing for a retry to load as well. */
function SendRenamed({ upload, receipt }: { upload: Upload; receipt: FileReceipt }): ReactNode {
  const send = useAction(async () => {
    await dismiss(receipt);
    const stamp = new Date().toISOString().slice(0, 23).replace(/\W/g, '');
    const name = upload.name.replace(/(\.\w+)?(\.(gz|zst))?$/i, `-${stamp}$&`);
    startUpload(upload.content, upload.folder, name);
  });
  return (
    <>
      <button
        title="Its rows are added to those that the table has under the old name"
        disabled={send.isPending || send.isSuccess}
        onClick={() => send.mutate()}
      >
        Send as a new file
      </button>
      <Failure error={send.error} />
    </>
  );
}

function Outcome({ upload, receipt }: { upload: Upload; receipt: FileReceipt }): ReactNode {
  const { table, status, version, rows, notes } = receipt;
  if (status === 'rejected') {
    return (
      <Rejection receipt={receipt}>
        {receipt.code === 'changed_file' && <SendRenamed upload={upload} receipt={receipt} />}
      </Rejection>
    );
  }
  if (status === 'removed')
    return (
      <p className="muted">{version === null ? notes.join(' ') : 'Its rows have since been taken out.'}</p>
    );
  return (
    <p className="muted">
      {status === 'duplicate' && 'These bytes were already loaded: '}
      {status === 'superseded' && 'A newer file has taken its place. '}
      {version !== null && status !== 'superseded' && (
        <>
          {counted(rows ?? 0, 'row')} in{' '}
          <Link href={tableLink(table, 'history', { version })}>
            version {version} of {table}
          </Link>
          .{' '}
        </>
      )}
      <BadRows receipt={receipt} />
      {notes.join(' ')}
    </p>
  );
}

export function UploadCard({ upload }: { upload: Upload }): ReactNode {
  const { landed, error } = upload;
  const answer = useQuery({
    queryKey: ['upload', upload.id],
    queryFn: () => (landed ? answerTo(landed) : null),
    enabled: landed !== undefined,
    refetchInterval({ state: { data, dataUpdateCount: looks } }) {
      // An earlier verdict on the same bytes stands only until this upload has been looked at.
      const mayChange =
        data?.status !== 'duplicate' && landed?.before.some(({ at }) => at === data?.at) && looks < 20;
      return (!data || data.status === 'pending' || mayChange) && Math.min(200 * 1.3 ** looks, 10_000);
    },
  });
  const receipt = answer.data;
  const status = receipt?.status;
  useEffect(() => void (status && refreshAll()), [status]);
  return (
    <article className="card padded item">
      <header className="row">
        {error ? (
          <Badge tone="bad">Not sent</Badge>
        ) : landed ? (
          <Status status={status ?? 'pending'} />
        ) : (
          <Badge tone="warn">Sending</Badge>
        )}
        <strong>{upload.name}</strong>
        <span className="muted">
          {bytes(upload.content.size)}, to {landed?.table ?? upload.folder}
        </span>
        {!landed && !error && <progress className="end" aria-label="Sent" value={upload.fraction} />}
      </header>
      <Failure error={error ?? answer.error}>
        {error && <button onClick={() => sendAgain(upload)}>Send again</button>}
      </Failure>
      {receipt ? (
        <Outcome upload={upload} receipt={receipt} />
      ) : (
        landed && <p className="muted">It is in landing, waiting for its receipt…</p>
      )}
    </article>
  );
}
