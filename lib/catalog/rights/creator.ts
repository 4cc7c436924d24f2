// Runs what is stored, such as a derived table, a schedule or a data test, with its creator's present rights.
import { hasCode, SiltError } from '../../base/errors.ts';
import type { Resolver } from '../resolver.ts';
import type { User } from './users.ts';

/** With no creator, it is the lake's owner's. `what` starts a sentence, as in `The test fresh`. */
export async function asCreator<T>(
  parent: Resolver,
  creator: User | undefined,
  what: string,
  work: (resolver: Resolver) => Promise<T>,
): Promise<T> {
  const resolver = parent.actingAs(creator);
  if (!creator) return work(resolver);
  const whose = `${what} runs with the rights of ${creator.name}`;
  const takeOver = 'take it over with CREATE OR REPLACE';
  if (!(await resolver.rights())?.isKnown) {
    resolver.audit('run', 'refused');
    throw new SiltError('access_denied', `${whose}, who has been dropped. The lake's owner can ${takeOver}.`);
  }
  return work(resolver).catch((cause: unknown) => {
    if (!hasCode(cause, 'table_not_found', 'access_denied')) throw cause;
    throw new SiltError(
      cause.code,
      `${cause.message} ${whose}. If one has been revoked, the lake's owner can GRANT it again, or ${takeOver}.`,
      { cause },
    );
  });
}
