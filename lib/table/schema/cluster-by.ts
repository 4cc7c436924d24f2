// CLUSTER BY names the columns that OPTIMIZE orders a table by. It moves no row itself.
import { SiltError } from '../../base/errors.ts';
import type { DomainMetadata } from '../../protocol/actions.ts';
import { CLUSTERING_DOMAIN, clusteringDomain } from '../../protocol/clustering.ts';
import { type Definition, protocolFor, withFeature } from '../../protocol/features.ts';
import type { Alteration } from './alter.ts';
import { orderColumns } from './order-columns.ts';

/** Spark's limit. Each further column takes from what the others let a query skip. */
const MAX_COLUMNS = 4;

export function clustered(definition: Definition, paths: readonly string[][]): [Definition, DomainMetadata] {
  const { metadata, schema } = definition;
  if (metadata.partitionColumns.length > 0)
    throw new SiltError(
      'invalid_schema',
      'A table is partitioned or clustered, not both. To order the files within its partitions, use OPTIMIZE … ZORDER BY.',
    );
  if (paths.length > MAX_COLUMNS)
    throw new SiltError(
      'invalid_schema',
      `CLUSTER BY takes at most ${MAX_COLUMNS} columns. Keep those that queries filter on most.`,
    );
  const protocol = ['domainMetadata', 'clustering'].reduce(withFeature, protocolFor(definition));
  const columns = orderColumns(definition, paths, 'CLUSTER BY');
  return [{ protocol, metadata, schema }, clusteringDomain(columns.map(({ physicalPath }) => physicalPath))];
}

/** With no columns, the table is no longer ordered. */
export function clusteringChange(paths: string[][]): Alteration {
  return {
    operation: 'CLUSTER BY',
    parameters: { newClusteringColumns: paths.map((path) => path.join('.')).join(',') },
    apply(_, snapshot) {
      const held = snapshot.domains.get(CLUSTERING_DOMAIN);
      if (!held && paths.length === 0) return snapshot;
      const [definition, domainMetadata] = clustered(snapshot, paths);
      if (held?.configuration === domainMetadata.configuration) return snapshot;
      // Naming the metadata orders it with a DROP COLUMN, which must see the new columns.
      return { ...definition, actions: [{ metaData: snapshot.metadata }, { domainMetadata }] };
    },
  };
}
