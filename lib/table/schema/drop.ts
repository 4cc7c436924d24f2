// DROP removes every file in a commit, so no version number is ever used twice and UNDROP is a restore.
import { SiltError } from '../../base/errors.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { DROPPED_AT } from '../../protocol/properties/properties.ts';
import type { Change } from '../commit/change.ts';
import { withConfiguration } from './definition.ts';
import { assertKept } from '../versions/kept-versions.ts';
import { restoration } from '../versions/restore.ts';
import { assertNotRenamed, assertNoView, live, mustExist, type Table } from '../table.ts';
import { transact, type WriteOptions, type Written } from '../commit/transact.ts';

export function dropping(snapshot: Snapshot): Change {
  const { 'delta.appendOnly': _, ...configuration } = snapshot.metadata.configuration;
  const definition = withConfiguration(snapshot, {
    ...configuration,
    [DROPPED_AT]: String(snapshot.version + 1),
  });
  return { operation: 'DROP TABLE', definition, removesAll: true, readsFiles: true };
}

export function dropTable(table: Table, ifExists: boolean, options: WriteOptions): Promise<Written> {
  return transact(table, options, async (base, commit) => {
    assertNoView(table);
    if (ifExists && !live(base)) return { version: base?.version ?? -1, rows: 0 };
    const snapshot = mustExist(table, base);
    if (table.location !== undefined)
      throw new SiltError('commit_timeout', `${table.name} was registered meanwhile. Try again.`);
    return table.engine.withSession(options.signal, (session) => commit(session, dropping(snapshot)));
  });
}

export function undropTable(table: Table, options: WriteOptions): Promise<Written> {
  return transact(table, options, async (base, commit) => {
    assertNoView(table);
    if (!base) throw new SiltError('table_not_found', `No table ${table.name} was dropped.`);
    assertNotRenamed(base);
    if (live(base)) throw new SiltError('table_exists', `The table ${table.name} is not dropped.`);
    const version = Number(base.metadata.configuration[DROPPED_AT]) - 1;
    assertKept(base, version);
    const before = await table.log.at(version, base);
    return table.engine.withSession(options.signal, async (session) =>
      commit(session, { ...(await restoration(session, table, base, before)), operation: 'UNDROP TABLE' }),
    );
  });
}
