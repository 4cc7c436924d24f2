// A lake's users, roles and grants are one document, so that one read gives a request a consistent view of them.
import { randomBytes } from 'node:crypto';
import { sha256 } from '../../base/hash.ts';
import { StoredDocument } from '../../storage/document.ts';
import type { LakeStorage } from '../../storage/lake-storage.ts';

export const PRIVILEGES = ['SELECT', 'MODIFY', 'ALL'] as const;
export type Privilege = (typeof PRIVILEGES)[number];

/** A request, or something stored that runs later, acts as this user. Where there is none, it acts as the lake's owner. */
export interface User {
  /** Rights go by this, so nothing passes to a later user of the same name. */
  id: string;
  name: string;
}

export interface StoredUser extends User {
  /** A user has either a token, of which this is the hash, or an IAM principal. */
  tokenSha256?: string;
  iam?: string;
  roles: string[];
  createdAt: string;
}

export interface Grant {
  /** This is the name of a user or a role. The two share one set of names. */
  to: string;
  privilege: Privilege;
  /** This is what `schemaKey` or `securableKey` gives. */
  on: string;
}

export interface Users {
  users: StoredUser[];
  roles: string[];
  grants: Grant[];
  /** These are the hashes of the last idempotency keys that changed it. */
  requests?: string[];
}

/** The lake's owner goes by this name where one is needed, so no user may have it. */
export const OWNER_NAME = 'owner';

const TOKEN_PREFIX = 'siltu_';

export function noUsers(): Users {
  return { users: [], roles: [], grants: [] };
}

export function usersDocument({ tables }: LakeStorage): StoredDocument<Users> {
  const remedy = 'Put back an earlier copy, or delete it and create the users, roles and grants again.';
  return new StoredDocument(tables, '.silt/users', remedy, ({ users, roles, grants }) =>
    [users, roles, grants].every((list) => Array.isArray(list)),
  );
}

export async function readUsers(storage: LakeStorage): Promise<Users> {
  return (await usersDocument(storage).read()) ?? noUsers();
}

/** The secret does not come from the runtime's random source, which a test may seed. */
export function newUserToken(): { token: string; tokenSha256: string } {
  const token = TOKEN_PREFIX + randomBytes(32).toString('base64url');
  return { token, tokenSha256: sha256(token) };
}

/** Tells a user's token by its form from other secrets, such as a server's own. */
export function isUserToken(text: string): boolean {
  return text.startsWith(TOKEN_PREFIX);
}

const PRINCIPAL = /^arn:(aws[\w-]*):(?:iam|sts)::(\d{12}):(role|user|assumed-role)\/([!-~]+)$/;

/**
 * Reduces the ARN of an IAM role, of a session of one, or of an IAM user to what identifies it. A session's ARN
 * lacks its role's path, such as `aws-reserved/sso.amazonaws.com/`, and a name is unique in its account in any case.
 */
export function principalOf(arn: string): string | undefined {
  const [, partition, account, type, rest = ''] = PRINCIPAL.exec(arn) ?? [];
  const name = rest.split('/').at(type === 'assumed-role' ? 0 : -1) ?? '';
  if (!/^[\w+=,.@-]+$/.test(name)) return undefined;
  return `${partition}:${account}:${type === 'user' ? type : 'role'}/${name.toLowerCase()}`;
}
