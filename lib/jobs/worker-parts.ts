// What the lake gives to the code that runs stored jobs.
import type { SiltError } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import type { CommitGuard, PendingCommit } from '../log/commit-guard.ts';
import type { JobDriver, JobKind, JobTable } from './job.ts';
import type { JobRecord, JobRecords, Stage } from './records.ts';

/** One pass over a request, from its record's position. */
export interface Pass {
  driver: JobDriver;
  signal: AbortSignal;
  /** Every commit of the pass must go through this. */
  guard: CommitGuard;
  /** To be asked before each part of the request. False leaves that part to a later step. */
  mayStart(position: number): Promise<boolean>;
}

export interface WorkerParts {
  records: JobRecords;
  runtime: Runtime;
  kinds(guard: CommitGuard): readonly JobKind[];
  /** Throws unless the job's user, if it has one, may still do this stage's work. */
  assertAllowed?(record: Pick<JobRecord, 'id' | 'user'>, stage: Stage): Promise<void>;
  /** `planId` goes into the names of the data files that are stored through the table. */
  open(
    table: Stage['tables'][string],
    worker: Pick<Pass, 'guard' | 'signal'>,
    planId?: string,
  ): Promise<JobTable>;
  /** Closes a plan's ledger, and deletes the plan's files that are in no commit. */
  retire(planId: string): Promise<void>;
  /** Makes sure that an entry cannot land later, and says whether it has landed. */
  fenceOff(commit: PendingCommit): Promise<boolean>;
  /** Does what a request asks, and returns its result or `HANDED_OVER`. A part that has committed must not commit again. */
  perform(record: JobRecord, pass: Pass): Promise<unknown>;
  /** Adds to the error of a plan's task or commit which part of the request that plan is for. */
  placeError?(record: JobRecord, error: SiltError): Promise<SiltError>;
  onFailure(record: JobRecord): void;
}
