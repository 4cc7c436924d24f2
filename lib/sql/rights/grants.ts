// Runs GRANT, REVOKE and SHOW GRANTS on tables, views and schemas.
import { compareText, present } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import { DEFAULT_SCHEMA } from '../../catalog/names.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { schemaKey, securableKey } from '../../catalog/rights/rights.ts';
import { type Grant, type Privilege, readUsers, type StoredUser } from '../../catalog/rights/users.ts';
import { allSchemas, changeSchema } from '../../catalog/schemas.ts';
import { live, mustExist } from '../../table/table.ts';
import { type Commands, reading, writing } from '../command.ts';
import type { GrantTarget, UserStatement } from '../parse/users.ts';
import { assertGrantee, changedRow, changeUsers } from './users.ts';
import type { Listing } from '../../formats/output/result.ts';
import { shareGrants } from '../sharing/show.ts';

export interface NamedGrant extends Grant {
  type: 'SCHEMA' | 'TABLE' | 'VIEW';
  /** This is the name that the schema, table or view has now. */
  name: string;
}

export async function grantKeyOf(resolver: Resolver, on: GrantTarget): Promise<string> {
  if ('schema' in on) return schemaKey(on.schema);
  // A view needs no reading, and a registered table's grants can be revoked while it is out of reach.
  const table = await resolver.resolve(on.name, 'read');
  const isOwnTable = !table.view && table.location === undefined;
  const latest = isOwnTable ? mustExist(table, await table.log.latest()) : undefined;
  return present(securableKey({ table, latest }));
}

/** A schema that only its tables imply is stored, so that it lasts as long as the grant. */
async function keepSchema(resolver: Resolver, name: string): Promise<void> {
  if (name === DEFAULT_SCHEMA) return;
  if (!(await allSchemas(resolver)).some((schema) => schema.name === name))
    throw new SiltError('not_found', `The schema ${name} does not exist. CREATE SCHEMA makes it.`);
  await changeSchema(resolver, name, (stored) => stored ?? { name });
}

/** Taking SELECT or MODIFY out of ALL leaves the other, so that no REVOKE is without effect. */
function without(held: readonly Privilege[], revoked: readonly Privilege[]): Privilege[] {
  if (revoked.includes('ALL')) return [];
  const parts: readonly Privilege[] = held.includes('ALL') ? ['SELECT', 'MODIFY'] : held;
  return parts.filter((privilege) => !revoked.includes(privilege));
}

/** Lists the grants on what exists. Those on a dropped table wait for an UNDROP. */
export async function namedGrants(resolver: Resolver): Promise<NamedGrant[]> {
  const { grants } = await readUsers(resolver.storage);
  const named = new Map<string, Pick<NamedGrant, 'type' | 'name'>[]>();
  for (const table of grants.length > 0 ? await resolver.asOwner().all() : []) {
    const key = securableKey({ table, latest: live(table.log.held) });
    const type = table.view ? 'VIEW' : 'TABLE';
    if (key !== undefined) named.set(key, [...(named.get(key) ?? []), { type, name: table.name }]);
  }
  const order = ({ to, type, name, privilege }: NamedGrant): string => [to, type, name, privilege].join('\n');
  return grants
    .flatMap((grant): NamedGrant[] => {
      const schema = /^schema (.+)$/.exec(grant.on)?.[1];
      if (schema !== undefined) return [{ ...grant, type: 'SCHEMA', name: schema }];
      return (named.get(grant.on) ?? []).map((one) => ({ ...grant, ...one }));
    })
    .toSorted((a, b) => compareText(order(a), order(b)));
}

/** A user sees only what they hold themselves, directly or through a role. */
async function showPrivileges(
  { on: target, to }: Extract<UserStatement, { kind: 'showPrivileges' }>,
  resolver: Resolver,
): Promise<Listing<object>> {
  const [on, all] = [target && (await grantKeyOf(resolver, target)), await readUsers(resolver.storage)];
  const granteesOf = (user: StoredUser | undefined): string[] => (user ? [user.name, ...user.roles] : []);
  const own = resolver.user && granteesOf(all.users.find(({ id }) => id === resolver.user?.id));
  if (to !== undefined && !own) assertGrantee(all, to);
  const isKnown = to !== undefined && (own?.includes(to) ?? true);
  const asked = isKnown ? [to, ...granteesOf(all.users.find(({ name }) => name === to))] : [];
  const rows = (await namedGrants(resolver))
    .filter((grant) => grant.on === (on ?? grant.on) && (own?.includes(grant.to) ?? true))
    .filter((grant) => to === undefined || asked.includes(grant.to))
    .map(({ to: grantee, privilege, type, name }) => ({ grantee, privilege, type, name }));
  const columns = { grantee: 'string', privilege: 'string', type: 'string', name: 'string' } as const;
  if (own || target || to !== undefined) return { columns, rows };
  const shared = await shareGrants(resolver, {});
  // Programs that know only shares read that listing's columns.
  if (all.users.length + all.roles.length === 0) return shared;
  const shares = shared.rows.map(({ share: name, recipient: grantee, privilege }) => ({
    grantee,
    privilege,
    type: 'SHARE',
    name,
  }));
  return { columns, rows: [...rows, ...shares] };
}

export const GRANT_COMMANDS: Commands<Extract<UserStatement, { kind: 'setPrivileges' | 'showPrivileges' }>> =
  {
    setPrivileges: writing(async ({ privileges, on: target, to: grantees, isGranted }, resolver, options) => {
      const on = await grantKeyOf(resolver, target);
      if (isGranted && 'schema' in target) await keepSchema(resolver, target.schema);
      const isChanged = await changeUsers(resolver, options, (all) => {
        for (const to of grantees) {
          assertGrantee(all, to);
          const isOwn = (grant: Grant): boolean => grant.to === to && grant.on === on;
          const held = all.grants.filter(isOwn).map(({ privilege }) => privilege);
          const next = new Set(isGranted ? [...held, ...privileges] : without(held, privileges));
          all.grants = [
            ...all.grants.filter((grant) => !isOwn(grant) || next.has(grant.privilege)),
            ...[...next].flatMap((privilege) => (held.includes(privilege) ? [] : [{ to, privilege, on }])),
          ];
        }
      });
      return changedRow(isChanged);
    }),
    showPrivileges: reading(showPrivileges),
  };
