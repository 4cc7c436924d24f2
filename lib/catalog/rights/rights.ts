// Works out what one user may do, from the lake's grants as one request has read them.
import { SiltError } from '../../base/errors.ts';
import type { Snapshot } from '../../log/snapshot.ts';
import { RENAMED_TO } from '../../protocol/properties/properties.ts';
import { live, type Table } from '../../table/table.ts';
import { parseTableName, plainName } from '../names.ts';
import type { Privilege, User, Users } from './users.ts';

/**
 * What a request means to do with a name. `insert` adds or replaces rows without reading any, and `append` also
 * creates the table if there is none. `write` reads and changes rows. `define` acts on the name itself, as a view or
 * a registration does, and so gets the name's own folder whatever it stands for.
 */
export type Access =
  | 'read'
  | 'insert'
  | 'append'
  | 'write'
  | 'create'
  | 'alter'
  | 'drop'
  | 'maintain'
  | 'define';

const NEEDS: Record<Access, Privilege[]> = {
  read: ['SELECT'],
  insert: ['MODIFY'],
  append: ['MODIFY'],
  write: ['SELECT', 'MODIFY'],
  create: ['ALL'],
  alter: ['ALL'],
  drop: ['ALL'],
  maintain: ['ALL'],
  define: ['ALL'],
};

/** This is as much of a table or view as its rights depend on. */
export interface Securable {
  table: Pick<Table, 'name' | 'view' | 'location'>;
  latest: Snapshot | undefined;
}

export function schemaKey(schema: string): string {
  return `schema ${plainName(schema)}`;
}

/** A table or view is known by its id, which a rename keeps. A registered table is known by its URL. */
export function securableKey({ table: { view, location }, latest }: Securable): string | undefined {
  if (view) return `view ${view.id}`;
  if (location !== undefined) return `location ${location}`;
  return latest && `table ${latest.metadata.id}`;
}

export function ownerOnly(what: string): SiltError {
  return new SiltError('access_denied', `${what} is for the lake's owner alone.`);
}

/** The hash is kept beside the user, and not in it, since a user is stored with what they create and outlasts a token. */
const signedInWith = new WeakMap<User, string>();

/** Makes a user's rights end with the token that they have just shown. */
export function signedIn(user: User, tokenSha256: string): User {
  signedInWith.set(user, tokenSha256);
  return user;
}

export function unknownToken(): SiltError {
  return new SiltError('unauthorized', "No user has this token. The lake's owner can ROTATE a user's TOKEN.");
}

export class Rights {
  readonly user: User;
  /** This is false once the user has been dropped, and for a caller whom the lake does not know. */
  readonly isKnown: boolean;
  readonly roles: readonly string[];
  readonly #held = new Map<string, Set<Privilege>>();

  constructor({ users, grants }: Users, user: User) {
    const stored = users.find(({ id }) => id === user.id);
    if (signedInWith.has(user) && signedInWith.get(user) !== stored?.tokenSha256) throw unknownToken();
    this.user = user;
    this.isKnown = stored !== undefined;
    this.roles = stored?.roles ?? [];
    const grantees = new Set(stored && [stored.name, ...stored.roles]);
    for (const { to, privilege, on } of grants) {
      if (!grantees.has(to)) continue;
      const implied: Privilege[] = privilege === 'ALL' ? ['SELECT', 'MODIFY', 'ALL'] : [privilege];
      this.#held.set(on, new Set([...(this.#held.get(on) ?? []), ...implied]));
    }
  }

  /** Lists what the user holds, as `SELECT schema gold`. */
  get held(): string[] {
    return [...this.#held].flatMap(([on, privileges]) => [...privileges].map((one) => `${one} ${on}`));
  }

  /** With no privilege named, any will do. */
  hasOnSchema(schema: string, privilege?: Privilege): boolean {
    const held = this.#held.get(schemaKey(schema));
    return held !== undefined && (privilege === undefined || held.has(privilege));
  }

  assertMayCreateIn(schema: string): void {
    if (this.hasOnSchema(schema, 'ALL')) return;
    throw this.#lacks(`ALL on the schema ${schema}, which creating anything there takes`);
  }

  /**
   * Tells whether the user gets what a name stands for. False means that the name must seem to stand for nothing.
   * It throws where a refusal gives nothing away.
   */
  admits(found: Securable, access: Access): boolean {
    const { name, view, location } = found.table;
    const { schema } = parseTableName(name);
    const exists = (view ?? location ?? live(found.latest)) !== undefined;
    // What a renamed table leaves behind tells its new name.
    if (!exists && access === 'read' && found.latest?.metadata.configuration[RENAMED_TO]) return false;
    // A DROP that is sent again under its idempotency key must reach the receipt of the first.
    const key = exists || access === 'drop' || access === 'insert' ? securableKey(found) : undefined;
    const held = new Set([schemaKey(schema), key ?? ''].flatMap((on) => [...(this.#held.get(on) ?? [])]));
    const isCreation = access === 'create' || access === 'append';
    // A write could bring a table into being, as an import does.
    const needs = !exists && (isCreation || access === 'write') ? NEEDS.create : NEEDS[access];
    const missing = needs.filter((privilege) => !held.has(privilege));
    if (missing.length === 0) return true;
    if (exists && held.size > 0 && access !== 'read')
      throw this.#lacks(`${missing.join(' and ')} on ${name}`);
    if (isCreation) this.assertMayCreateIn(schema);
    return false;
  }

  #lacks(what: string): SiltError {
    return new SiltError('access_denied', `${this.user.name} lacks ${what}. The lake's owner can GRANT it.`);
  }
}
