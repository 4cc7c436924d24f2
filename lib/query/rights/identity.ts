// Gives `current_user` and `is_member` their meaning. They speak of whoever reads, also inside a view.
import { literal } from '../../base/quote.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { OWNER_NAME } from '../../catalog/rights/users.ts';
import { folded } from '../check.ts';
import { nameOf, type Token } from '../parse/tokens.ts';

export interface ReaderIdentity {
  name: string;
  roles: readonly string[];
}

/** DuckDB calls the macro of such a name where no column has it. */
const USER_WORDS = ['current_user', 'session_user', 'current_role', 'user'];

/** The lake's owner has every right, but is in no role. */
export async function readerIdentityOf(resolver: Resolver): Promise<ReaderIdentity> {
  return { name: resolver.user?.name ?? OWNER_NAME, roles: (await resolver.rights())?.roles ?? [] };
}

/** Lists the words that may ask who is reading. A column that is spelled so also counts. */
export function identityWords(tokens: readonly Token[]): string[] {
  const words = tokens.map((token) => folded(nameOf(token) ?? ''));
  return [...USER_WORDS, 'is_member'].filter((word) => words.includes(word));
}

/** Gives what follows the name in CREATE MACRO, for one of those words. */
export function identityMacro(word: string, { name, roles }: ReaderIdentity): string {
  if (word !== 'is_member') return `() AS ${literal(name)}`;
  return `("silt role") AS list_contains(${literal(roles)}::VARCHAR[], lower(nfc_normalize("silt role"::VARCHAR)))`;
}
