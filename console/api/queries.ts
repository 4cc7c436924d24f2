// What the pages read. Only the catalog, running work and what makes no commit are polled: a new version in the catalog renews the rest.
import {
  keepPreviousData,
  QueryClient,
  useMutation,
  type UseMutationResult,
  useQuery,
  type UseQueryResult,
} from '@tanstack/react-query';
import type { TableEntry } from '../../lib/catalog/search.ts';
import type { Problem } from '../../lib/lake/status/problem.ts';
import type { DerivedState } from '../../lib/pipelines/lineage.ts';
import type { ColumnInfo, TableDetail } from '../../lib/table/describe.ts';
import { ask, list, tablePath, withQuery } from './client.ts';

/** Each look reads every table's receipts. */
const PROBLEMS_POLL_MS = 60_000;
const CATALOG_POLL_MS = 10_000;

export type Detail = TableDetail & Partial<DerivedState> & { columns: ColumnInfo[] };

export const queryClient = new QueryClient({
  defaultOptions: {
    // A lake on this machine answers whether or not the browser is online.
    queries: { retry: false, staleTime: 2000, networkMode: 'always' },
    mutations: { networkMode: 'always' },
  },
});

export function refreshAll(): Promise<void> {
  return queryClient.invalidateQueries({ predicate: ({ meta }) => !meta?.isFixed });
}

export function nameOf({ schema, name }: TableEntry): string {
  return `${schema}.${name}`;
}

export function useCatalog(search = ''): UseQueryResult<TableEntry[]> {
  return useQuery({
    queryKey: ['catalog', search],
    queryFn: ({ signal }) => list<TableEntry>(withQuery('/v1/tables', { q: search }), { signal }),
    placeholderData: keepPreviousData,
    refetchInterval: CATALOG_POLL_MS,
  });
}

export function fetchDetail(table: string, signal?: AbortSignal): Promise<Detail> {
  return ask<Detail>(tablePath(table), { signal });
}

/** Reads `path`, and again whenever `version` changes. What was read stays on the page meanwhile, as it does when only the query string changes. */
export function useRead<T>(
  path: string,
  version?: unknown,
  pollMs?: (data: T | undefined) => number | false,
): UseQueryResult<T> {
  return useQuery<T>({
    refetchInterval: ({ state }) => pollMs?.(state.data) ?? false,
    queryKey: [path, version],
    queryFn: ({ signal }) => ask<T>(path, { signal }),
    placeholderData: (previous, query) =>
      String(query?.queryKey[0]).split('?')[0] === path.split('?')[0] ? previous : undefined,
  });
}

/** The rows of a SHOW statement. They are polled, unless a `version` tells when they change. */
export function useListing<T>(sql: string, { version }: { version?: unknown } = {}): UseQueryResult<T[]> {
  return useQuery({
    queryKey: ['listing', sql, version],
    queryFn: ({ signal }) => list<T>('/v1/query', { method: 'POST', json: { sql }, signal }),
    refetchInterval: version === undefined && CATALOG_POLL_MS,
  });
}

/** Changes with every commit in the lake. */
export function useLakeVersion(): string | undefined {
  return useCatalog()
    .data?.map(({ version }) => version)
    .join();
}

export function useProblems(): UseQueryResult<Problem[]> {
  return useQuery({
    queryKey: ['problems'],
    queryFn: ({ signal }) => list<Problem>('/v1/status', { signal }),
    refetchOnMount: 'always',
    refetchInterval: PROBLEMS_POLL_MS,
  });
}

/** Something that changes the lake. Even one that fails may have done so. */
export function useAction<T, Input = void>(
  action: (input: Input) => Promise<T>,
): UseMutationResult<T, Error, Input> {
  return useMutation({ mutationFn: action, onSettled: () => void refreshAll() });
}
