// Whatever a page shows is in its address, so that the address can be shared.
import { navigate, useLocationProperty } from 'wouter/use-browser-location';
import { withQuery } from './api/client.ts';

export function tableLink(table: string, tab?: string, query: Record<string, string | number> = {}): string {
  return withQuery(`/tables/${encodeURIComponent(table)}${tab ? `/${tab}` : ''}`, query);
}

/** In the fragment, which has no limit of length and reaches no server's log. */
export function sqlLink(sql: string, more: Record<string, string> = {}): string {
  return `/sql#${new URLSearchParams({ q: sql, ...more }).toString()}`;
}

/** Not wouter's own hook, which decodes the text twice, and so turns `%25` into `%`. */
export function useParameter(name: string): [string, (value: string) => void] {
  const parameters = new URLSearchParams(useLocationProperty(() => location.search));
  const set = (value: string): void => {
    const next = new URLSearchParams(location.search);
    if (value) next.set(name, value);
    else next.delete(name);
    navigate(withQuery(location.pathname, Object.fromEntries(next)), { replace: true });
  };
  return [parameters.get(name) ?? '', set];
}
