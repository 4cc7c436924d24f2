// Checks a request's rights on what its resolver has found, and records the verdicts in the audit trail.
import type { LakeStorage } from '../../storage/lake-storage.ts';
import { type Audit, type AuditEvent, live, mustExist, type Resolved } from '../../table/table.ts';
import { type Access, ownerOnly, Rights } from './rights.ts';
import { readUsers, type User, type Users } from './users.ts';

export interface Asker {
  /** The rights are this user's. With none, they are the owner's. */
  user?: User;
  /** The audit trail names this user, also where a view lends other rights. With none, nothing is recorded. */
  audited?: User;
  /** The rights are those of the creator of this view. */
  view?: string;
  /** It only asks what would be allowed, which the audit trail leaves out. */
  isUnaudited?: boolean;
  /** One request reads the grants once, when it first needs them. A resolver that outlasts requests keeps none. */
  request?: { users?: Promise<Users>; events?: Set<string>; wasRefused?: boolean };
}

export class Gate {
  readonly #storage: LakeStorage;
  readonly #trail: Audit;
  readonly #asker: Asker;

  constructor(storage: LakeStorage, trail: Audit, asker: Asker) {
    this.#storage = storage;
    this.#trail = trail;
    this.#asker = asker;
  }

  async rights(): Promise<Rights | undefined> {
    const { user, request = {} } = this.#asker;
    return user && new Rights(await (request.users ??= readUsers(this.#storage)), user);
  }

  assertOwner(what: string): void {
    if (!this.#asker.user) return;
    this.audit(what, 'refused');
    throw ownerOnly(what);
  }

  /** False means that the user may not see the table. One who sees it, but lacks this access, gets an error. */
  async admits(found: Resolved, access: Access): Promise<boolean> {
    const [{ table }, rights] = [found, await this.rights()];
    // A connection's temporary tables, which alone have `sources`, are its user's own.
    if (table.isHidden || table.sources !== undefined) return true;
    // A name that stands for nothing is only the user's text, and may be a value.
    const isAudited =
      access === 'create' || (table.view ?? table.location ?? live(found.latest)) !== undefined;
    let isAdmitted = false;
    try {
      isAdmitted = rights?.admits(found, access) ?? true;
    } finally {
      if (isAudited || (access === 'append' && !isAdmitted))
        this.audit(access, isAdmitted ? 'allowed' : 'refused', { table: table.name });
    }
    if (isAdmitted && rights && access !== 'read')
      table.assertAllowed = (latest) => {
        if (!rights.admits({ table, latest }, access)) mustExist(table, undefined);
      };
    return isAdmitted;
  }

  /** Adds to the audit trail, once for each request. A refusal that names no table is left out after one that does. */
  audit(
    action: string,
    outcome: AuditEvent['outcome'],
    about: Pick<AuditEvent, 'table' | 'version'> = {},
  ): void {
    const { audited, view, isUnaudited, request = {} } = this.#asker;
    if (!audited || isUnaudited || (about.table === undefined && request.wasRefused)) return;
    const event = { user: audited.name, action, outcome, view, ...about };
    const [key, events] = [JSON.stringify(event), (request.events ??= new Set())];
    if (!events.has(key)) this.#trail.record(event);
    events.add(key);
    request.wasRefused ||= outcome === 'refused';
  }

  auditCommit(table: string, version: number): void {
    const user = this.#asker.audited?.name;
    if (user !== undefined)
      this.#trail.record({ user, action: 'commit', outcome: 'allowed', table, version });
  }
}
