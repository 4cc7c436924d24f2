import { USER_TOKEN_PREFIX } from '../api/client.ts';
import { DIALECT } from './completion.ts';

const USER_TOKEN = new RegExp(`${USER_TOKEN_PREFIX}[\\w-]+`, 'g');

/** The text as a browser may keep it: with no token, and with no PURGE, which names what is to be forgotten. */
export function withoutSecrets(sql: string): string {
  let kept = sql;
  const statements = sql.toLowerCase().includes('purge')
    ? DIALECT.language.parser.parse(sql).topNode.getChildren('Statement')
    : [];
  for (const { from, to, firstChild } of statements.toReversed())
    if (sql.slice(from, firstChild?.to).toLowerCase() === 'purge')
      kept = kept.slice(0, from) + kept.slice(to);
  return kept.replace(USER_TOKEN, `${USER_TOKEN_PREFIX}…`);
}
