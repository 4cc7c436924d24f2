import type { SiltError } from '../../base/errors.ts';
import type { ObjectInfo, ObjectStore } from '../../storage/object-store.ts';
import type { Session } from '../../engine/session.ts';
import type { Decompressed } from '../../formats/decode.ts';

/** A file that is too large for one process. It is hashed as a stream, and never held whole. */
export interface StreamedFile {
  /** By length, the hashes of its first bytes. */
  hashes(lengths: number[]): Promise<Map<number, string>>;
  decompressed(session: Session): Promise<Decompressed | undefined>;
}

/** A file that has been offered to a table. */
export interface Delivery {
  /** Its path under landing/, which names its receipt. */
  file: string;
  store: ObjectStore;
  object: ObjectInfo;
  /**
   * `landing`: the object lies there, and is dealt with once for each time it was uploaded.
   * `direct`: someone asks for it now. `retry`: it is the quarantined copy of a rejected file.
   */
  origin: 'landing' | 'direct' | 'retry';
  /** Its place in the order of uploads, where the object's own time is not that. */
  uploadedUs?: number;
  /** By key and ETag, the hashes that an earlier pass worked out before it put the file off. */
  hashes?: Map<string, string>;
  /** Its bytes are in, but another upload may displace them. */
  isContested?: boolean;
  /** It was found lying there, not seen to arrive. */
  isSwept?: boolean;
  /** It is the first `object.size` bytes of a file that is still being written. */
  isStart?: boolean;
  /** A backfill found it outside landing, and an earlier one may have too. */
  isBackfilled?: boolean;
  /** It was put off once: to see whether its original goes, or to let another file go first. */
  deferredFor?: 'original' | 'turn';
  /** Who put it there, where an event says so. */
  uploader?: string;
  /** Loads it whatever its receipt says. */
  isForced?: boolean;
  /** Set in the job that loads a file too large for one process. */
  split?: StreamedFile;
  /** Rejects it unread, for this reason. */
  refusal?: SiltError;
}

/** Work for a job: a file that must be cut into pieces, or files that change too much of their table. */
export type LargeLoad = { split: Delivery } | { whole: readonly Delivery[] };

/** What tells this upload from another of the same path. Only a landing object has it. */
export function uploadOf({ origin, object }: Delivery): string | undefined {
  return origin === 'landing' ? (object.versionId ?? object.etag) : undefined;
}
