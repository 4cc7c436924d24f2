// Parses the statements on users, roles and their grants.
import { shown, SiltError } from '../../base/errors.ts';
import type { TableName } from '../../catalog/names.ts';
import { principalOf, type Privilege, PRIVILEGES } from '../../catalog/rights/users.ts';
import { schemaName } from '../../catalog/schemas.ts';
import { is } from '../../query/parse/tokens.ts';
import type { Cursor, Grammar } from './cursor.ts';
import { OWNER_NAME } from '../../catalog/rights/users.ts';

export type GrantTarget = { schema: string } | { name: TableName };

export type UserStatement =
  | { kind: 'createUser'; user: string; iam?: string; ifNotExists: boolean }
  | { kind: 'rotateUserToken'; user: string }
  | { kind: 'setUserPrincipal'; user: string; iam: string }
  | { kind: 'dropUser'; user: string; ifExists: boolean }
  | { kind: 'createRole'; role: string; ifNotExists: boolean }
  | { kind: 'dropRole'; role: string; ifExists: boolean }
  | { kind: 'setMembership'; roles: string[]; users: string[]; isGranted: boolean }
  | { kind: 'setPrivileges'; privileges: Privilege[]; on: GrantTarget; to: string[]; isGranted: boolean }
  | { kind: 'showUsers' }
  | { kind: 'showRoles' }
  | { kind: 'showPrivileges'; on?: GrantTarget; to?: string };

function parseName(cursor: Cursor, what: string): string {
  const name = cursor.name(`the name of ${what}`).normalize('NFC').toLowerCase();
  if (name === OWNER_NAME || name === 'public')
    throw new SiltError('invalid_name', `The name ${name} is reserved, and is no user's or role's.`);
  if (/^[\p{L}\p{M}\p{N}_@.+-]{1,128}$/u.test(name)) return name;
  throw new SiltError(
    'invalid_name',
    `${shown(name)} cannot be the name of ${what}. Use up to 128 letters, digits and _ @ . + -.`,
  );
}

function parseList<T>(cursor: Cursor, parseOne: () => T): T[] {
  const all = [parseOne()];
  while (cursor.take(',')) all.push(parseOne());
  return all;
}

/** Takes one of these words, unless it is itself the name. */
function takeKind(cursor: Cursor, ...kinds: string[]): void {
  const next = cursor.peek(1);
  if (next && !is(next, '.', ',', 'TO', 'FROM', 'FOR')) kinds.some((kind) => cursor.take(kind));
}

function parseGrantee(cursor: Cursor, what = 'a user or role'): string {
  takeKind(cursor, 'USER', 'ROLE');
  return parseName(cursor, what);
}

function parsePrincipal(cursor: Cursor): string {
  const arn = cursor.text('an ARN in quotes');
  if (principalOf(arn) !== undefined && !arn.includes(':assumed-role/')) return arn;
  throw new SiltError(
    'invalid_argument',
    `${shown(arn)} is not the ARN of an IAM role or user, such as arn:aws:iam::123456789012:role/etl. For a session, give its role.`,
  );
}

function parsePrivilege(cursor: Cursor): Privilege {
  const privilege = PRIVILEGES.find((one) => cursor.take(one));
  if (!privilege) throw cursor.unexpected('SELECT, MODIFY or ALL');
  if (privilege === 'ALL') cursor.take('PRIVILEGES');
  return privilege;
}

function parseTarget(cursor: Cursor): GrantTarget {
  if (!cursor.sees('SCHEMA', '.') && cursor.take('SCHEMA'))
    return { schema: schemaName(cursor.dottedName('a schema name').join('.')) };
  if (!cursor.take('MATERIALIZED', 'VIEW')) takeKind(cursor, 'TABLE', 'VIEW');
  return { name: cursor.tableName() };
}

function parseGrant(cursor: Cursor, isGranted: boolean): UserStatement {
  const word = isGranted ? 'TO' : 'FROM';
  if (is(cursor.peek(), ...PRIVILEGES, 'INSERT', 'UPDATE', 'DELETE') || is(cursor.peek(1), 'ON')) {
    const privileges = parseList(cursor, () => parsePrivilege(cursor));
    cursor.expect('ON');
    const on = parseTarget(cursor);
    cursor.expect(word);
    const to = parseList(cursor, () => parseGrantee(cursor));
    return { kind: 'setPrivileges', privileges, on, to, isGranted };
  }
  const roles = parseList(cursor, () => parseGrantee(cursor, 'a role'));
  cursor.expect(word);
  const users = parseList(cursor, () => parseGrantee(cursor, 'a user'));
  return { kind: 'setMembership', roles, users, isGranted };
}

export const USERS: Grammar<UserStatement> = {
  'CREATE USER'(cursor) {
    const [ifNotExists, user] = [cursor.take('IF', 'NOT', 'EXISTS'), parseName(cursor, 'a user')];
    const iam = cursor.take('FOR', 'IAM') ? parsePrincipal(cursor) : undefined;
    return { kind: 'createUser', user, iam, ifNotExists };
  },
  'ALTER USER'(cursor) {
    const user = parseName(cursor, 'a user');
    if (cursor.take('ROTATE', 'TOKEN')) return { kind: 'rotateUserToken', user };
    if (cursor.take('FOR', 'IAM')) return { kind: 'setUserPrincipal', user, iam: parsePrincipal(cursor) };
    throw cursor.unexpected('ROTATE TOKEN or FOR IAM');
  },
  'DROP USER': (cursor) => ({
    kind: 'dropUser',
    ifExists: cursor.ifExists(),
    user: parseName(cursor, 'a user'),
  }),
  'CREATE ROLE': (cursor) => ({
    kind: 'createRole',
    ifNotExists: cursor.take('IF', 'NOT', 'EXISTS'),
    role: parseName(cursor, 'a role'),
  }),
  'DROP ROLE': (cursor) => ({
    kind: 'dropRole',
    ifExists: cursor.ifExists(),
    role: parseName(cursor, 'a role'),
  }),
  GRANT: (cursor) => parseGrant(cursor, true),
  REVOKE: (cursor) => parseGrant(cursor, false),
  'SHOW USERS': () => ({ kind: 'showUsers' }),
  'SHOW ROLES': () => ({ kind: 'showRoles' }),
  'SHOW GRANTS': (cursor) => ({
    kind: 'showPrivileges',
    on: cursor.take('ON') ? parseTarget(cursor) : undefined,
    to: cursor.take('TO') || cursor.take('FOR') ? parseGrantee(cursor) : undefined,
  }),
};
