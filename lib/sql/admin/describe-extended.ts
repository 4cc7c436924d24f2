// DESCRIBE EXTENDED lists a table's columns and then its details, in the same rows, as Spark does.
import type { TableName } from '../../catalog/names.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { Listing } from '../../formats/output/result.ts';
import { detailOf } from '../../pipelines/lineage.ts';
import { present } from '../../base/collections.ts';
import { derivationOf } from '../../pipelines/derivation.ts';
import { DERIVATION } from '../../protocol/properties/properties.ts';
import { columnsOfName } from '../../query/query-columns.ts';
import { describeColumns } from '../../table/describe.ts';

export async function describeExtended(resolver: Resolver, name: TableName): Promise<Listing<object>> {
  const resolved = await resolver.read(name);
  const { columns, rows } = describeColumns(await columnsOfName(resolver, name, resolved));
  const detail = present((await detailOf(resolver, resolved)).rows[0]);
  const derivation = derivationOf(resolved.latest);
  const properties = Object.entries(detail.properties).filter(([key]) => key !== DERIVATION);
  const plainType = resolved.table.location === undefined ? 'MANAGED' : 'EXTERNAL';
  const details = {
    Name: detail.name,
    Type: resolved.table.view ? 'VIEW' : (derivation?.kind.toUpperCase() ?? plainType),
    Comment: detail.description,
    'View Text': detail.viewText ?? detail.query,
    Version: detail.version,
    'Created Time': detail.createdAt,
    'Last Modified': detail.lastModified,
    ...(!resolved.table.view && {
      Location: detail.location,
      Provider: 'delta',
      'Partition Columns': detail.partitionColumns.join(', '),
      'Clustering Columns': detail.clusteringColumns.join(', '),
      Files: detail.numFiles,
      Bytes: detail.sizeInBytes,
      Rows: detail.numRecords,
      'Table Properties': `[${properties.map(([key, value]) => `${key}=${value}`).join(',')}]`,
    }),
  };
  const lines = Object.entries(details).filter(([, value]) => (value ?? '') !== '');
  return {
    columns,
    rows: [
      ...rows,
      ...[['', ''], ['# Detailed Table Information', ''], ...lines].map(([key, value]) => ({
        col_name: key,
        data_type: String(value),
      })),
    ],
  };
}
