import type { Source } from '../source.ts';

/** Ids, and the attributes of products and tags, which are `2` in one month and `N/A` in the next. */
const TEXT_COLUMN = /(account_?id|invoice_?id|resource_?id)$|^(product|resource_?tags|cost_?category)[/_]/i;

/** A part of a Cost and Usage Report, which has columns for just the products and tags of its month. */
export function asCostReport(source: Source): Source {
  const columns = source.columns.map((column) =>
    !column.type && TEXT_COLUMN.test(column.header) ? { ...column, statedType: 'string' as const } : column,
  );
  return { ...source, columns, hasOptionalColumns: true };
}
