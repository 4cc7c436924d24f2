// Finds the shares and tables that a recipient's token may read.
import { hasCode } from '../base/errors.ts';
import type { Resolver } from '../catalog/resolver.ts';
import { type LiveTable, live, type View } from '../table/table.ts';
import { readRegistry, type Share, type SharedTable } from './registry.ts';
import { isValid } from './tokens.ts';

/** A request that fails for a reason which the recipient may be told. */
export class Refusal extends Error {
  readonly status: 400 | 401 | 403 | 404;

  constructor(status: Refusal['status'], message: string) {
    super(message);
    this.status = status;
  }
}

export interface Caller {
  /** Absent where nobody has had the token. */
  recipient?: string;
  /** Absent unless the token is valid. */
  shares?: Share[];
}

export interface Opened extends LiveTable {
  shared: SharedTable;
}

export interface OpenedView {
  shared: SharedTable;
  view: View;
}

/** `current_user` and the audit trail give a recipient this name, which no user can have. */
export function recipientName(recipient: string): string {
  return `recipient:${recipient}`;
}

/** The registry is read for each request, so a change of it holds at once. */
export async function callerWith(resolver: Resolver, tokenHash: string): Promise<Caller> {
  const { shares, recipients } = await readRegistry(resolver);
  for (const { name, tokens } of recipients) {
    const token = tokens.find(({ sha256 }) => sha256 === tokenHash);
    if (!token) continue;
    const granted = shares.filter((share) => share.recipients.includes(name));
    return { recipient: name, shares: isValid(token, resolver.services.runtime.now()) ? granted : undefined };
  }
  return {};
}

/** The error is the same whether a thing does not exist or is not granted, so that it reveals nothing. */
export function notShared(): Refusal {
  return new Refusal(404, 'No share, schema or table of that name is shared with you.');
}

export function assertHistory({ hasHistory }: SharedTable): void {
  if (!hasHistory)
    throw new Refusal(403, 'This table is shared without its history: only its newest version can be read.');
}

export function isSameSharedName(name: string, asked: string): boolean {
  return name === asked.normalize('NFC').toLowerCase();
}

export function shareNamed(shares: readonly Share[], name: string): Share {
  const share = shares.find((one) => isSameSharedName(one.name, name));
  if (share) return share;
  throw notShared();
}

export function sharedTableNamed({ tables }: Share, schema: string, name: string): SharedTable {
  const shared = tables.find(
    (one) => isSameSharedName(one.schema, schema) && isSameSharedName(one.name, name),
  );
  if (shared) return shared;
  throw notShared();
}

/** Undefined once the table is dropped, or another has taken its name. */
export async function openShared(
  resolver: Resolver,
  shared: SharedTable,
): Promise<Opened | OpenedView | undefined> {
  const { table, latest } = await resolver.read(shared.source);
  if (table.view?.id === shared.tableId) return { shared, view: table.view };
  const found = live(latest);
  return found?.metadata.id === shared.tableId ? { shared, table, latest: found } : undefined;
}

/** A table that cannot be read is there all the same, and fails no listing. */
export function isThere(resolver: Resolver, shared: SharedTable): Promise<boolean> {
  return openShared(resolver, shared).then(Boolean, (error: unknown) => {
    if (hasCode(error, 'damaged_table', 'location_unreachable')) return true;
    throw error;
  });
}
