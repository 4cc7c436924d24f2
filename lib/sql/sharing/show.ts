// Lists shares, recipients and grants. No listing shows a token or its hash.
import { compareText } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { isThere } from '../../sharing/grants.ts';
import { type Created, named, readRegistry } from '../../sharing/registry.ts';
import { isValid } from '../../sharing/tokens.ts';
import { type Commands, reading } from '../command.ts';
import type { SharingListing } from '../parse/sharing.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { Listing } from '../../formats/output/result.ts';

const CREATED = { created_at: 'timestamp', created_by: 'string', comment: 'string' } as const;

function createdOf({ createdAt, createdBy, comment }: Created): object {
  return { created_at: createdAt, created_by: createdBy, comment };
}

function chosen<T extends Created>(all: T[], name: string | undefined, kind: 'share' | 'recipient'): T[] {
  return name === undefined ? all.toSorted((a, b) => compareText(a.name, b.name)) : [named(all, name, kind)];
}

export async function shareGrants(
  resolver: Resolver,
  { share, recipient: only }: { share?: string; recipient?: string },
): Promise<Listing<{ share: string; recipient: string; privilege: string }>> {
  const { shares, recipients } = await readRegistry(resolver);
  const names = chosen(recipients, only, 'recipient').map(({ name }) => name);
  return {
    columns: { share: 'string', recipient: 'string', privilege: 'string' },
    rows: chosen(shares, share, 'share').flatMap((one) =>
      names
        .filter((name) => one.recipients.includes(name))
        .map((recipient) => ({ share: one.name, recipient, privilege: 'SELECT' })),
    ),
  };
}

export const SHARING_LISTINGS: Commands<SharingListing> = {
  showShares: reading(async ({ share: only }, resolver) => ({
    columns: { share: 'string', id: 'string', ...CREATED },
    rows: chosen((await readRegistry(resolver)).shares, only, 'share').map((share) => ({
      share: share.name,
      id: share.id,
      ...createdOf(share),
    })),
  })),
  showRecipients: reading(async ({ recipient: only }, resolver) => ({
    columns: {
      recipient: 'string',
      active_token_expiration_time: 'timestamp',
      rotated_token_expiration_time: 'timestamp',
      ...CREATED,
    },
    rows: chosen((await readRegistry(resolver)).recipients, only, 'recipient').map((recipient) => {
      const nowMs = resolver.services.runtime.now();
      const ends = recipient.tokens.map((token) => (isValid(token, nowMs) ? token.expiresAt : ''));
      return {
        recipient: recipient.name,
        active_token_expiration_time: ends.pop() || null,
        rotated_token_expiration_time: ends.toSorted().at(-1) || null,
        ...createdOf(recipient),
      };
    }),
  })),
  showGrants: reading((statement, resolver) => shareGrants(resolver, statement)),
  showSharedTables: reading(async ({ share }, resolver) => ({
    columns: {
      name: 'string',
      shared_object: 'string',
      table_id: 'string',
      history_sharing: 'boolean',
      status: 'string',
      ...CREATED,
    },
    rows: await inParallel(
      named((await readRegistry(resolver)).shares, share, 'share').tables,
      async (table) => ({
        name: `${table.schema}.${table.name}`,
        shared_object: table.source,
        table_id: table.tableId,
        history_sharing: table.hasHistory,
        status: (await isThere(resolver, table)) ? 'active' : 'dropped',
        ...createdOf(table),
      }),
    ),
  })),
};
