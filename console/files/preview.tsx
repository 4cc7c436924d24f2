// How a file would be read, as a dry run of its load tells.
import { useQuery, type UseQueryResult } from '@tanstack/react-query';
import pLimit from 'p-limit';
import type { ReactNode } from 'react';
import type { LoadPreview } from '../../lib/ingest/dry-run/dry-run.ts';
import { caller } from '../api/caller.ts';
import { list, tablePath } from '../api/client.ts';
import { Badge } from '../parts/basics.tsx';
import { CellText } from '../parts/cell.tsx';
import { Failure } from '../parts/states.tsx';
import { useStatement } from '../parts/statement.tsx';
import { bytes, counted, sentence } from '../words.ts';
import { Reason } from './rejection.tsx';

const TYPING_PAUSE_MS = 300;
const [LF, QUOTE] = [10, 34];
const inTurn = pLimit(1);
/** The notes of a file that loads under its new name, though the table has its rows. */
const REPEAT_NOTE = /^It (has the same content as|starts with the whole content of) /;

/** Lambda takes 6 MB, as base64. Elsewhere the limit only keeps the check quick. */
function checkedBytes(): number {
  return (caller().lake.startsWith('aws:') ? 4 : 32) * 2 ** 20;
}

/** The whole rows at the start of a large file, where its format lets them stand alone. */
async function startOf(file: File): Promise<Blob> {
  const isDelimited = /\.(csv|tsv)$/i.test(file.name);
  const start = new Uint8Array(await file.slice(0, checkedBytes()).arrayBuffer());
  let [end, isQuoted] = [0, false];
  for (let at = 0; at < start.length; at++) {
    if (isDelimited && start[at] === QUOTE) isQuoted = !isQuoted;
    else if (start[at] === LF && !isQuoted) end = at + 1;
  }
  // Text in UTF-16 has NUL bytes, and cannot be cut at any byte.
  if (end > 0 && !start.includes(0) && (isDelimited || /\.(jsonl|ndjson)$/i.test(file.name)))
    return file.slice(0, end);
  throw new Error(
    `It is over ${bytes(checkedBytes())}, too large to check here. silt ingest --dry-run checks any file.`,
  );
}

export function usePreview(id: number, file: File, table: string): UseQueryResult<LoadPreview | null> {
  return useQuery({
    queryKey: ['preview', id, table],
    enabled: table !== '',
    gcTime: 0,
    staleTime: Infinity,
    async queryFn({ signal }) {
      await new Promise((resolve) => setTimeout(resolve, TYPING_PAUSE_MS));
      return inTurn(async () => {
        signal.throwIfAborted();
        const isCut = file.size > checkedBytes();
        const path = tablePath(table, '/dry-run', { name: file.name, force: isCut ? 'true' : undefined });
        const content = isCut ? await startOf(file) : file;
        return (await list<LoadPreview>(path, { method: 'POST', content, signal }))[0] ?? null;
      });
    },
  });
}

/** The answer in a word or two. */
export function Verdict({ file, query }: { file: File; query: ReturnType<typeof usePreview> }): ReactNode {
  if (query.isFetching) return <span className="spinner" role="status" aria-label="Checking" />;
  const receipt = query.data?.receipts.at(-1);
  if (!receipt || query.error) return <Badge>{query.data === null ? 'Ignored' : 'Not checked'}</Badge>;
  const { status, rows, badRows, notes } = receipt;
  if (status === 'rejected') return <Badge tone="bad">Would be rejected</Badge>;
  if (status !== 'committed')
    return <Badge>{status === 'duplicate' ? 'Loaded already' : sentence(status)}</Badge>;
  if (notes.some((note) => REPEAT_NOTE.test(note))) return <Badge tone="warn">May double rows</Badge>;
  if (file.size > checkedBytes()) return <Badge tone={badRows ? 'warn' : 'good'}>Its start loads</Badge>;
  return (
    <Badge tone={badRows ? 'warn' : 'good'}>
      {counted(rows ?? 0, 'row')}
      {!!badRows && `, ${badRows} bad`}
    </Badge>
  );
}

function FirstRows({ preview: { isNew, columns, firstRows } }: { preview: LoadPreview }): ReactNode {
  return (
    <div className="card list">
      <table aria-label="First rows">
        <thead>
          <tr>
            {columns.map(({ name, type, was }) => (
              <th key={name}>
                <span className="name">{name}</span>
                <small className="under">
                  {type} {!isNew && was !== type && <Badge tone="warn">{was ? `was ${was}` : 'new'}</Badge>}
                </small>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {firstRows.map((cells, row) => (
            <tr key={row}>
              {cells.map((cell, column) => (
                <td key={column}>
                  <CellText cell={cell} />
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export function Preview({ file, query }: { file: File; query: ReturnType<typeof usePreview> }): ReactNode {
  const statement = useStatement();
  const preview = query.data;
  const receipt = preview?.receipts.at(-1);
  if (query.error) return <p className="muted">{query.error.message}</p>;
  if (preview === null) return <p className="muted">Files with such a name are ignored.</p>;
  if (!preview || !receipt) return null;
  return (
    <div className="stack preview">
      <p className="muted">
        It goes to {preview.table}.{' '}
        {file.size > checkedBytes() && `Only its first ${bytes(checkedBytes())} were checked. `}
        {receipt.notes.join(' ')}
      </p>
      {receipt.status === 'rejected' && (
        <Reason
          receipt={receipt}
          verb="Apply"
          isBusy={statement.isPending || query.isFetching}
          onApply={statement.mutate}
        />
      )}
      <Failure error={statement.error} />
      {receipt.status === 'committed' && <FirstRows preview={preview} />}
    </div>
  );
}
