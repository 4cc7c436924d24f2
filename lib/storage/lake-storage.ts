import type { CommitLock } from './commit-lock.ts';
import type { ObjectStore } from './object-store.ts';
import { prefixed } from './prefixed.ts';

/** Makes URLs that work without credentials, for what is too large to pass through the API. */
export interface UrlSigner {
  /** Its objects expire by themselves. */
  results: ObjectStore;
  resultUrl(key: string, contentType: string, lifetimeSeconds: number): Promise<string>;
  /** For a GET of what a store's `url` names. */
  objectUrl(url: string, lifetimeSeconds: number): Promise<string>;
  /** For a PUT into landing. */
  uploadUrl(key: string, lifetimeSeconds: number): Promise<string>;
}

/** All that a lake is kept in. */
export interface LakeStorage {
  landing: ObjectStore;
  tables: ObjectStore;
  quarantine: ObjectStore;
  /** Data files as they were rewritten for readers that know only Parquet. Any of them can be made again. */
  copies: ObjectStore;
  /** The state of each connection that a client keeps over HTTP. */
  connections: ObjectStore;
  audit: ObjectStore;
  /** Opens the folder of a table that lives outside the lake. */
  elsewhere(url: string): Promise<ObjectStore>;
  lock?: CommitLock;
  signer?: UrlSigner;
  /** On a deployed lake, where recipients reach its shares. Empty while sharing is off. */
  sharingUrl?: string;
}

export function storesIn(root: ObjectStore, elsewhere: LakeStorage['elsewhere']): LakeStorage {
  return {
    elsewhere,
    landing: prefixed(root, 'landing/'),
    tables: prefixed(root, 'tables/'),
    quarantine: prefixed(root, 'quarantine/'),
    connections: prefixed(root, 'connections/'),
    audit: prefixed(root, 'audit/'),
    copies: prefixed(root, 'results/copies/'),
  };
}
