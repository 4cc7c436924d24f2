// The drafts and the history that this browser keeps for each person. Results are never kept.
import { callerKey } from '../api/caller.ts';

const MAX_PAST_QUERIES = 200;
/** For each of the two lists. A browser gives a site about five million. */
const MAX_CHARACTERS = 500_000;

export interface SavedQuery {
  id: string;
  sql: string;
  at: string;
}

type List = 'drafts' | 'history';

function keyOf(list: List): string {
  return `silt.${list} ${callerKey()}`;
}

/** Drafts are in the order in which they were begun. The history starts with the newest. */
export function savedQueries(list: List): SavedQuery[] {
  return JSON.parse(localStorage.getItem(keyOf(list)) ?? '[]') as SavedQuery[];
}

/** False if there is no room. */
function store(list: List, queries: SavedQuery[]): boolean {
  const text = JSON.stringify(queries);
  if (text.length > MAX_CHARACTERS) return false;
  try {
    localStorage.setItem(keyOf(list), text);
    return true;
  } catch {
    return false;
  }
}

export function newQuery(sql: string): SavedQuery {
  return { id: crypto.getRandomValues(new Uint32Array(2)).join('-'), sql, at: new Date().toISOString() };
}

/** `before` is the text that this tab last knew. If another tab has changed it since, that text becomes a draft of its own. */
export function saveDraft(id: string, sql: string, before: string): boolean {
  const drafts = savedQueries('drafts');
  const stored = drafts.find((draft) => draft.id === id);
  const edited = sql.trim() ? [{ ...newQuery(sql), id }] : [];
  if (!stored) return store('drafts', [...drafts, ...edited]);
  const theirs = stored.sql === before ? [] : [newQuery(stored.sql)];
  return store('drafts', drafts.toSpliced(drafts.indexOf(stored), 1, ...edited, ...theirs));
}

export function addToHistory(sql: string): void {
  if (!sql.trim() || sql.length > MAX_CHARACTERS / 2) return;
  const others = savedQueries('history').filter((past) => past.sql !== sql);
  const history = [newQuery(sql), ...others].slice(0, MAX_PAST_QUERIES);
  while (history.length > 0 && !store('history', history)) history.pop();
}

export function removeSaved(list: List, id: string): void {
  store(
    list,
    savedQueries(list).filter((query) => query.id !== id),
  );
}

export function eraseSavedQueries(lists: List[] = ['drafts', 'history']): void {
  for (const list of lists) localStorage.removeItem(keyOf(list));
}
