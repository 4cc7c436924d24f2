// Admits a text for Athena, and spells its parameters. The dialect is Athena's, so only its first word is judged.
import { isLosslessNumber, isNumber } from 'lossless-json';
import { SiltError } from '../../base/errors.ts';
import type { Session } from '../../engine/session.ts';
import type { Parameters } from '../parse/parameters.ts';
import { is, tokenize } from '../parse/tokens.ts';

/** Athena runs with its caller's permissions, so UNLOAD or CREATE TABLE AS could write wherever a function can. */
const QUERY_STARTS = ['SELECT', 'WITH', 'VALUES', 'TABLE', '('];

/** Gives the text of a query, with blanks for its opening comments, since Athena may end those elsewhere. */
export async function athenaQueryText(session: Session, sql: string): Promise<string> {
  const [first] = await tokenize(session, sql);
  if (!first?.place || !QUERY_STARTS.some((word) => is(first, word)))
    throw new SiltError(
      'forbidden_sql',
      "Athena takes one query, which starts with SELECT, WITH, VALUES or TABLE. Run other statements without the engine 'athena'.",
    );
  const { line, column } = first.place;
  const rest = sql
    .split('\n')
    .slice(line - 1)
    .join('\n');
  return (
    '\n'.repeat(line - 1) +
    ' '.repeat(column - 1) +
    Array.from(rest)
      .slice(column - 1)
      .join('')
  );
}

function constantOf(value: unknown): string {
  if (typeof value === 'string') return `'${value.replaceAll("'", "''")}'`;
  if (value === null || typeof value === 'boolean' || typeof value === 'bigint') return String(value);
  const digits = isLosslessNumber(value)
    ? value.value
    : typeof value === 'number'
      ? String(value)
      : undefined;
  if (typeof digits === 'string' && isNumber(digits)) return digits;
  throw new SiltError(
    'invalid_argument',
    'A parameter for Athena is a string, a finite number, a boolean or null. Cast it in the query.',
  );
}

/** Athena takes each parameter as the text of a constant. */
export function athenaParameters(parameters: Parameters = []): string[] {
  if (Array.isArray(parameters)) return parameters.map(constantOf);
  throw new SiltError('invalid_argument', 'Athena has no named parameters. Write ?, and pass a list.');
}
