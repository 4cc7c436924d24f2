import type { PendingCommit } from '../log/commit-guard.ts';
import type { Definition } from '../protocol/features.ts';
import { DROPPED_AT } from '../protocol/properties.ts';
import { struct } from '../protocol/schema.ts';
import { newDefinition, withConfiguration } from './definition.ts';
import type { Table } from './table.ts';
import { transact } from './transact.ts';

/** What takes version 0 from a writer that was creating the table. */
function neverCreated(table: Table): Definition {
  return withConfiguration(newDefinition(table, undefined, { schema: struct([]) }), { [DROPPED_AT]: '0' });
}

/**
 * Settles an entry whose writer has gone silent, and says whether it is in the log. If its version is still free,
 * an empty commit takes it, so that a writer who has only paused loses.
 */
export async function fenceOff(table: Table, { version, txnId }: PendingCommit): Promise<boolean> {
  await table.publisher.finishClaims(table.log);
  await transact(table, {}, async (latest, commit) => {
    const base = latest?.version ?? -1;
    if (base !== version - 1) return { version: base, rows: 0 };
    const change = { operation: 'CANCEL JOB', definition: latest ?? neverCreated(table) };
    return table.engine.withSession(undefined, (session) => commit(session, change));
  });
  return (await table.log.readCommit(version))?.commitInfo?.txnId === txnId;
}
