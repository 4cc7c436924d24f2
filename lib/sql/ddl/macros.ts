// Makes, drops and lists macros.
import { compareText } from '../../base/collections.ts';
import { ignoring, SiltError } from '../../base/errors.ts';
import { changeMacro, type MacroDefinition, macroName, storedMacros } from '../../catalog/macros.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { arrayOf } from '../../protocol/schema/schema.ts';
import { derivationOf } from '../../pipelines/derivation.ts';
import { type Derived, sourcesIfAny } from '../../pipelines/graph.ts';
import { refresh } from '../../pipelines/refresh.ts';
import { checkQuery, isForbiddenFunction } from '../../query/check.ts';
import { isBuiltIn } from '../../query/functions/built-in.ts';
import { bindQuery } from '../../query/query.ts';
import { inserted } from '../../query/parse/tokens.ts';
import { type Commands, countsRow, defining, reading } from '../command.ts';
import type { MacroStatement } from '../parse/schemas.ts';

/** These are cut out of a query before DuckDB sees it. */
const CLAUSE_NAMES = new Set(['table_changes', 'stream']);

/** Has DuckDB define the macro, in a catalog that is thrown away, together with all that it names. */
function tryMacro(resolver: Resolver, macro: MacroDefinition, signal?: AbortSignal): Promise<void> {
  const { name } = macro;
  return resolver.services.engine.withLockedSession(signal, async (session) => {
    const isTaken = isBuiltIn(name) || isForbiddenFunction(name) || CLAUSE_NAMES.has(name);
    // The parser takes some names, such as ifnull, for syntax.
    if (
      isTaken ||
      (await checkQuery(session, `SELECT ${name}(1, 2)`).catch(ignoring('invalid_sql')))?.calls[0]?.name !==
        name
    )
      throw new SiltError(
        'invalid_name',
        `${name} is a built-in function or a keyword. Give the macro another name.`,
      );
    await bindQuery(session, resolver, [inserted('SELECT 1 LIMIT 0')], { macro });
  });
}

/** Lists the materialized views that call a macro. */
async function callersOf(
  resolver: Resolver,
  macro: Pick<MacroDefinition, 'schema' | 'name'>,
): Promise<Derived[]> {
  const callers: Derived[] = [];
  for (const table of await resolver.all()) {
    const addIfCaller = async (): Promise<void> => {
      const latest = await table.log.latest();
      const derivation = derivationOf(latest);
      if (!latest || derivation?.kind !== 'materialized view') return;
      const derived = { table, latest, derivation };
      const { macros = [] } = (await sourcesIfAny(resolver, derived)) ?? {};
      if (macros.some(({ stored }) => stored && macroName(stored) === macroName(macro)))
        callers.push(derived);
    };
    await addIfCaller().catch(() => undefined);
  }
  return callers;
}

/** No commit tells them that a macro has changed. A failed refresh is noted on its own table. */
async function refreshAll(resolver: Resolver, callers: Derived[]): Promise<void> {
  for (const derived of callers) await refresh(resolver, derived).catch(() => undefined);
}

async function readableMacros(resolver: Resolver): Promise<MacroDefinition[]> {
  const rights = await resolver.rights();
  return (await storedMacros(resolver)).filter(({ schema }) => rights?.hasOnSchema(schema, 'SELECT') ?? true);
}

export const MACRO_COMMANDS: Commands<MacroStatement> = {
  createMacro: defining(async ({ macro, replaces, ifNotExists }, resolver, { signal }) => {
    await tryMacro(resolver, macro, signal);
    const newId = resolver.services.runtime.uuid();
    let [id, version] = [newId, 0];
    await changeMacro(resolver, macro, (stored) => {
      if (stored && !replaces && !ifNotExists)
        throw new SiltError(
          'table_exists',
          `The macro ${macroName(macro)} already exists. Use IF NOT EXISTS or OR REPLACE.`,
        );
      const isSame = stored && JSON.stringify({ ...stored, ...macro }) === JSON.stringify(stored);
      const next =
        stored && (ifNotExists || isSame)
          ? stored
          : {
              ...macro,
              id: stored?.id ?? newId,
              version: (stored?.version ?? -1) + 1,
              createdBy: resolver.userName,
            };
      ({ id, version } = next);
      return next;
    });
    if (!ifNotExists || id === newId) await refreshAll(resolver, await callersOf(resolver, macro));
    return countsRow({ version });
  }),

  dropMacro: defining(async ({ macro, ifExists }, resolver) => {
    const callers = await callersOf(resolver, macro);
    await changeMacro(resolver, macro, (stored) => {
      if (stored || ifExists) return undefined;
      throw new SiltError(
        'not_found',
        `The macro ${macroName(macro)} does not exist. SHOW MACROS lists them.`,
      );
    });
    await refreshAll(resolver, callers);
    return countsRow({ version: null });
  }),

  showMacros: reading(async ({ schema: only }, resolver) => ({
    columns: {
      schema: 'string',
      name: 'string',
      type: 'string',
      parameters: arrayOf('string'),
      sql: 'string',
    },
    rows: (await readableMacros(resolver))
      .filter(({ schema }) => schema === (only ?? schema))
      .toSorted((a, b) => compareText(macroName(a), macroName(b)))
      .map(({ schema, name, isTable, parameters, sql }) => ({
        schema,
        name,
        type: isTable ? 'table' : 'scalar',
        parameters: parameters.map((one) =>
          [one.name, one.type, one.default && `:= ${one.default}`].filter(Boolean).join(' '),
        ),
        sql,
      })),
  })),
};
