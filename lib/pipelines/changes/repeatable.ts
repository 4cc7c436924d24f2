// Tells whether a query gives the same rows for the same source rows, whenever it is run.
import type { Session } from '../../engine/session.ts';
import { VOLATILE } from '../../engine/types.ts';
import { is, nameOf, type Token, tokenize } from '../../query/parse/tokens.ts';
import type { Derivation } from '../derivation.ts';
import { readsClock, type Sources } from '../sources.ts';

export function isRepeatableSql(tokens: readonly Token[]): boolean {
  const isRandom = (token: Token, at: number): boolean =>
    (VOLATILE.test(nameOf(token) ?? '') && is(tokens[at + 1], '(')) ||
    is(token, 'TABLESAMPLE') ||
    (is(token, 'USING') && is(tokens[at + 1], 'SAMPLE'));
  return !readsClock(tokens) && !tokens.some(isRandom);
}

/** Whether the query, its macros and the expectations that drop its rows all leave chance and the clock alone. */
export async function isRepeatable(
  session: Session,
  { expectations }: Derivation,
  { tokens, macros }: Sources,
): Promise<boolean> {
  const texts = [
    ...macros.map(({ sql }) => sql),
    ...expectations.filter(({ action }) => action === 'drop').map(({ condition }) => condition),
  ];
  for (const text of texts) if (!isRepeatableSql(await tokenize(session, text))) return false;
  return isRepeatableSql(tokens);
}

/** Whether a streaming table's rows follow from its streams' rows alone. Other tables and stored macros may change. */
export async function followsFromStreams(
  session: Session,
  derivation: Derivation,
  sources: Sources,
): Promise<boolean> {
  const { tables, views, macros } = sources;
  if (tables.length + views.length > 0 || macros.some(({ stored }) => stored)) return false;
  return isRepeatable(session, derivation, sources);
}
