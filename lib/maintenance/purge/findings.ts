// What a purge found before its commit. Afterwards no row is left to find it by, so a purge that has a key stores
// it, and a repeat gives the same answer. It holds names of files and tags, and no value of a row.
import { sha256 } from '../../base/hash.ts';
import type { JobOptions } from '../../jobs/job.ts';
import { StoredDocument } from '../../storage/document.ts';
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

export const NO_FINDINGS: StoredFindings = {
  lostVersions: null,
  lostTags: [],
  landingFiles: [],
  quarantinedFiles: [],
  otherTables: [],
  uncommitted: [],
};

export function findingsDocument({ log }: Table, requestKey: string): StoredDocument<StoredFindings> {
  const remedy = 'It holds the answer of a PURGE that has committed. Delete it.';
  return new StoredDocument(log.store, `_silt/purges/${sha256(requestKey)}`, remedy);
}

/** Whether an earlier try of this request has finished its search of the table. It may have committed too. */
export async function wasSearched(table: Table, { request }: Pick<JobOptions, 'request'>): Promise<boolean> {
  return request !== undefined && (await findingsDocument(table, request.key).read()) !== undefined;
}
