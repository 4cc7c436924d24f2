// The hook by which a job that is being cancelled keeps its log entries from being sent.

/** A log entry that is about to be sent. */
export interface PendingCommit {
  table: string;
  /** Set where the table lives outside the lake. */
  location?: string;
  version: number;
  /** Tells this entry from any other that may win the version. */
  txnId: string;
  operation: string;
}

/**
 * Has the last word on each log entry of a piece of work, and throws to keep one out. The function that it
 * returns is told whether the entry won its version, unless that stays unknown.
 */
export type CommitGuard = (commit: PendingCommit) => Promise<(hasWon: boolean) => void>;

/** Runs `work` on a copy of `table` that watches its commits. If it fails and none can have landed, `undo` runs. */
export async function undoingUnlessCommitted<Table extends { guard?: CommitGuard }, T>(
  table: Table,
  work: (table: Table) => Promise<T>,
  undo: () => Promise<void>,
): Promise<T> {
  let mayHaveLanded = 0;
  const guard: CommitGuard = async (commit) => {
    const onOutcome = await table.guard?.(commit);
    mayHaveLanded++;
    return (hasWon) => {
      if (!hasWon) mayHaveLanded--;
      onOutcome?.(hasWon);
    };
  };
  try {
    return await work({ ...table, guard });
  } catch (error) {
    if (mayHaveLanded === 0) await undo();
    throw error;
  }
}
