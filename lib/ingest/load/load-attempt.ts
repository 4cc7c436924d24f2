// The types that the steps of a load hand to each other.
import type { Session } from '../../engine/session.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Change } from '../../table/commit/change.ts';
import type { Written } from '../../table/commit/transact.ts';
import type { Table } from '../../table/table.ts';
import type { BadRowsTable } from '../quarantine/bad-rows.ts';
import type { LoadJob } from '../split/load-job.ts';
import type { HeadStart } from './head-start.ts';
import type { Outcomes } from './outcomes.ts';
import type { Target } from '../schema/plan.ts';
import type { ContentFile } from './content.ts';
import type { Input } from '../schema/input.ts';
import type { OpenReceipt } from './open-receipt.ts';
import type { SiltError } from '../../base/errors.ts';
import type { StagedRows } from '../convert/stage.ts';
import type { Add } from '../../protocol/actions.ts';
import type { BadRow } from '../quarantine/split-bad-rows.ts';

/** One attempt at a commit of files, from one version of the table. */
export interface LoadAttempt {
  session: Session;
  table: Table;
  base: Snapshot | undefined;
  target: Target;
  outcomes: Outcomes;
  /** None of the change's new files is older than `beganMs`. It gives undefined if the change lost to a conflict. */
  commit(change: Change, beganMs: number, uploader: string | undefined): Promise<Written | undefined>;
  /** Set where the table quarantines rows. */
  badRows?: BadRowsTable;
  headStart?: HeadStart;
  /** Set in a job. */
  job?: LoadJob;
  /** Whether a job can take the files, if they bring too much work. */
  mayHandOver?: boolean;
}

export interface StagedPart extends ContentFile {
  /** Absent for a file of no bytes among others, which Spark writes for an empty partition. */
  input?: Input;
  fault?: SiltError;
  /** Its fault is that it is not all there, which is no single row's. */
  isUnfilled?: boolean;
  badRows: BadRow[];
}

export interface StagedDeliveries {
  written: StagedRows;
  /** The files that are sound, oldest first. */
  parts: Map<OpenReceipt, StagedPart[]>;
  /** The data files of a split file, which its tasks have stored. */
  stored?: { adds: Add[]; ingestedMs: number };
}
