// Says who may run each kind of statement. The compiler demands an entry for every kind.
import { SiltError } from '../../base/errors.ts';
import type { TableName } from '../../catalog/names.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { ownerOnly, type Rights } from '../../catalog/rights/rights.ts';
import type { Statement } from '../parse/statement.ts';

/**
 * With `user`, the command must reach tables only through the resolver, whose checks are then all that it needs.
 * A function adds a check to those.
 */
type Rule<S> = 'owner' | 'user' | ((statement: S, resolver: Resolver, rights: Rights) => unknown);

/** Refuses up front, so that a user who may not create is told so, and not that the new name does not exist. */
function creating({ name }: { name: TableName }, resolver: Resolver): Promise<unknown> {
  return resolver.resolve(name, 'create');
}

function owningSchema({ schema }: { schema: string }, _: Resolver, rights: Rights): void {
  rights.assertMayCreateIn(schema);
}

function writingSomewhere(_: unknown, __: Resolver, { held, user }: Rights): void {
  if (held.some((grant) => grant.startsWith('MODIFY '))) return;
  throw new SiltError('access_denied', `${user.name} has MODIFY on nothing, and so can schedule nothing.`);
}

export const STATEMENT_RULES: { [Kind in Statement['kind']]: Rule<Statement & { kind: Kind }> } = {
  query: 'user',
  explain: 'user',
  begin: 'user',
  commit: 'user',
  rollback: 'user',
  use: 'user',
  createTemporary: 'user',

  insert: 'user',
  update: 'user',
  delete: 'user',
  merge: 'user',

  createTable: creating,
  createLike: creating,
  cloneTable: creating,
  createDerived: creating,
  createView: creating,
  undropTable: creating,
  registerTable: 'owner',
  restoreTable: 'user',
  refresh: 'user',
  dropTable: 'user',
  dropDerived: 'user',
  dropView: 'user',
  rename: 'user',

  setProperties: 'user',
  clusterBy: 'user',
  addConstraint: 'user',
  dropConstraint: 'user',
  addColumns: 'user',
  dropColumns: 'user',
  renameColumn: 'user',
  moveColumn: 'user',
  setType: 'user',
  setComment: 'user',
  setNullable: 'user',
  setDefault: 'user',
  commentOnColumn: 'user',
  createTag: 'user',
  dropTag: 'user',

  createSchema: owningSchema,
  // It also ends the schema's grants and macros.
  dropSchema: 'owner',
  showSchemas: 'user',
  // A macro runs with the rights of whoever calls it, so its author could borrow anyone's.
  createMacro: 'owner',
  dropMacro: 'owner',
  showMacros: 'user',

  optimize: 'user',
  purge: 'user',
  vacuum: 'user',
  vacuumDryRun: 'user',
  generateManifests: 'user',
  createRoute: 'owner',
  dropRoute: 'owner',
  showRoutes: 'owner',

  showTables: 'user',
  showViews: 'user',
  showProperties: 'user',
  showCreate: 'user',
  showTags: 'user',
  showMaintenance: 'user',
  showColumns: 'user',
  describeColumns: 'user',
  describeExtended: 'user',
  describeDetail: 'user',
  describeHistory: 'user',

  createSchedule: writingSomewhere,
  dropSchedule: 'user',
  runSchedule: 'user',
  showSchedules: 'user',
  showScheduleRuns: 'user',
  createTest: 'user',
  dropTest: 'user',
  runTests: 'user',
  showTests: 'user',

  createShare: 'owner',
  renameShare: 'owner',
  dropShare: 'owner',
  shareTable: 'owner',
  unshareTable: 'owner',
  setGrant: 'owner',
  createRecipient: 'owner',
  rotateToken: 'owner',
  revokeTokens: 'owner',
  dropRecipient: 'owner',
  showShares: 'owner',
  showRecipients: 'owner',
  showGrants: 'owner',
  showSharedTables: 'owner',

  createUser: 'owner',
  rotateUserToken: 'owner',
  setUserPrincipal: 'owner',
  dropUser: 'owner',
  createRole: 'owner',
  dropRole: 'owner',
  setMembership: 'owner',
  setPrivileges: 'owner',
  showUsers: 'owner',
  showRoles: 'owner',
  showPrivileges: 'user',
};

export async function assertMayRun(statement: Statement, resolver: Resolver): Promise<void> {
  const rule = STATEMENT_RULES[statement.kind] as Rule<Statement> | undefined;
  const rights = await resolver.rights();
  if (!rights || rule === 'user') return;
  if (typeof rule !== 'function') throw ownerOnly('This statement');
  await rule(statement, resolver, rights);
}
