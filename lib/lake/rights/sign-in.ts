// Finds the user who has a token, a name or an IAM identity.
import { shown, SiltError } from '../../base/errors.ts';
import { sha256 } from '../../base/hash.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { principalOf, readUsers, type StoredUser, type User } from '../../catalog/rights/users.ts';
import { signedIn, unknownToken } from '../../catalog/rights/rights.ts';

async function find({ storage }: Resolver, test: (user: StoredUser) => boolean): Promise<User | undefined> {
  const user = (await readUsers(storage)).users.find(test);
  return user && { id: user.id, name: user.name };
}

/** Hashes are compared, so the time that it takes tells nothing of a token. */
export async function userWithToken(resolver: Resolver, token: string): Promise<User> {
  const hash = sha256(token);
  const user = await find(resolver, ({ tokenSha256 }) => tokenSha256 === hash);
  if (user) return signedIn(user, hash);
  throw unknownToken();
}

export async function userNamed(resolver: Resolver, name: string): Promise<User> {
  const user = await find(resolver, (one) => one.name === name.normalize('NFC').toLowerCase());
  if (user) return user;
  throw new SiltError('not_found', `There is no user ${shown(name)}. SHOW USERS lists them.`);
}

/** IAM has let the caller in, so one that the lake does not know is a user with no rights. */
export async function userWithArn(resolver: Resolver, arn: string): Promise<User> {
  const principal = principalOf(arn);
  const user = await find(resolver, ({ iam }) => !!iam && !!principal && principalOf(iam) === principal);
  return user ?? { id: `unknown ${arn}`, name: arn };
}
