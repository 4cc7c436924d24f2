// What the search for moves needs of the load that asks for it, and what it leaves to be done afterwards.
import type { SiltError } from '../../base/errors.ts';
import type { ReadReceipt, ReceiptEntry } from '../../receipts/receipt.ts';
import type { Delivery } from '../landing/delivery.ts';
import type { OpenReceipt } from '../load/open-receipt.ts';
import type { FileReceipt } from '../load/receipt-view.ts';
import type { OriginalSearch } from './find-originals.ts';

/** What a load leaves for its dispatcher to do. */
export interface FollowUps {
  /** It has no answer yet, and is to be delivered again after this long. */
  defer(delivery: Delivery, waitMs: number): void;
  /** It is answered `pending`, and is to be delivered again after this long, with nothing waiting for that. */
  hold(delivery: Delivery, pauseMs: number): void;
  /** It has loaded as a copy, or is about to, and its original may yet go. */
  watch(delivery: Delivery): void;
  /** Its earlier file has moved away, so what was rejected for taking that name can load. */
  freed(receipt: ReadReceipt): void;
}

export interface Screening extends OriginalSearch {
  followUps: FollowUps;
  reject(opened: OpenReceipt, error: SiltError): Promise<void>;
  /** Answers a file that is to load nothing. */
  pass(opened: OpenReceipt, entry: ReceiptEntry | undefined, answer: FileReceipt[]): Promise<void>;
}
