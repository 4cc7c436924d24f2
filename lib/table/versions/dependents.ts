// Stores a hint beside a table for each clone or derived table that depends on it. A hint may outlive its dependent.
import { toArray } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { sha256 } from '../../base/hash.ts';
import { documentBytes, StoredDocument } from '../../storage/document.ts';
import type { Table } from '../table.ts';

export const DEPENDENTS = '_silt/dependents/';

export interface Dependent {
  kind: 'clone' | 'deep clone' | 'derived';
  /** `schema.table` */
  table: string;
  /** Its `metaData.id`. */
  tableId: string;
  /** The version of the source whose files a clone reads. */
  version: number;
  /** A clone is committed after this version of its own log. */
  after?: number;
}

export interface DependentHint extends Dependent {
  key: string;
  modifiedMs: number;
}

export function addDependent({ log }: Table, dependent: Dependent): Promise<void> {
  const bytes = documentBytes(dependent);
  return log.store.put(DEPENDENTS + sha256(bytes), bytes);
}

export async function dependentHints(
  { log: { store } }: Table,
  kinds: Dependent['kind'][] = ['clone', 'deep clone'],
): Promise<DependentHint[]> {
  const hints = await inParallel(await toArray(store.list(DEPENDENTS)), async ({ key, modifiedMs }) => {
    const remedy = 'It names a table that depends on this one; delete it if there is none.';
    const dependent = await new StoredDocument<Dependent>(store, key, remedy).read();
    return dependent ? [{ ...dependent, key, modifiedMs }] : [];
  });
  return hints.flat().filter(({ kind }) => kinds.includes(kind));
}
