// Makes an earlier version the newest again, by the files in which the two differ.
import type { Session } from '../../engine/session.ts';
import { liveFiles } from '../../log/file-list.ts';
import { isMark } from '../../log/horizon.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import type { Action } from '../../protocol/actions.ts';
import { assertWritable, withFeaturesOf } from '../../protocol/features.ts';
import { withUndone } from '../../receipts/ended-loads.ts';
import type { Change } from '../commit/change.ts';
import { domainActions, inPlaceOf } from '../schema/definition.ts';
import { fileChanges } from '../commit/file-changes.ts';
import { withIdentityMarks } from '../write/filled-columns.ts';
import { holdVersion } from './kept-versions.ts';
import { assertWhole } from '../check/stored-files.ts';
import { type AsOf, mustExist, snapshotAt, type Table, undropped } from '../table.ts';
import { transact, type WriteOptions, type Written } from '../commit/transact.ts';

/** Each stream goes back to its position, so that it writes the undone rows again. */
function rewound(base: Snapshot, target: Snapshot): Action[] {
  const txns = [...base.txns.values()]
    .filter(({ appId, version }) => !isMark(appId) && target.txns.get(appId)?.version !== version)
    .map(({ appId }) => ({ txn: target.txns.get(appId) ?? { appId, version: -1 } }));
  return [...txns, ...domainActions(base, [...target.domains.values()])];
}

/** The change that takes `base` back to `target`. */
export async function restoration(
  session: Session,
  table: Table,
  base: Snapshot,
  target: Snapshot,
): Promise<Change> {
  const hold = holdVersion(base, target.version, table.runtime.now());
  await assertWhole(session, target);
  const { lines, after, added, removed } = await fileChanges(
    session,
    table,
    base,
    await liveFiles(session, target),
  );
  // Another engine may have dropped a feature since, which the old files need.
  const protocol = withFeaturesOf(base.protocol, target.protocol);
  const definition = withIdentityMarks(inPlaceOf(base, { ...target, protocol }), base);
  assertWritable(table.name, definition);
  return {
    operation: 'RESTORE',
    parameters: { version: String(target.version) },
    definition,
    lines,
    actions: [hold, ...rewound(base, target)],
    readsFiles: true,
    metrics: {
      tableSizeAfterRestore: after.bytes,
      numOfFilesAfterRestore: after.count,
      numRemovedFiles: removed.count,
      numRestoredFiles: added.count,
      removedFilesSize: removed.bytes,
      restoredFilesSize: added.bytes,
    },
  };
}

/** `amend` gives the version to restore with whatever of its definition must not go back. */
export function restoreTable(
  table: Table,
  asOf: AsOf,
  options: WriteOptions,
  amend: (session: Session, target: Snapshot, latest: Snapshot) => Promise<Snapshot>,
): Promise<Written> {
  return transact(table, options, async (base, commit) => {
    const latest = mustExist(table, base);
    const target = undropped(await snapshotAt(table, latest, asOf));
    return table.engine.withSession(options.signal, async (session) => {
      const change = await restoration(session, table, latest, await amend(session, target, latest));
      return commit(session, {
        ...change,
        definition: withUndone(change.definition, target.version + 1, latest.version),
      });
    });
  });
}
