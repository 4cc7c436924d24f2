// The tables that were filled from a purged one by a query, as their histories tell. Their columns may be
// anything, so a purge can only name them.
import type { Resolver } from '../../catalog/resolver.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { DERIVATION } from '../../protocol/properties/properties.ts';
import { tableOfSource } from '../../table/commit/change.ts';
import type { Table } from '../../table/table.ts';
import { entriesFrom } from '../vacuum/named-files.ts';
import { unlessUnreadable } from './past-files.ts';
import { forwardedFolders } from '../../table/scan/forwarding.ts';

/** Each table that this one took rows from, as `name@version` of the last time. A derived table's definition says that instead. */
export async function copiedFrom({ log }: Table, latest: Snapshot): Promise<Map<string, string>> {
  if (DERIVATION in latest.metadata.configuration) return new Map();
  const sources = (await log.readCommits(await entriesFrom(latest, 0))).flatMap(
    ({ addsData, commitInfo }) => {
      const { operation, siltSources = [] } = commitInfo ?? {};
      // A delete may read another table, but keeps nothing of it. A purge repeats the sources of the history that it ends.
      return operation === 'PURGE' || (addsData && operation !== 'DELETE') ? siltSources : [];
    },
  );
  return new Map(sources.map((source) => [tableOfSource(source), source]));
}

/** The tables that took rows from one of these, or from such a copy. */
export async function queryCopiesOf(resolver: Resolver, names: readonly string[]): Promise<string[]> {
  const copies = new Map<string, string[]>();
  const formerNames = new Map<string, string[]>();
  for (const table of await resolver.all()) {
    // A history names its sources as they were called at the time.
    for (const folder of await forwardedFolders(
      resolver.storage.tables,
      `${table.name.replace('.', '/')}/`,
    )) {
      const name = folder.slice(0, -1).replace('/', '.');
      formerNames.set(name, [...(formerNames.get(name) ?? []), table.name]);
    }
    const sources = await table.log
      .latest()
      .then(async (latest) => (latest ? [...(await copiedFrom(table, latest)).keys()] : []))
      .catch(unlessUnreadable);
    for (const source of sources === true ? [] : sources)
      copies.set(source, [...(copies.get(source) ?? []), table.name]);
  }
  const reached = new Set(names);
  for (const name of reached)
    for (const source of [name, ...(formerNames.get(name) ?? [])])
      for (const copy of copies.get(source) ?? []) reached.add(copy);
  return [...reached].filter((name) => !names.includes(name));
}
