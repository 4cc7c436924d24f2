/** A writer's hold on one version of a table. It is never deleted, stolen or timed out while incomplete. */
export interface Claim {
  /** `<20-digit version>.json` */
  fileName: string;
  /** Where its bytes wait, relative to `_delta_log/`. */
  tempPath: string;
  isComplete: boolean;
}

/** Gives each version of a table to one writer. `table` is its URL. */
export interface CommitLock {
  /** This must be a strongly consistent read. */
  newest(table: string): Promise<Claim | undefined>;
  /** Takes the version if it is free, and returns the claim that then stands. */
  claim(table: string, claim: Claim): Promise<Claim>;
  complete(table: string, claim: Claim): Promise<void>;
  /** Error messages name the lock by this. */
  describe(table: string): string;
}
