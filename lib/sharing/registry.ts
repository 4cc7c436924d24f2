// The lake's shares, recipients and grants: one document, changed by compare-and-swap.
import { SiltError } from '../base/errors.ts';
import { sha256 } from '../base/hash.ts';
import type { Resolver } from '../catalog/resolver.ts';
import { StoredDocument } from '../storage/document.ts';
import type { WriteOptions } from '../table/commit/transact.ts';

const KEY = '.silt/sharing';
const REMEMBERED_CHANGES = 64;

export interface Created {
  name: string;
  comment?: string;
  createdAt: string;
  createdBy?: string;
}

/** `schema` and `name` are what recipients call it. */
export interface SharedTable extends Created {
  schema: string;
  /** The lake's `schema.table`. It is shared only while it has this id. */
  source: string;
  tableId: string;
  /** It is a view, and `tableId` is the view's id. */
  isView?: boolean;
  hasHistory: boolean;
}

export interface Share extends Created {
  id: string;
  tables: SharedTable[];
  /** The names of those that it is granted to. */
  recipients: string[];
}

export interface RecipientToken {
  sha256: string;
  createdAt: string;
  expiresAt: string;
  /** Unlike an expiry, this holds whatever a server's clock says. */
  isRevoked?: boolean;
}

export interface Recipient extends Created {
  /** Oldest first. */
  tokens: RecipientToken[];
}

export interface ShareRegistry {
  shares: Share[];
  recipients: Recipient[];
}

interface Stored extends ShareRegistry {
  /** By the hash of an idempotency key, whether its statement changed anything. */
  requests: Record<string, boolean>;
  /** These are the ids of the latest changes, by which a writer whose reply was lost recognises its own. */
  changes: string[];
}

function registryDocument({ storage }: Resolver): StoredDocument<Stored> {
  const remedy = 'Nothing is shared until an earlier copy is put back.';
  return new StoredDocument(
    storage.tables,
    KEY,
    remedy,
    ({ shares, recipients }) => !!shares && !!recipients,
  );
}

function emptyRegistry(): Stored {
  return { shares: [], recipients: [], requests: {}, changes: [] };
}

export async function readRegistry(resolver: Resolver): Promise<ShareRegistry> {
  return (await registryDocument(resolver).read()) ?? emptyRegistry();
}

/** Applies `edit` to the newest registry. Under a key that was seen before it does nothing, and gives the first answer. */
export async function changeRegistry(
  resolver: Resolver,
  { request }: WriteOptions,
  edit: (registry: ShareRegistry) => void | Promise<void>,
): Promise<{ changed: boolean; isRepeat: boolean }> {
  const { runtime, limits } = resolver.services;
  const [change, key] = [runtime.uuid(), request && sha256(request.key).slice(0, 32)];
  const timedOut = (): SiltError =>
    new SiltError('commit_timeout', 'Others kept changing the shares. Try again.');
  let changed = false;
  let firstAnswer: boolean | undefined;
  await registryDocument(resolver).update(
    { runtime, limits, timedOut },
    async (registry = emptyRegistry()) => {
      if (registry.changes.includes(change)) return undefined;
      firstAnswer = key === undefined ? undefined : registry.requests[key];
      if (firstAnswer !== undefined) return undefined;
      const before = JSON.stringify(registry);
      await edit(registry);
      changed = JSON.stringify(registry) !== before;
      if (key !== undefined) registry.requests[key] = changed;
      else if (!changed) return undefined;
      return { ...registry, changes: [...registry.changes, change].slice(-REMEMBERED_CHANGES) };
    },
  );
  return { changed: firstAnswer ?? changed, isRepeat: firstAnswer !== undefined };
}

export function named<T extends Created>(all: readonly T[], name: string, kind: 'share' | 'recipient'): T {
  const found = all.find((one) => one.name === name);
  if (found) return found;
  throw new SiltError('not_found', `There is no ${kind} ${name}. SHOW ${kind.toUpperCase()}S lists them.`);
}
