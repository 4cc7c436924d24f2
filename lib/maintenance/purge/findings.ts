// What a purge found before its commit. Afterwards no row is left to find it by, so a purge that has a key stores
// it, and a repeat gives the same answer. It holds names of files and tags, and no value of a row.
import { sha256 } from '../../base/hash.ts';
import { noteBytes, parseNote } from '../../storage/notes.ts';
import type { Table } from '../../table/table.ts';

export interface Findings {
  /** Such as `0 to 12`. Tags that are free of the rows stay. */
  lostVersions: string | null;
  lostTags: string[];
  landingFiles: string[];
  quarantinedFiles: string[];
  /** Tables that still hold the rows, or may. */
  otherTables: string[];
}

/** `uncommitted` are the keys of files that hold the rows, and that no commit names. */
export type StoredFindings = Findings & { uncommitted: string[] };

const keyOf = (requestKey: string): string => `_silt/purges/${sha256(requestKey)}`;

export function storeFindings({ log }: Table, requestKey: string, findings: StoredFindings): Promise<void> {
  return log.store.put(keyOf(requestKey), noteBytes(findings));
}

export async function readFindings({ log }: Table, requestKey: string): Promise<StoredFindings> {
  const stored = await log.store.get(keyOf(requestKey));
  if (stored)
    return parseNote(log.store, stored, 'It holds the answer of a PURGE that has committed. Delete it.');
  return {
    lostVersions: null,
    lostTags: [],
    landingFiles: [],
    quarantinedFiles: [],
    otherTables: [],
    uncommitted: [],
  };
}
