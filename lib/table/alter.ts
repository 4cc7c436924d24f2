import type { Configuration } from '../protocol/actions.ts';
import { withConfiguration } from './definition.ts';
import { mustExist, type Table } from './table.ts';
import { transact, type WriteOptions, type Written } from './transact.ts';

/** Sets and unsets properties, which the caller has validated. */
export function alterProperties(
  table: Table,
  set: Configuration,
  unset: readonly string[],
  options: WriteOptions,
): Promise<Written> {
  return transact(table, options, (base, commit) => {
    const snapshot = mustExist(table, base);
    const kept = Object.entries(snapshot.metadata.configuration).filter(([key]) => !unset.includes(key));
    const change = {
      operation: unset.length > 0 ? 'UNSET TBLPROPERTIES' : 'SET TBLPROPERTIES',
      parameters: { properties: JSON.stringify(unset.length > 0 ? unset : set) },
      definition: withConfiguration(snapshot, { ...Object.fromEntries(kept), ...set }),
    };
    return table.engine.withSession(options.signal, (session) => commit(session, change));
  });
}
