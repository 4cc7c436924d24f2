// Parses the files of a folder into definitions.
import { compareText } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import { plainName } from '../../catalog/names.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { Session } from '../../engine/session.ts';
import { checkSyntax } from '../../query/parse/syntax.ts';
import { located, nameOf, splitStatements, stringOf } from '../../query/parse/tokens.ts';
import { parseStatement } from '../parse/statement.ts';
import type { CommandStatement } from '../run.ts';
import { type Declared, keyOf, nounOf } from './kinds/kind.ts';
import { KINDS } from './kinds/kinds.ts';
import { type FilledToken, tokenizeWith, type Variables } from './variables.ts';

/** The text of each file, by its path in the folder. */
export type DefinitionFiles = Readonly<Record<string, string>>;

export interface ParsedFiles {
  declared: Map<string, Declared>;
  /** These variables went into the names of definitions. */
  namingVariables: Variables;
}

/** Makes a `catch` handler that puts a place in the files before an error's message. */
export function blaming(place: string): (cause: unknown) => never {
  return (cause) => {
    throw cause instanceof SiltError
      ? new SiltError(cause.code, `${place}: ${cause.message}`, { cause })
      : cause;
  };
}

async function declare(session: Session, file: string, tokens: FilledToken[]): Promise<Declared[]> {
  const { statement, queries, summary, place } = parseStatement(tokens);
  const kind = KINDS.find((one) => one.defines(statement));
  if (!kind) {
    const remedy = /^CREATE (OR REPLACE )?TABLE/i.test(summary)
      ? "List the table's columns, or make it a MATERIALIZED VIEW."
      : 'These files say what the lake is to have. Run other statements with silt sql.';
    throw located(new SiltError('invalid_sql', `${summary} is not a definition. ${remedy}`), { place });
  }
  await checkSyntax(session, queries);
  const runnable = statement as CommandStatement;
  return (kind.split?.(runnable) ?? [runnable]).map((one) => ({
    kind,
    key: keyOf(kind, one),
    statement: one,
    place: `${file}, line ${place?.line}`,
  }));
}

function variablesInName({ key }: Declared, tokens: FilledToken[]): string[] {
  const wordsOf = (text: string): string[] => text.split(/[ .]/).map(plainName);
  const words = wordsOf(key);
  return tokens.flatMap((token) => {
    if (!token.variables) return [];
    const isInName = wordsOf(nameOf(token) ?? stringOf(token) ?? token.text).every((word) =>
      words.includes(word),
    );
    return isInName ? token.variables : [];
  });
}

export function parseFiles(
  { services }: Resolver,
  files: DefinitionFiles,
  variables: Variables,
  signal?: AbortSignal,
): Promise<ParsedFiles> {
  return services.engine.withLockedSession(signal, async (session) => {
    const declared = new Map<string, Declared>();
    const naming = new Set<string>();
    for (const [file, text] of Object.entries(files).toSorted(([a], [b]) => compareText(a, b))) {
      for (const tokens of splitStatements(
        await tokenizeWith(session, text, variables).catch(blaming(file)),
      )) {
        for (const one of await declare(session, file, tokens).catch(blaming(file))) {
          const earlier = declared.get(one.key);
          if (earlier)
            throw new SiltError(
              'invalid_sql',
              `${one.place}: The ${nounOf(one.kind, one.statement)} ${one.kind.nameOf(one.statement)} is defined twice, here and in ${earlier.place}. Remove one.`,
            );
          declared.set(one.key, one);
          for (const name of variablesInName(one, tokens)) naming.add(name);
        }
      }
    }
    return {
      declared,
      namingVariables: Object.fromEntries(Object.entries(variables).filter(([name]) => naming.has(name))),
    };
  });
}
