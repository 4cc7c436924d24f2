// The interface that each cloud implements. bucket-store.ts turns a Bucket into an ObjectStore.
import type { Readable } from 'node:stream';
import type { SiltError } from '../base/errors.ts';
import type { ObjectInfo } from './object-store.ts';

/** What a failed request says. */
export type Verdict =
  | 'absent' // the bucket is there and the object is not
  | 'unmet' // the write's condition did not hold
  | 'busy' // it was not carried out, and may be sent again
  | 'unanswered' // it may have been carried out, and may be sent again
  | 'failed';

/** A request is given up when it has shown no progress for a while. */
export interface Watch {
  signal: AbortSignal;
  progress(): void;
}

export interface UploadPart {
  /** `end` is excluded. */
  range?: { start: number; end: number };
  versionId?: string;
}

export type UploadBody = { bytes: Uint8Array } | { path: string; size: number };

export interface Write {
  content: UploadBody;
  /** The ETag that the object must have, or null where the key must be free. */
  expected?: string | null;
  /** Tells this write from all others. A bucket that calls a failure `unanswered` stores it with the object. */
  writeId: string;
}

export type Identity = Pick<ObjectInfo, 'etag' | 'versionId'>;

/** Sends one request, again if need be, and turns its failure into a SiltError. */
export type Send = <T>(request: (watch: Watch) => Promise<T>) => Promise<T>;

/** Each method throws its SDK's errors. Those that take a `Send` make their requests through it. */
export interface Bucket {
  url(key: string): string;
  verdictOf(error: unknown): Verdict;
  failure(url: string, cause: unknown): SiltError;
  /** Its SDK watches for dead connections, and reports no progress. */
  readonly hasOwnTimeouts?: boolean;

  head(key: string, watch: Watch): Promise<(ObjectInfo & { writeId?: string }) | undefined>;
  open(
    key: string,
    part: UploadPart,
    watch: Watch,
  ): Promise<{ info: ObjectInfo; body: Readable } | undefined>;
  write(key: string, write: Write, watch: Watch): Promise<Identity>;
  /** False means that the cloud cannot copy this object by itself. */
  copy?(from: string, to: string): Promise<boolean>;
  list(prefix: string, startAfter: string | undefined, send: Send): AsyncIterable<ObjectInfo>;
  /** The common prefixes under `prefix`, each whole and ending in `/`. */
  prefixes(prefix: string, send: Send): AsyncIterable<string>;
  versionsAfter?(key: string, versionId: string, send: Send): Promise<string[]>;
  deletedMs?(key: string, send: Send): Promise<number | undefined>;
  readonly keysPerDelete: number;
  delete(keys: readonly string[], watch: Watch): Promise<unknown>;
}

export function sizeOf(content: UploadBody): number {
  return 'bytes' in content ? content.bytes.length : content.size;
}

/** The pages of a listing, each of which names the next. */
export async function* pages<Page, Token>(
  send: Send,
  read: (token: Token | undefined, watch: Watch) => Promise<Page>,
  nextOf: (page: Page) => Token | undefined,
): AsyncGenerator<Page> {
  let token: Token | undefined;
  do {
    const current = token;
    const page = await send((watch) => read(current, watch));
    yield page;
    token = nextOf(page);
  } while (token);
}
