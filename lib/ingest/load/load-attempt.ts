import type { Session } from '../../engine/session.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Change } from '../../table/commit/change.ts';
import type { Written } from '../../table/commit/transact.ts';
import type { Table } from '../../table/table.ts';
import type { BadRowsTable } from '../quarantine/bad-rows.ts';
import type { OpenReceipts } from './open-receipts.ts';
import type { Target } from '../schema/plan.ts';

/** One attempt at a commit of files, from one version of the table. */
export interface LoadAttempt {
  session: Session;
  table: Table;
  base: Snapshot | undefined;
  target: Omit<Target, 'cannotWiden'>;
  openReceipts: OpenReceipts;
  /** None of the change's new files is older than `beganMs`. It gives undefined if the change lost to a conflict. */
  commit(change: Change, beganMs: number, uploader: string | undefined): Promise<Written | undefined>;
  /** Set where the table quarantines rows. */
  badRows?: BadRowsTable;
}
