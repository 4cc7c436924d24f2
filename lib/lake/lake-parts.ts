// What a lake is made from: its storage, its limits, and whom it tells of trouble.
import type { Limits } from '../base/limits.ts';
import type { Runtime } from '../base/runtime.ts';
import type { LakeStorage } from '../storage/lake-storage.ts';
import type { TestFailure } from '../table/table.ts';
import type { JobParts } from './jobs/lake-jobs.ts';

export interface LakeParts extends JobParts {
  stores: LakeStorage;
  runtime: Runtime;
  limits: Limits;
  scratchFolder: string;
  /** A derived table could not follow its sources. By default that is a warning. */
  onRefreshFailure?: (table: string, error: unknown) => void;
  /** A data test failed, or could not run. By default a new failure is a warning. */
  onTestFailure?: (failure: TestFailure) => void;
  /** A version was won by a writer that does not use the lock table. */
  onUnlockedWriter?: (table: string) => void;
  /** An event calls `afterCommit`, so a writer leaves that work alone. */
  hasCommitEvents?: boolean;
  userName?: string;
  gluePrefix?: string;
  athenaWorkGroup?: string;
  /** Events of the audit trail wait this long for others, with which they are stored. */
  auditDelayMs?: number;
}
