// A table takes its name by a commit, and a view or a registered table by a note, so no one write decides between
// them. A creator leaves a marker and then looks for a note; a note's writer writes it and then looks for markers.
// So at least one of them sees the other.
import { toArray } from '../../base/collections.ts';
import type { Table } from '../table.ts';

const FOLDER = '_silt/creating/';

/** Call this before each entry that would create the table. It throws if the name is taken. */
export async function announceCreation(table: Table, id: string): Promise<void> {
  await table.log.store.put(FOLDER + id, Buffer.alloc(0));
  await table.assertNameIsFree();
}

/** A marker that is left behind only costs a later view an empty commit. */
export function endCreation({ log }: Table, id: string): Promise<void> {
  return log.store.delete([FOLDER + id]).catch(() => undefined);
}

export async function isBeingCreated({ log }: Table): Promise<boolean> {
  return (await toArray(log.store.list(FOLDER))).length > 0;
}
