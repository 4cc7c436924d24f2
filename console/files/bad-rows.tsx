import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { literal } from '../../lib/base/quote.ts';
import type { FileReceipt } from '../../lib/ingest/load/receipt-view.ts';
import { useRights } from '../api/caller.ts';
import { tableLink } from '../links.ts';
import { counted } from '../words.ts';

/** A file's quarantined rows leave with its other rows, and only until then is there a link to them. */
export function BadRows({ receipt }: { receipt: FileReceipt }): ReactNode {
  const { table, file, sha256, status, badRows } = receipt;
  const may = useRights();
  if (!badRows) return null;
  const [side, words] = [`${table}_bad_rows`, counted(badRows, 'bad row')];
  // Those of a file that has grown have several hashes, and those of one that was moved have its old path.
  const where = `file = ${literal(file)} OR sha256 = ${literal(sha256)}`;
  const isThere = (status === 'committed' || status === 'duplicate') && may('SELECT', side);
  return (
    <>
      {isThere ? <Link href={tableLink(side, 'rows', { where })}>{words}</Link> : words} went to
      quarantine.{' '}
    </>
  );
}
