import { spelledOut, type Wording } from './wording.ts';

/** What the caller should do about an error. */
export type ErrorKind =
  | 'invalid' // mend the request
  | 'denied' // bring credentials
  | 'missing' // name something that exists
  | 'conflict' // look at the table's state first
  | 'rejected' // mend the data, or a setting
  | 'limit' // send less
  | 'transient' // send the same again
  | 'damaged'; // repair the stored table

const KINDS = {
  invalid_argument: 'invalid',
  invalid_name: 'invalid',
  invalid_property: 'invalid',
  invalid_schema: 'invalid',
  invalid_sql: 'invalid',
  forbidden_sql: 'invalid',
  query_failed: 'invalid',
  location_unreachable: 'invalid',
  unsupported: 'invalid',
  unsupported_feature: 'invalid',
  foreign_origin: 'denied',
  link_expired: 'denied',
  access_denied: 'denied',
  unauthorized: 'denied',
  not_found: 'missing',
  connection_not_found: 'missing',
  table_not_found: 'missing',
  version_not_found: 'missing',
  table_exists: 'conflict',
  serialization_failure: 'conflict',
  transaction_failed: 'conflict',
  append_only: 'conflict',
  would_lose_data: 'conflict',
  refresh_stopped: 'conflict',
  bad_file: 'rejected',
  changed_file: 'rejected',
  repeated_file: 'rejected',
  purged_file: 'rejected',
  column_mismatch: 'rejected',
  type_mismatch: 'rejected',
  constraint_violated: 'rejected',
  ambiguous_match: 'rejected',
  ambiguous_order: 'rejected',
  key_reused: 'rejected',
  query_too_large: 'rejected',
  limit_exceeded: 'limit',
  cancelled: 'transient',
  commit_timeout: 'transient',
  commit_unknown: 'transient',
  name_changed: 'transient',
  storage_failed: 'transient',
  disk_full: 'transient',
  source_failed: 'transient',
  source_busy: 'transient',
  not_ready: 'transient',
  connection_busy: 'transient',
  engine_busy: 'transient',
  engine_failed: 'transient',
  job_failed: 'damaged',
  damaged_table: 'damaged',
} as const satisfies Record<string, ErrorKind>;

export type ErrorCode = keyof typeof KINDS;

/** Every failure that Siltlake foresees. `code` is stable; `message` is for people. */
export class SiltError extends Error {
  override readonly name = 'SiltError';
  readonly code: ErrorCode;
  readonly kind: ErrorKind;
  readonly #wording: Wording;

  constructor(code: ErrorCode, wording: Wording, options?: ErrorOptions) {
    super(spelledOut(wording), options);
    this.#wording = wording;
    this.code = code;
    this.kind = KINDS[code];
  }

  /** The message with its remedies as data. An error that quotes this one should quote this. */
  get wording(): Wording {
    return this.#wording;
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is SiltError {
  return error instanceof SiltError && codes.includes(error.code);
}

/** Makes a `catch` handler that gives undefined for these codes, and throws any other error again. */
export function ignoring(...codes: ErrorCode[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, ...codes)) throw error;
  };
}

/** Whether a failed system call ended in one of `codes`, such as `ENOENT`. */
export function hasErrno(error: unknown, ...codes: string[]): boolean {
  return error instanceof Error && 'code' in error && codes.includes(String(error.code));
}

export function cancelled(): SiltError {
  return new SiltError('cancelled', 'Cancelled. Nothing was left half-written.');
}

export function diskFull(folder: string, cause: unknown): SiltError {
  return new SiltError('disk_full', `The disk that holds ${folder} is full. Make room, and try again.`, {
    cause,
  });
}

/** Turns a failure for lack of space into a `disk_full` that names `folder`. Any other error stays as it is. */
export function unlessFull(folder: string, error: unknown): unknown {
  return hasErrno(error, 'ENOSPC', 'EDQUOT') ? diskFull(folder, error) : error;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Quotes a user's value for a message, cut to a readable length. */
export function shown(value: string): string {
  return JSON.stringify(value.length > 120 ? `${value.slice(0, 120)}…` : value);
}
