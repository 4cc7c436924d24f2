import type { Session } from '../../engine/session.ts';
import type { Contention } from '../../log/lease.ts';
import type { Snapshot } from '../../log/snapshot.ts';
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
  contention: Contention;
  /** Set where the table quarantines rows. */
  badRows?: BadRowsTable;
  userName?: string;
}
