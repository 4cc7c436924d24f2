// Whatever a page shows is in its address, so that the address can be shared.
import { useEffect } from 'react';
import { navigate, useLocationProperty } from 'wouter/use-browser-location';
import { withQuery } from './api/client.ts';

export function tableLink(table: string, tab?: string, query: Record<string, string | number> = {}): string {
  return withQuery(`/tables/${encodeURIComponent(table)}${tab ? `/${tab}` : ''}`, query);
}

/** In the fragment, which has no limit of length and reaches no server's log. */
export function sqlLink(sql: string, more: Record<string, string> = {}): string {
  return `/sql#${new URLSearchParams({ q: sql, ...more }).toString()}`;
}

function setParameter(name: string, value: string, state: unknown): void {
  const next = new URLSearchParams(location.search);
  next.set(name, value);
  navigate(withQuery(location.pathname, Object.fromEntries(next)), { replace: true, state });
}

/** Not wouter's own hook, which decodes the text twice, and so turns `%25` into `%`. */
export function useParameter(name: string): [string, (value: string) => void] {
  const parameters = new URLSearchParams(useLocationProperty(() => location.search));
  return [parameters.get(name) ?? '', (value) => setParameter(name, value, history.state)];
}

/** Marks an entry of the browser's history whose `version` was not asked for. A copy of the address lacks the mark. */
const FOLLOWS_NEWEST = 'follows the newest version';

/** The number or tag of the version that was asked for, or '' for the newest. For a view it is its tables' versions, as JSON. */
export function usePinnedVersion(): [string, (version: string) => void] {
  const [given] = useParameter('version');
  const isFollowing = useLocationProperty(() => history.state === FOLLOWS_NEWEST);
  return [isFollowing ? '' : given, (version) => setParameter('version', version, null)];
}

/** Keeps the version that is shown in the address, so that a colleague sees the same rows. */
export function useVersionInAddress(newest: number | string | undefined): void {
  const [given] = useParameter('version');
  const [pinned] = usePinnedVersion();
  useEffect(() => {
    if (!pinned && newest !== undefined && given !== String(newest))
      setParameter('version', String(newest), FOLLOWS_NEWEST);
  }, [pinned, given, newest]);
}
