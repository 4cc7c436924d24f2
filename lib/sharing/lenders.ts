// A log can name any file, so a file outside the table's folder is handed out only on its owner's word.
import { inParallel } from '../base/concurrency.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { rootOf } from '../storage/folder-or-bucket.ts';
import { dependentHints } from '../table/versions/dependents.ts';
import { liesUnder } from '../table/scan/file-urls.ts';
import type { Table } from '../table/table.ts';

/** Whether `source` has noted a shallow clone that is this table, or that this table was cloned from in turn. */
async function lendsTo(
  resolver: Resolver,
  source: Table,
  snapshot: Snapshot,
  seen = new Set<string>(),
): Promise<boolean> {
  seen.add(source.name);
  const hints = await dependentHints(source, ['clone']);
  if (hints.some(({ table, tableId }) => table === snapshot.name && tableId === snapshot.metadata.id))
    return true;
  for (const { table } of hints) {
    if (seen.has(table) || table === snapshot.name) continue;
    if (await lendsTo(resolver, await resolver.resolve(table, 'read'), snapshot, seen)) return true;
  }
  return false;
}

/** Those of `urls` that lie neither under the table's root nor under that of a table that it was cloned from. */
export async function strayFiles(
  resolver: Resolver,
  snapshot: Snapshot,
  urls: readonly string[],
): Promise<Set<string>> {
  const borrowed = urls.filter((url) => !liesUnder(rootOf(snapshot.store), url));
  const owners = (borrowed.length > 0 ? await resolver.all() : []).filter(({ log }) => {
    const root = rootOf(log.store);
    return borrowed.some((url) => url.startsWith(root));
  });
  const roots = await inParallel(owners, async (owner) =>
    (await lendsTo(resolver, owner, snapshot)) ? [rootOf(owner.log.store)] : [],
  );
  const lent = roots.flat();
  return new Set(borrowed.filter((url) => !lent.some((root) => liesUnder(root, url))));
}
