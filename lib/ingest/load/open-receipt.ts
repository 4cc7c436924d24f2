// The state of one delivery while it is being loaded. open-receipts.ts opens it, and outcomes.ts ends it.
import type { ResumePoint } from '../../formats/source.ts';
import type { Load } from '../../protocol/actions.ts';
import type { ReceiptEntry, ReadReceipt } from '../../receipts/receipt.ts';
import { type Content, type Hashes, loadPartsOf } from './content.ts';
import { type Delivery, uploadOf } from '../landing/delivery.ts';
import type { FileReceipt } from './receipt-view.ts';

/** A delivery, and what is known of it so far. */
export interface PendingDelivery extends Delivery {
  hashes: Hashes;
  /** Set when there is no more to do. */
  answer?: FileReceipt[];
}

/** A delivery that has been read, with its receipt as it last was. */
export interface OpenReceipt {
  delivery: PendingDelivery;
  file: string;
  content: Content;
  uploadedUs: number;
  receipt: ReadReceipt;
  /** The path's loads whose place it takes. */
  replaces: ReceiptEntry[];
  /** It starts with the bytes of each of those. */
  isGrown?: boolean;
  /** The load after whose rows it goes on, leaving them as they are. They may have been unloaded. */
  continues?: ReceiptEntry;
  /** Its first new row, once that has been found. */
  resumeAt?: ResumePoint;
  /** Its bytes are those of this load. It has nothing to commit, unless an upload in between has. */
  resends?: ReceiptEntry;
  /** For its receipt, beside what its load has to say. */
  notes?: string[];
  /** Rejects it as it was read for this attempt. */
  refusal?: Delivery['refusal'];
  /** Tries at its bytes that never committed, under paths that it has left. They may have written bad rows. */
  abandoned?: { file: string; sha256: string }[];
  copyOf?: Load['copyOf'];
  oldParts?: Load['oldParts'];
  exportOf?: Load['exportOf'];
}

/** The key under which a receipt's `loading` lists this upload. */
export function idOf({ delivery, content }: OpenReceipt): string {
  return uploadOf(delivery) ?? content.sha256;
}

/** Its receipt, once it is known that it will not commit. */
export function released(opened: OpenReceipt): ReadReceipt {
  const { [idOf(opened)]: _, ...loading } = opened.receipt.loading ?? {};
  return { ...opened.receipt, loading };
}

/** What its receipt says of it, whatever becomes of it. */
export function identityOf({
  delivery,
  file,
  content,
  uploadedUs,
  copyOf,
  oldParts,
  exportOf,
}: OpenReceipt): Omit<Load, 'rows' | 'tableId'> {
  const { sha256, size } = content;
  return {
    file,
    sha256,
    size,
    upload: uploadOf(delivery),
    uploadedUs,
    parts: loadPartsOf(content),
    copyOf,
    oldParts,
    exportOf,
  };
}

/** Names who sent it. A file that a user sent through the lake reaches landing under the lake's own identity. */
export function uploaderOf({ receipt, content, delivery }: OpenReceipt): string | undefined {
  const { name, sha256, untilMs = 0 } = receipt.uploader ?? {};
  const isTheirs = sha256 === undefined ? delivery.object.modifiedMs <= untilMs : sha256 === content.sha256;
  return isTheirs ? name : delivery.uploader;
}
