// Stores a hint beside a table for each clone or derived table that depends on it. A hint may outlive its dependent.
import { toArray } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { sha256 } from '../../base/hash.ts';
import type { Metadata } from '../../protocol/actions.ts';
import { documentBytes, StoredDocument } from '../../storage/document.ts';
import { isRemote } from '../../storage/folder-or-bucket.ts';
import type { Table } from '../table.ts';

export const DEPENDENTS = '_silt/dependents/';
/** In a bucket, this is written anew after each hint. Reading it costs a twelfth of listing them. */
const STAMP = '_silt/dependents-stamp';
const LIST_AGAIN_MS = 600_000;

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

/** The last listing of a table's hints. A rename copies hints with no stamp, but it also changes the metadata. */
const listings = new WeakMap<Metadata, { stamp?: string; atMs: number; hints: DependentHint[] }>();

export async function addDependent({ log: { store }, runtime }: Table, dependent: Dependent): Promise<void> {
  const bytes = documentBytes(dependent);
  await store.put(DEPENDENTS + sha256(bytes), bytes);
  if (isRemote(store)) await store.put(STAMP, Buffer.from(runtime.uuid()));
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

/**
 * The hints of derived tables, for the work after each commit. A bucket's are listed again only if one was added.
 * Whatever deletes data asks `dependentHints` instead.
 */
export async function derivedHints(table: Table): Promise<DependentHint[]> {
  const { store, held } = table.log;
  if (!held || !isRemote(store)) return dependentHints(table, ['derived']);
  const [atMs, stamp] = [table.runtime.now(), (await store.get(STAMP))?.bytes.toString()];
  const last = listings.get(held.metadata);
  if (last && last.stamp === stamp && atMs - last.atMs < LIST_AGAIN_MS) return last.hints;
  const hints = await dependentHints(table, ['derived']);
  listings.set(held.metadata, { stamp, atMs, hints });
  return hints;
}
