// Makes empty commits that keep another writer's entry out of the log, however long it has been on its way.
import type { PendingCommit } from '../../log/commit-guard.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Definition } from '../../protocol/features.ts';
import { DROPPED_AT } from '../../protocol/properties/properties.ts';
import { struct } from '../../protocol/schema/schema.ts';
import { isBeingCreated } from './creators.ts';
import { newDefinition, withConfiguration } from '../schema/definition.ts';
import { live, type Table } from '../table.ts';
import { transact } from './transact.ts';

/** This definition of an already dropped table takes version 0 from a writer that was creating the table. */
function neverCreated(table: Table): Definition {
  return withConfiguration(newDefinition(table, undefined, { schema: struct([]) }), { [DROPPED_AT]: '0' });
}

/** Takes the next version with an empty commit, if it `isNeeded`, so that an entry on its way there loses. */
async function fence(
  table: Table,
  operation: string,
  isNeeded: (latest: Snapshot | undefined) => boolean,
  { restarts = false } = {},
): Promise<void> {
  await table.logStore.finishClaims(table.log);
  await transact(table, {}, async (latest, commit) => {
    if (!isNeeded(latest)) return { version: latest?.version ?? -1, rows: 0 };
    // Metadata, even unchanged, makes a writer start over instead of trying for the next version.
    const actions = restarts && latest ? [{ metaData: latest.metadata }] : [];
    const change = { operation, definition: latest ?? neverCreated(table), actions };
    return table.engine.withSession(undefined, (session) => commit(session, change));
  });
}

/** Settles an entry whose writer has gone silent, but may only have paused, and says whether it is in the log. */
export async function fenceOff(table: Table, { version, txnId }: PendingCommit): Promise<boolean> {
  await fence(table, 'CANCEL JOB', (latest) => (latest?.version ?? -1) === version - 1);
  return (await table.log.readCommit(version))?.commitInfo?.txnId === txnId;
}

/** Keeps out a clone that was to follow the version `after`, and whose writer has gone silent. */
export async function fenceOffClone(table: Table, after: number): Promise<void> {
  await fence(table, 'CANCEL CLONE', (latest) => (latest?.version ?? -1) === after, { restarts: true });
}

/** Call this once a view or a registration has taken the name. Afterwards a table either exists or will see that. */
export async function fenceOffCreators(place: Table): Promise<void> {
  if (await isBeingCreated(place)) await fence(place, 'RESERVE NAME', (latest) => !live(latest));
}
