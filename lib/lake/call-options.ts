/** What every call of the library takes. */
export interface CallOptions {
  signal?: AbortSignal;
  /** Shown in the history of what the call commits. */
  userName?: string;
}
