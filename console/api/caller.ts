// Who is using the console. Rights decide here only which buttons are offered: the server checks every request.
import { useQuery, type UseQueryResult } from '@tanstack/react-query';
import type { Privilege } from '../../lib/catalog/rights/users.ts';
import { list, send } from './client.ts';
import { queryClient } from './queries.ts';

export interface Caller {
  name: string | null;
  /** Null for the lake's owner. */
  userId: string | null;
  /** As the server names it, such as `aws:Siltlake`. */
  lake: string;
}

export interface Grant {
  grantee: string;
  privilege: Privilege;
  type: 'TABLE' | 'VIEW' | 'SCHEMA' | 'SHARE';
  name: string;
}

/** Asked once, since signing in or out loads the page anew. */
export function useCaller(): UseQueryResult<Caller> {
  return useQuery({
    queryKey: ['caller'],
    async queryFn() {
      const answer = await send('/v1/me');
      const lake = decodeURIComponent(answer.headers.get('silt-lake') ?? '');
      return { ...((await answer.json()) as Omit<Caller, 'lake'>), lake };
    },
    staleTime: Infinity,
    meta: { isFixed: true },
  });
}

/** No page is shown until this is known. */
export function caller(): Caller {
  const known = queryClient.getQueryData<Caller>(['caller']);
  if (!known) throw new Error('The server has not yet said who is calling.');
  return known;
}

export function isOwner(): boolean {
  return caller().userId === null;
}

/** Keeps apart what a browser stores for each person. Lakes can take turns at one address too. */
export function callerKey(): string {
  const { lake, userId, name } = caller();
  return JSON.stringify([lake, userId ?? name]);
}

/** Tells whether the caller has a privilege on a table, or with no table on anything. */
export function useRights(): (privilege: Privilege, table?: string) => boolean {
  const { data: grants = [] } = useQuery({
    queryKey: ['rights'],
    queryFn: ({ signal }) =>
      list<Grant>('/v1/query', { method: 'POST', json: { sql: 'SHOW GRANTS' }, signal }),
    enabled: !isOwner(),
  });
  const covers = ({ type, name }: Grant, table: string): boolean =>
    name === (type === 'SCHEMA' ? table.split('.')[0] : table);
  return (privilege, table) =>
    isOwner() ||
    grants.some(
      (grant) =>
        [privilege, 'ALL'].includes(grant.privilege) && (table === undefined || covers(grant, table)),
    );
}
