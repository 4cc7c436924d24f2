// Puts the values of variables into a file's tokens. A value never becomes more than one name, number or string.
import { shown, SiltError } from '../../base/errors.ts';
import { identifier } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { located, nameOf, stringOf, type Token, tokenize } from '../../query/parse/tokens.ts';
import { printString } from '../print/words.ts';

export type Variables = Readonly<Record<string, string>>;

/** `${name}` is a variable, and `$${name}` stands for that very text. */
const REFERENCE = /(\$?)\$\{([A-Za-z_]\w*)\}/g;
/** The tokenizer takes these noncharacters for letters, so a reference stays within the token that it is part of. */
const MARKED = /\uFDD0\uFDD0(\w+)\uFDD1/g;
const PLAIN = /^[\p{L}\p{N}_]+$/u;

export interface FilledToken extends Token {
  /** These variables went into it. */
  variables?: string[];
}

export function escapeVariables(sql: string): string {
  return sql.replace(/\$\{[A-Za-z_]\w*\}/g, '$$$&');
}

function valueOf(variables: Variables, name: string): string {
  const value = Object.hasOwn(variables, name) ? variables[name] : undefined;
  if (typeof value === 'string' && !value.includes('\0')) return value;
  throw new SiltError(
    'invalid_argument',
    `The variable ${name} needs a value, as text. Give it one: --var ${name}=….`,
  );
}

function filled(token: Token, variables: Variables): FilledToken {
  if (token.kind === 'parameter') {
    const name = token.text.slice(1);
    return {
      ...token,
      kind: 'string',
      text: printString(valueOf(variables, name)),
      isSpaced: true,
      variables: [name],
    };
  }
  const names = [...token.text.matchAll(MARKED)].map(([, name = '']) => name);
  if (names.length === 0) return token;
  const fill = (text: string): string => text.replace(MARKED, (_, name: string) => valueOf(variables, name));
  const content = stringOf(token);
  if (content !== undefined) return { ...token, text: printString(fill(content)), variables: names };
  if (token.kind === 'quoted')
    return { ...token, text: identifier(fill(nameOf(token) ?? '')), variables: names };
  const text = fill(token.text);
  if (token.kind === 'word' && /^\d+(\.\d+)?$/.test(text))
    return { ...token, kind: 'number', text, variables: names };
  const unfit = names.find((name) => !PLAIN.test(valueOf(variables, name)));
  if (unfit !== undefined)
    throw new SiltError(
      'invalid_argument',
      `The variable ${unfit} stands for part of a name here, so it takes letters, digits and _, not ${shown(valueOf(variables, unfit))}. Any text can go between single quotes.`,
    );
  return token.kind === 'word'
    ? { ...token, kind: 'quoted', text: identifier(text), variables: names }
    : { ...token, text, variables: names };
}

export async function tokenizeWith(
  session: Session,
  sql: string,
  variables: Variables,
): Promise<FilledToken[]> {
  const marked = sql.replace(REFERENCE, (whole, escape: string, name: string) =>
    escape ? whole.slice(1) : `\uFDD0\uFDD0${name}\uFDD1`,
  );
  return (await tokenize(session, marked)).map((token) => {
    try {
      return filled(token, variables);
    } catch (error) {
      throw located(error, token);
    }
  });
}
