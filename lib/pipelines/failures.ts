// A failed refresh leaves the table as it was, and a note beside it until one succeeds.
import { messageOf, SiltError } from '../base/errors.ts';
import { noteBytes, parseNote } from '../storage/notes.ts';
import type { Table } from '../table/table.ts';
import type { SourceTable } from './sources.ts';

const KEY = '_silt/refresh-failure';

export interface RefreshFailure {
  tableId: string;
  at: string;
  code: string;
  message: string;
}

export async function failureOf({ table, latest }: SourceTable): Promise<RefreshFailure | undefined> {
  const stored = await table.log.store.get(KEY);
  const failure = stored && parseNote<RefreshFailure>(table.log.store, stored, 'Delete it.');
  return failure?.tableId === latest.metadata.id ? failure : undefined;
}

export function noteFailure({ table, latest }: SourceTable, error: unknown): Promise<void> {
  const at = new Date(table.runtime.now()).toISOString();
  const failure: RefreshFailure = {
    tableId: latest.metadata.id,
    at,
    code: error instanceof SiltError ? error.code : 'internal',
    message: messageOf(error),
  };
  return table.log.store.put(KEY, noteBytes(failure));
}

export async function clearFailure({ log }: Table): Promise<void> {
  if (await log.store.head(KEY)) await log.store.delete([KEY]);
}
