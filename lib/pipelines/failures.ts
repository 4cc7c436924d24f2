// A failed refresh leaves the table as it was, and its error is stored beside the table until a refresh succeeds.
import { messageOf, SiltError } from '../base/errors.ts';
import { StoredDocument } from '../storage/document.ts';
import type { LiveTable, Table } from '../table/table.ts';

const KEY = '_silt/refresh-failure';

export interface RefreshFailure {
  tableId: string;
  at: string;
  code: string;
  message: string;
  /** Where an expectation failed it, the counts that its commit would have had. */
  metrics?: Record<string, number>;
}

export class ExpectationFailed extends SiltError {
  readonly metrics: Record<string, number>;

  constructor(metrics: Record<string, number>, message: string) {
    super('constraint_violated', message);
    this.metrics = metrics;
  }
}

function failureDocument({ log }: Table): StoredDocument<RefreshFailure> {
  return new StoredDocument(log.store, KEY, 'Delete it.');
}

export async function failureOf({ table, latest }: LiveTable): Promise<RefreshFailure | undefined> {
  const failure = await failureDocument(table).read();
  return failure?.tableId === latest.metadata.id ? failure : undefined;
}

export function noteFailure(table: Table, tableId: string, error: unknown): Promise<void> {
  return failureDocument(table).put({
    tableId,
    at: new Date(table.runtime.now()).toISOString(),
    code: error instanceof SiltError ? error.code : 'internal',
    message: messageOf(error),
    metrics: error instanceof ExpectationFailed ? error.metrics : undefined,
  });
}

export async function clearFailure({ log }: Table): Promise<void> {
  if (await log.store.head(KEY)) await log.store.delete([KEY]);
}
