// What the SQL page keeps in its address, which is shared, and in its entry of the browser's history, which is not.
import { navigate, useLocationProperty } from 'wouter/use-browser-location';
import { callerKey } from '../api/caller.ts';
import type { Versions } from '../api/result.ts';
import { sqlLink } from '../links.ts';
import type { Settings } from './outcome.tsx';
import { withoutSecrets } from './secrets.ts';

/** A link that came from elsewhere has none of this. */
interface Entry {
  callerKey: string;
  draftId?: string;
  isStopped?: boolean;
  /** The versions were asked for by a link. Otherwise they only record what was read. */
  isPinned?: boolean;
}

export interface Address extends Omit<Entry, 'callerKey'> {
  /** What was last run, which may be only a part of the draft. */
  sql: string;
  settings: Settings;
  versions?: Versions;
}

function versionsIn(text: string | undefined): Versions | undefined {
  try {
    return text ? (JSON.parse(text) as Versions) : undefined;
  } catch {
    // The server refuses this, where no versions would show other rows without a word.
    return { [text ?? '']: { id: '', version: -1 } };
  }
}

export function readAddress(): Address {
  const entry = history.state as Entry | null;
  // Back must not show someone the queries of the person who was signed in before.
  if (entry && entry.callerKey !== callerKey()) return { sql: '', settings: {} };
  const { q: sql = '', at, ...settings } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return { sql, settings, versions: versionsIn(at), ...(entry ?? { isPinned: at !== undefined }) };
}

export function linkTo({ sql, settings, versions = {} }: Address): string {
  return sqlLink(sql, {
    ...settings,
    ...(Object.keys(versions).length > 0 && { at: JSON.stringify(versions) }),
  });
}

export function changeAddress(change: Partial<Address>): void {
  const address = { ...readAddress(), ...change };
  const { sql, draftId, isStopped, isPinned } = address;
  const state: Entry = { callerKey: callerKey(), draftId, isStopped, isPinned };
  const isKept = sql !== '' && withoutSecrets(sql) === sql;
  navigate(isKept ? linkTo(address) : '/sql', { replace: true, state });
}

export function useAddress(): Address {
  useLocationProperty(() => JSON.stringify([location.hash, history.state]));
  return readAddress();
}
