// Makes, changes, drops and lists users and roles.
import { compareText } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import { sha256 } from '../../base/hash.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import {
  newUserToken,
  noUsers,
  principalOf,
  readUsers,
  type StoredUser,
  type Users,
  usersDocument,
} from '../../catalog/rights/users.ts';
import type { Listing } from '../../formats/output/result.ts';
import { arrayOf } from '../../protocol/schema/schema.ts';
import type { WriteOptions } from '../../table/commit/transact.ts';
import { type Command, type Commands, reading, writing } from '../command.ts';
import type { UserStatement } from '../parse/users.ts';

const REMEMBERED_KEYS = 256;

/** Has `edit` change the newest document in place, once for each idempotency key. Tells whether anything changed. */
export async function changeUsers(
  { storage, services }: Resolver,
  { request }: WriteOptions,
  edit: (users: Users) => void,
): Promise<boolean> {
  const key = request && sha256(request.key).slice(0, 32);
  let isChanged = false;
  await usersDocument(storage).update(services, (users = noUsers()) => {
    isChanged = false;
    // A GRANT that is sent again must not undo a REVOKE that came after it.
    if (key !== undefined && users.requests?.includes(key)) return undefined;
    const before = JSON.stringify(users);
    edit(users);
    isChanged = JSON.stringify(users) !== before;
    if (key === undefined) return isChanged ? users : undefined;
    return { ...users, requests: [...(users.requests ?? []), key].slice(-REMEMBERED_KEYS) };
  });
  return isChanged;
}

export function changedRow(changed: boolean): Listing<object> {
  return { columns: { changed: 'boolean' }, rows: [{ changed }] };
}

function editing<S>(edit: (statement: S, users: Users) => void): Command<S> {
  return writing(async (statement, resolver, options) =>
    changedRow(await changeUsers(resolver, options, (users) => edit(statement, users))),
  );
}

function kindOf({ users, roles }: Users, name: string): 'user' | 'role' | undefined {
  if (roles.includes(name)) return 'role';
  return users.some((user) => user.name === name) ? 'user' : undefined;
}

function missing(all: Users, name: string, wanted: 'user' | 'role'): SiltError {
  const kind = kindOf(all, name);
  const remedy = kind ? `That is a ${kind}.` : `SHOW ${wanted.toUpperCase()}S lists them.`;
  return new SiltError('not_found', `There is no ${wanted} ${name}. ${remedy}`);
}

function userNamed(all: Users, name: string): StoredUser {
  const user = all.users.find((one) => one.name === name);
  if (user) return user;
  throw missing(all, name, 'user');
}

export function assertGrantee(all: Users, name: string): void {
  if (kindOf(all, name)) return;
  throw new SiltError('not_found', `There is no user or role ${name}. CREATE USER or CREATE ROLE makes one.`);
}

/** Tells whether a CREATE has anything to do. */
function isFree(all: Users, name: string, wanted: 'user' | 'role', ifNotExists: boolean): boolean {
  const kind = kindOf(all, name);
  if (!kind || (kind === wanted && ifNotExists)) return !kind;
  const remedy = kind === wanted ? 'Use IF NOT EXISTS.' : 'A user and a role cannot share a name.';
  throw new SiltError('table_exists', `The ${kind} ${name} already exists. ${remedy}`);
}

function assertPrincipalIsFree({ users }: Users, name: string, arn: string): void {
  const other = users.find(
    (one) => one.name !== name && one.iam && principalOf(one.iam) === principalOf(arn),
  );
  if (other)
    throw new SiltError('table_exists', `${arn} is the user ${other.name} already, and can be only one.`);
}

function forget(all: Users, name: string): void {
  all.users = all.users.filter((user) => user.name !== name);
  all.roles = all.roles.filter((role) => role !== name);
  all.grants = all.grants.filter(({ to }) => to !== name);
  for (const user of all.users) user.roles = user.roles.filter((role) => role !== name);
}

