import type { Source } from '../source.ts';
import { awsExportOf } from './paths.ts';

/** Ids, and the attributes of products and tags, which are `2` in one month and `N/A` in the next. */
const TEXT_COLUMN = /(account_?id|invoice_?id|resource_?id)$|^(product|resource_?tags|cost_?category)[/_]/i;

/** A Cost and Usage Report has columns for just the products and tags of its month. Any other file is left as it is. */
export function asCostReport(source: Source, file: string): Source {
  if (awsExportOf(file)?.kind !== 'cost report') return source;
  const columns = source.columns.map((column) =>
    !column.type && TEXT_COLUMN.test(column.header) ? { ...column, statedType: 'string' as const } : column,
  );
  return { ...source, columns, hasOptionalColumns: true };
}
