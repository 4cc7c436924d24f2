// Finds what each definition needs, and puts definitions in an order in which they can be made.
import { SiltError } from '../../base/errors.ts';
import { DEFAULT_SCHEMA } from '../../catalog/names.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { Session } from '../../engine/session.ts';
import { extractStreams } from '../../pipelines/sources.ts';
import { checkQuery, folded } from '../../query/check.ts';
import { withPivotLists } from '../../query/parse/pivot.ts';
import { extractFeeds } from '../../query/parse/table-changes.ts';
import { extractTravels } from '../../query/parse/time-travel.ts';
import { textOf, tokenize } from '../../query/parse/tokens.ts';
import type { CommandStatement } from '../run.ts';
import type { Declared, DefinitionKind } from './kinds/kind.ts';
import { KINDS } from './kinds/kinds.ts';
import { tableKey } from './kinds/table-kind.ts';

/** These are keys of definitions, some of which may not exist. */
export interface Needed {
  all: string[];
  /** It reads these as streams. */
  streams: string[];
}

async function namesIn(session: Session, sql: string, isStreaming: boolean): Promise<Needed> {
  const written = await tokenize(session, sql);
  const { tokens: unstreamed, uses } = isStreaming
    ? extractStreams(written, 'streaming table')
    : { tokens: written, uses: [] };
  const { tokens: withoutFeeds, feeds } = extractFeeds(unstreamed, 0);
  const { tokens, travels } = extractTravels(withoutFeeds, 0);
  const { tables, calls } = await checkQuery(session, textOf(withPivotLists(tokens)));
  const names = tables.map((path) => ({ schema: path.at(-2) ?? DEFAULT_SCHEMA, table: path.at(-1) ?? '' }));
  const macros = calls.flatMap(({ name, qualifier }) =>
    [...new Set([folded(qualifier ?? DEFAULT_SCHEMA), DEFAULT_SCHEMA])].map(
      (schema) => `macro ${schema}.${name}`,
    ),
  );
  return {
    all: [...[...names, ...[...uses, ...feeds, ...travels].map(({ name }) => name)].map(tableKey), ...macros],
    streams: uses.map(({ name }) => tableKey(name)),
  };
}

export async function needsOf(
  { services }: Resolver,
  kind: DefinitionKind,
  statement: CommandStatement,
): Promise<Needed> {
  const { keys = [], queries = [] } = kind.needs?.(statement) ?? {};
  const isStreaming = statement.kind === 'createDerived' && statement.derivation.kind === 'streaming table';
  const found: Needed[] = [];
  for (const sql of queries)
    found.push(
      await services.engine.withLockedSession(undefined, (session) => namesIn(session, sql, isStreaming)),
    );
  return {
    all: [...new Set([...keys, ...found.flatMap(({ all }) => all)])],
    streams: found.flatMap(({ streams }) => streams),
  };
}

type Orderable = Pick<Declared, 'kind' | 'key' | 'statement'> & { place?: string; needs: Needed };

/** Puts each after those that it needs, and otherwise in the order of their kinds. */
export function inDependencyOrder<T extends Orderable>(definitions: readonly T[]): T[] {
  const byKey = new Map(definitions.map((one) => [one.key, one]));
  const ordered = new Set<T>();
  const visit = (one: T, chain: T[]): void => {
    if (ordered.has(one)) return;
    if (chain.includes(one)) {
      const circle = chain.slice(chain.indexOf(one));
      // A circle that the lake has already is not the files' fault.
      if (circle.every(({ place }) => place === undefined)) return;
      const named = circle.map(
        ({ kind, statement, place }) => `${kind.nameOf(statement)} (${place ?? 'in the lake'})`,
      );
      throw new SiltError(
        'invalid_sql',
        `These definitions form a circle: ${[...named, one.kind.nameOf(one.statement)].join(' needs ')}. Change one of them.`,
      );
    }
    for (const needed of one.needs.all.flatMap((key) => byKey.get(key) ?? [])) visit(needed, [...chain, one]);
    ordered.add(one);
  };
  for (const one of definitions.toSorted((a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind)))
    visit(one, []);
  return [...ordered];
}
