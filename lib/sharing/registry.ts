// The lake's shares, recipients and grants: one object, changed by compare-and-swap.
import { SiltError } from '../base/errors.ts';
import { sha256 } from '../base/hash.ts';
import { attempts } from '../base/runtime.ts';
import type { Resolver } from '../catalog/resolver.ts';
import { parseNote, writeNote } from '../storage/notes.ts';
import type { StoredObject } from '../storage/object-store.ts';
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
  /** By these a writer whose reply was lost knows its own change. */
  changes: string[];
}

async function read({ storage: { tables } }: Resolver): Promise<{ registry: Stored; object?: StoredObject }> {
  const object = await tables.get(KEY);
  if (!object) return { registry: { shares: [], recipients: [], requests: {}, changes: [] } };
  return {
    registry: parseNote<Stored>(
      tables,
      object,
      'Nothing is shared until an earlier copy is put back.',
      ({ shares, recipients }) => !!shares && !!recipients,
    ),
    object,
  };
}

export async function readRegistry(resolver: Resolver): Promise<ShareRegistry> {
  return (await read(resolver)).registry;
}

/** Applies `edit` to the newest registry. Under a key that was seen before it does nothing, and gives the first answer. */
export async function changeRegistry(
  resolver: Resolver,
  { request }: WriteOptions,
  edit: (registry: ShareRegistry) => void | Promise<void>,
): Promise<{ changed: boolean; isRepeat: boolean }> {
  const { runtime, limits } = resolver.services;
  const { tables } = resolver.storage;
  const [change, key] = [runtime.uuid(), request && sha256(request.key).slice(0, 32)];
  let changed = false;
  for await (const _ of attempts(runtime, runtime.now() + limits.commitTimeMs)) {
    const { registry, object } = await read(resolver);
    if (registry.changes.includes(change)) return { changed, isRepeat: false };
    const first = key === undefined ? undefined : registry.requests[key];
    if (first !== undefined) return { changed: first, isRepeat: true };
    const before = JSON.stringify(registry);
    await edit(registry);
    changed = JSON.stringify(registry) !== before;
    if (key !== undefined) registry.requests[key] = changed;
    else if (!changed) return { changed, isRepeat: false };
    const changes = [...registry.changes, change].slice(-REMEMBERED_CHANGES);
    if (await writeNote(tables, KEY, object, { ...registry, changes })) return { changed, isRepeat: false };
  }
  throw new SiltError('commit_timeout', 'Others kept changing the shares. Try again.');
}

export function named<T extends Created>(all: readonly T[], name: string, kind: 'share' | 'recipient'): T {
  const found = all.find((one) => one.name === name);
  if (found) return found;
  throw new SiltError('not_found', `There is no ${kind} ${name}. SHOW ${kind.toUpperCase()}S lists them.`);
}
