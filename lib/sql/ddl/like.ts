// CREATE TABLE … LIKE makes an empty table with another's definition.
import type { Resolver } from '../../catalog/resolver.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { CLUSTERING_DOMAIN } from '../../protocol/clustering.ts';
import { propertyRules } from '../../protocol/properties/property-registry.ts';
import { struct } from '../../protocol/schema/schema.ts';
import { transact, type WriteOptions, type Written } from '../../table/commit/transact.ts';
import { creation, keptAsItIs } from '../../table/schema/create.ts';
import { startingOver } from '../../table/schema/definition.ts';
import { live } from '../../table/table.ts';
import { cloneDefinition } from '../../table/versions/clone.ts';
import { HIGH_WATER_MARK } from '../../table/write/filled-columns.ts';
import type { CreateLike } from '../parse/tables.ts';

/** Leaves out what describes the rows, such as the last identity value or how far an import has come. */
function asIfEmpty(source: Snapshot): Snapshot {
  const schema = struct(
    source.schema.fields.map(({ metadata: { [HIGH_WATER_MARK]: _, ...metadata }, ...column }) => ({
      ...column,
      metadata,
    })),
  );
  const settings = Object.entries(source.metadata.configuration).filter(
    ([key]) => !key.startsWith('silt.') || propertyRules(key).type,
  );
  const configuration = Object.fromEntries(settings);
  return {
    ...source,
    schema,
    metadata: { ...source.metadata, schemaString: JSON.stringify(schema), configuration },
  };
}

export async function createLike(
  statement: CreateLike,
  resolver: Resolver,
  options: WriteOptions,
): Promise<Written> {
  const table = await resolver.resolve(statement.name, 'create');
  return transact(table, options, async (base, commit) => {
    const kept = keptAsItIs(table, base, statement);
    if (kept) return kept;
    const { latest: source } = await resolver.readTable(statement.source);
    const clustering = source.domains.get(CLUSTERING_DOMAIN);
    const change = {
      ...creation(base, cloneDefinition(table, base, asIfEmpty(source), statement)),
      actions: startingOver(base, clustering ? [clustering] : []),
      readsFiles: base !== undefined && !live(base),
    };
    return table.engine.withSession(options.signal, (session) => commit(session, change));
  });
}
