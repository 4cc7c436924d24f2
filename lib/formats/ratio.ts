import { limitExceeded, MIB } from '../base/limits.ts';

/** Real tables shrink about tenfold. */
const MAX_RATIO = 200;

/** Refuses what is far larger unpacked than packed, once it is large enough to matter. */
export function assertRatio(
  what: string,
  bytes: number,
  packedBytes: number,
  harmlessBytes = 16 * MIB,
): void {
  if (bytes > Math.max(harmlessBytes, packedBytes * MAX_RATIO))
    throw limitExceeded(
      what,
      `${MAX_RATIO} times its size`,
      'Send its rows as CSV or JSON, plain or with gzip.',
    );
}
