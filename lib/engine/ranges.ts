// The ranges of an object's bytes to ask for.
import { MIB } from '../base/limits.ts';

/** Fetching a gap this small costs less than a second request. */
const MAX_GAP_BYTES = 32 * 1024;
const MAX_REQUEST_BYTES = 4 * MIB;

export type Range = [start: number, end: number];

/** Joins neighbours, and cuts what is too long for one request. */
export function requestsFor(ranges: readonly Range[]): Range[] {
  const joined: Range[] = [];
  for (const [start, end] of ranges.toSorted((a, b) => a[0] - b[0])) {
    const last = joined.at(-1);
    if (last && start - last[1] <= MAX_GAP_BYTES) last[1] = Math.max(last[1], end);
    else joined.push([start, end]);
  }
  return joined.flatMap(([start, end]) =>
    Array.from({ length: Math.ceil((end - start) / MAX_REQUEST_BYTES) }, (_, part): Range => {
      const from = start + part * MAX_REQUEST_BYTES;
      return [from, Math.min(end, from + MAX_REQUEST_BYTES)];
    }),
  );
}