/** The token is null unless this very statement stored it. */
async function tokenRow(
  { storage }: Resolver,
  name: string,
  { token, tokenSha256 }: ReturnType<typeof newUserToken>,
  isChanged: boolean,
): Promise<Listing<object>> {
  const isStored =
    isChanged || (await readUsers(storage)).users.some((one) => one.tokenSha256 === tokenSha256);
  return { columns: { name: 'string', token: 'string' }, rows: [{ name, token: isStored ? token : null }] };
}

export const USER_COMMANDS: Commands<Exclude<UserStatement, { kind: 'setPrivileges' | 'showPrivileges' }>> = {
  createUser: {
    writes: true,
    isSecret: true,
    async run({ user: name, iam, ifNotExists }, resolver, options) {
      const { runtime } = resolver.services;
      const [id, createdAt, made] = [runtime.uuid(), new Date(runtime.now()).toISOString(), newUserToken()];
      const isChanged = await changeUsers(resolver, options, (all) => {
        // A swap whose reply was lost may have stored it already.
        if (all.users.some((user) => user.id === id) || !isFree(all, name, 'user', ifNotExists)) return;
        if (iam !== undefined) assertPrincipalIsFree(all, name, iam);
        const proof = iam === undefined ? { tokenSha256: made.tokenSha256 } : { iam };
        all.users.push({ id, name, ...proof, roles: [], createdAt });
      });
      return tokenRow(resolver, name, made, isChanged && iam === undefined);
    },
  },
  rotateUserToken: {
    writes: true,
    isSecret: true,
    async run({ user: name }, resolver, options) {
      const made = newUserToken();
      const isChanged = await changeUsers(resolver, options, (all) => {
        const user = userNamed(all, name);
        if (user.iam !== undefined)
          throw new SiltError('invalid_argument', `${name} signs in through IAM, and has no token.`);
        user.tokenSha256 = made.tokenSha256;
      });
      return tokenRow(resolver, name, made, isChanged);
    },
  },
  setUserPrincipal: editing(({ user: name, iam }, all) => {
    assertPrincipalIsFree(all, name, iam);
    Object.assign(userNamed(all, name), { iam, tokenSha256: undefined });
  }),
  dropUser: editing(({ user, ifExists }, all) => {
    if (kindOf(all, user) === 'user') forget(all, user);
    else if (!ifExists) throw missing(all, user, 'user');
  }),
  createRole: editing(({ role, ifNotExists }, all) => {
    if (isFree(all, role, 'role', ifNotExists)) all.roles.push(role);
  }),
  dropRole: editing(({ role, ifExists }, all) => {
    if (kindOf(all, role) === 'role') forget(all, role);
    else if (!ifExists) throw missing(all, role, 'role');
  }),
  setMembership: editing(({ roles, users, isGranted }, all) => {
    for (const role of roles) if (!all.roles.includes(role)) throw missing(all, role, 'role');
    for (const user of users.map((name) => userNamed(all, name)))
      user.roles = isGranted
        ? [...new Set([...user.roles, ...roles])].toSorted(compareText)
        : user.roles.filter((role) => !roles.includes(role));
  }),
  showUsers: reading(async (_, { storage }) => ({
    columns: { name: 'string', iam: 'string', roles: arrayOf('string'), created_at: 'timestamp' },
    rows: (await readUsers(storage)).users
      .map(({ name, iam = null, roles, createdAt }) => ({ name, iam, roles, created_at: createdAt }))
      .toSorted((a, b) => compareText(a.name, b.name)),
  })),
  showRoles: reading(async (_, { storage }) => {
    const { roles, users } = await readUsers(storage);
    return {
      columns: { name: 'string', members: arrayOf('string') },
      rows: roles.toSorted(compareText).map((name) => ({
        name,
        members: users
          .flatMap((user) => (user.roles.includes(name) ? [user.name] : []))
          .toSorted(compareText),
      })),
    };
  }),
};
