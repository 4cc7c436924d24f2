// Sends a bucket's requests, with retries. We retry rather than the SDKs, because whoever repeats a conditional
// write must know that it was a repeat in order to interpret its answer.
import { hasErrno, SiltError } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Bucket, Verdict, Watch } from './bucket.ts';

const STALL_MS = 60_000;
const FIRST_PAUSE_MS = 25;
const LONGEST_PAUSE_MS = 2000;
/** Retries last about 2 s with no answer, and 15 s for a busy object, since GCS takes one write a second to each. */
const MAX_TRIES: Partial<Record<Verdict, number>> = { unanswered: 8, busy: 20 };
const MAX_STALLS = 2;
const NETWORK_ERRORS = [
  'EAI_AGAIN',
  'ECONNABORTED',
  'ECONNREFUSED',
  'ECONNRESET',
  'EHOSTUNREACH',
  'ENETUNREACH',
  'EPIPE',
  'ERR_STREAM_PREMATURE_CLOSE',
  'ETIMEDOUT',
];

/** An answer that broke off, or never came. */
export class NoAnswer extends Error {}
class Stall extends NoAnswer {}

/** What GCS and Azure both mean by a status, or by a lost connection. */
export function httpVerdict(status: number | undefined, error: unknown): Verdict {
  if (status === 429) return 'busy';
  const isLost = hasErrno(error, ...NETWORK_ERRORS) || [408, 500, 502, 503, 504].includes(status ?? 0);
  return isLost ? 'unanswered' : 'failed';
}

async function watched<T>(request: (watch: Watch) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  const stalled = new Promise<never>((_, reject) => {
    timer = setTimeout(() => {
      reject(new Stall(`no progress for ${STALL_MS / 1000} s`));
      controller.abort();
    }, STALL_MS);
  });
  try {
    const watch = { signal: controller.signal, progress: () => void timer?.refresh() };
    return await Promise.race([stalled, request(watch)]);
  } finally {
    clearTimeout(timer);
    timer = undefined;
  }
}

export interface Outcome<T> {
  /** Undefined where the request ended in the verdict that was foreseen. */
  answer: T | undefined;
  /** Whether an earlier try may have been carried out. */
  isRepeat: boolean;
}

/** Sends a request until it is answered, or fails with one of the `foreseen` verdicts. */
export async function sendRequest<T>(
  bucket: Bucket,
  runtime: Runtime,
  key: string,
  request: (watch: Watch) => Promise<T>,
  ...foreseen: Verdict[]
): Promise<Outcome<T>> {
  let [isRepeat, stalls] = [false, 0];
  for (let tries = 1; ; tries++) {
    try {
      const answer = await (bucket.hasOwnTimeouts
        ? request({ signal: new AbortController().signal, progress: () => undefined })
        : watched(request));
      return { answer, isRepeat };
    } catch (error) {
      if (error instanceof SiltError) throw error;
      const verdict = error instanceof NoAnswer ? 'unanswered' : bucket.verdictOf(error);
      if (foreseen.includes(verdict)) return { answer: undefined, isRepeat };
      if (error instanceof Stall) stalls++;
      if (tries >= (MAX_TRIES[verdict] ?? 1) || stalls >= MAX_STALLS)
        throw bucket.failure(bucket.url(key), error);
      isRepeat ||= verdict === 'unanswered';
    }
    await runtime.sleep(runtime.random() * Math.min(LONGEST_PAUSE_MS, FIRST_PAUSE_MS * 2 ** tries));
  }
}
