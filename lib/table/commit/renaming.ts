// A log that a rename has marked takes no commit but the rename's own.
import { SiltError } from '../../base/errors.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { renameIdOf } from '../../protocol/properties/properties.ts';

/** A write met a rename before it committed anything. It can start over once its name is resolved again. */
export class BeingRenamed extends SiltError {}

export function assertNotRenaming(snapshot: Snapshot | undefined): void {
  if (!snapshot || renameIdOf(snapshot.metadata) === undefined) return;
  throw new BeingRenamed(
    'name_changed',
    `A rename is using the name ${snapshot.name}. Nothing was written; try again.`,
  );
}
