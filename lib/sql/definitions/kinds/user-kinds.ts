// The definitions of users, roles and grants. No token is read here, so none can get into a dump or a plan.
import { present } from '../../../base/collections.ts';
import { DEFAULT_SCHEMA, parseTableName } from '../../../catalog/names.ts';
import type { Resolver } from '../../../catalog/resolver.ts';
import { readUsers } from '../../../catalog/rights/users.ts';
import { changeSchema } from '../../../catalog/schemas.ts';
import type { WriteOptions } from '../../../table/commit/transact.ts';
import { printName, printString, printTableName, words } from '../../print/words.ts';
import { grantKeyOf, namedGrants } from '../../rights/grants.ts';
import { changeUsers } from '../../rights/users.ts';
import { runCommand } from '../../run.ts';
import { alteration, type DefinitionKind, type StatementOf } from './kind.ts';
import { fullName, tableKey } from './table-kind.ts';

const FILE = 'users';

export const ROLE: DefinitionKind<StatementOf<'createRole'>> = {
  word: 'role',
  fileOf: () => FILE,
  defines: ({ kind }) => kind === 'createRole',
  nameOf: ({ role }) => role,
  read: async ({ storage }) =>
    (await readUsers(storage)).roles.map((role) => ({
      statement: { kind: 'createRole', role, ifNotExists: false },
    })),
  print: ({ role }) => `CREATE ROLE ${printName(role)}`,
  compare: () => [],
  drop: ({ role }) => ({ run: { kind: 'dropRole', role, ifExists: true } }),
  isDroppedFirst: true,
};

function tokenDetail(user: string): string {
  return `ALTER USER ${printName(user)} ROTATE TOKEN gives a token at any time`;
}

export const USER: DefinitionKind<StatementOf<'createUser'>> = {
  word: 'user',
  fileOf: () => FILE,
  defines: ({ kind }) => kind === 'createUser',
  nameOf: ({ user }) => user,
  read: async ({ storage }) =>
    (await readUsers(storage)).users.map(({ name: user, iam }) => ({
      statement: { kind: 'createUser', user, iam, ifNotExists: false },
    })),
  print: ({ user, iam }) => words([`CREATE USER ${printName(user)}`, iam && `FOR IAM ${printString(iam)}`]),
  create: (statement) => ({
    action: 'create',
    detail: statement.iam === undefined ? tokenDetail(statement.user) : undefined,
    run: statement,
  }),
  compare({ statement: held }, { user, iam }) {
    if (iam !== undefined)
      return alteration({ principal: held.iam !== iam }, { kind: 'setUserPrincipal', user, iam });
    if (held.iam === undefined) return [];
    const run = (resolver: Resolver, options: WriteOptions): Promise<boolean> =>
      changeUsers(resolver, options, ({ users }) => {
        for (const stored of users) if (stored.name === user) stored.iam = undefined;
      });
    return [{ action: 'alter', detail: `end its access through IAM; ${tokenDetail(user)}`, run }];
  },
  drop: ({ user }) => ({ run: { kind: 'dropUser', user, ifExists: true } }),
  isDroppedFirst: true,
};

export const MEMBERSHIP: DefinitionKind<StatementOf<'setMembership'>> = {
  word: 'membership',
  fileOf: () => FILE,
  defines: (statement) => statement.kind === 'setMembership' && statement.isGranted,
  split: (statement) =>
    statement.roles.flatMap((role) =>
      statement.users.map((user) => ({ ...statement, roles: [role], users: [user] })),
    ),
  nameOf: ({ roles: [role], users: [user] }) => `${user} in ${role}`,
  read: async ({ storage }) =>
    (await readUsers(storage)).users.flatMap(({ name, roles }) =>
      roles.map((role) => ({
        statement: { kind: 'setMembership', roles: [role], users: [name], isGranted: true },
      })),
    ),
  print: ({ roles: [role], users: [user] }) =>
    `GRANT ROLE ${printName(present(role))} TO ${printName(present(user))}`,
  needs: ({ roles: [role], users: [user] }) => ({ keys: [`role ${role}`, `user ${user}`] }),
  compare: () => [],
  drop: (statement) => ({ run: { ...statement, isGranted: false } }),
  isDroppedFirst: true,
};

type SetPrivileges = StatementOf<'setPrivileges'>;

function targetKey({ on }: SetPrivileges): string {
  return 'schema' in on ? `schema ${on.schema}` : tableKey(on.name);
}

export const GRANT: DefinitionKind<SetPrivileges> = {
  word: 'grant',
  fileOf: () => FILE,
  defines: (statement) => statement.kind === 'setPrivileges' && statement.isGranted,
  split: (statement) =>
    statement.privileges.flatMap((privilege) =>
      statement.to.map((to) => ({ ...statement, privileges: [privilege], to: [to] })),
    ),
  nameOf: ({ privileges: [privilege], on, to: [to] }) =>
    `${privilege} on ${'schema' in on ? `schema ${on.schema}` : fullName(on.name)} to ${to}`,
  read: async (resolver) =>
    (await namedGrants(resolver)).map(({ privilege, type, name, to }) => ({
      statement: {
        kind: 'setPrivileges',
        privileges: [privilege],
        on: type === 'SCHEMA' ? { schema: name } : { name: parseTableName(name) },
        to: [to],
        isGranted: true,
      },
    })),
  print({ privileges: [privilege], on, to: [to] }) {
    const target = 'schema' in on ? `SCHEMA ${printName(on.schema)}` : `TABLE ${printTableName(on.name)}`;
    return `GRANT ${privilege} ON ${target} TO ${printName(present(to))}`;
  },
  needs: (statement) => ({
    keys: [targetKey(statement), `user ${statement.to[0]}`, `role ${statement.to[0]}`],
  }),
  ownerOf: targetKey,
  create: (statement) => ({
    action: 'create',
    async run(resolver, options) {
      const { on } = statement;
      // The files may define a schema only by its tables, which a rehearsal does not all make.
      if ('schema' in on && on.schema !== DEFAULT_SCHEMA)
        await changeSchema(resolver, on.schema, (stored) => stored ?? { name: on.schema });
      return runCommand(statement, resolver, options);
    },
  }),
  compare: () => [],
  // REVOKE would also cut into the other grants on the same table, such as ALL.
  drop: ({ privileges: [privilege], on: target, to: [to] }) => ({
    async run(resolver, options) {
      const on = await grantKeyOf(resolver, target);
      return changeUsers(resolver, options, (all) => {
        all.grants = all.grants.filter(
          (one) => one.on !== on || one.to !== to || one.privilege !== privilege,
        );
      });
    },
  }),
  isDroppedFirst: true,
};
