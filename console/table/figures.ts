// Each column's nulls, range and distinct count. All are exact: what is not known is left blank, and never estimated.
import { useQuery } from '@tanstack/react-query';
import { useState } from 'react';
import { identifier } from '../../lib/base/quote.ts';
import type { ColumnFigures, ColumnStatistics } from '../../lib/lake/table/column-statistics.ts';
import type { ColumnInfo } from '../../lib/table/describe.ts';
import { ask, tablePath } from '../api/client.ts';
import type { Detail } from '../api/queries.ts';
import { cellsOf, type Versions } from '../api/result.ts';
import { quoted, runQuery } from '../api/sql.ts';

/** A table within both of these is read without asking. */
const SMALL_BYTES = 32 * 2 ** 20;
const SMALL_CELLS = 10_000_000;
/** Each distinct count takes memory of its own. */
const COLUMNS_PER_QUERY = 16;

export function hasOrder({ type }: ColumnInfo): boolean {
  return !/^(struct|array|map|binary|variant|void)/.test(type);
}

async function countFigures(detail: Detail, signal: AbortSignal): Promise<ColumnFigures[]> {
  const figures: ColumnFigures[] = [];
  // Every query reads the same version, also of the tables under a view.
  let versions: Versions | undefined = { [detail.name]: { id: detail.id, version: detail.version } };
  for (let from = 0; from < detail.columns.length; from += COLUMNS_PER_QUERY) {
    const columns = detail.columns.slice(from, from + COLUMNS_PER_QUERY);
    const values = columns.flatMap((column) => {
      const name = identifier(column.name);
      const range = hasOrder(column) ? [`min(${name})`, `max(${name})`] : ['NULL', 'NULL'];
      return [`count(*) - count(${name})`, ...range, `count(DISTINCT ${name})`];
    });
    const sql = `SELECT ${values.map((value, at) => `${value} AS figure_${at}`).join(', ')} FROM ${quoted(detail.name)}`;
    const result = await runQuery(sql, 1, { signal, versions });
    const cells = cellsOf(result, 0);
    ({ versions } = result);
    for (const [at, { name }] of columns.entries()) {
      const [nulls = null, min = null, max = null, distinct = null] = cells.slice(at * 4);
      figures.push({ name, nulls, min, max, distinct });
    }
  }
  return figures;
}

export interface Figures {
  byName: Map<string, ColumnFigures>;
  /** The version that they are of. */
  version: number | undefined;
  isSmall: boolean;
  /** The rows were read, so a figure that is null has no value, as with the range of an empty column. */
  isCounted: boolean;
  isCounting: boolean;
  error: Error | null;
  count: () => void;
  stop: () => void;
}

/** A large table shows what its log says, until it is asked to count. A view, whose cost is unknown, shows nothing. */
export function useFigures(detail: Detail): Figures {
  const { name, id, version, format, sizeInBytes, numRecords, columns } = detail;
  const isSmall =
    format === 'delta' && sizeInBytes <= SMALL_BYTES && (numRecords ?? 0) * columns.length <= SMALL_CELLS;
  // A commit must not start a large count again, nor throw one away.
  const [asked, setAsked] = useState<{ detail: Detail; atMs: number }>();
  const target = isSmall ? detail : asked?.detail;
  const counted = useQuery({
    queryKey: ['figures', name, target?.id, target?.version, isSmall || asked?.atMs],
    queryFn: ({ signal }) => countFigures(target ?? detail, signal),
    enabled: target !== undefined,
    staleTime: Infinity,
    meta: { isFixed: true },
  });
  const logged = useQuery({
    queryKey: ['statistics', name, id, version],
    queryFn: ({ signal }) => ask<ColumnStatistics>(tablePath(name, '/statistics'), { signal }),
    enabled: !isSmall && format === 'delta',
  });
  const figures = counted.data ?? (isSmall ? undefined : logged.data?.columns) ?? [];
  return {
    byName: new Map(figures.map((column) => [column.name, column])),
    version: counted.data ? target?.version : logged.data?.version,
    isSmall,
    isCounted: counted.data !== undefined,
    isCounting: counted.isFetching,
    error: counted.error ?? logged.error,
    count: () => setAsked({ detail, atMs: Date.now() }),
    stop: () => setAsked(undefined),
  };
}
