import { SiltError } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { TableName } from '../../catalog/names.ts';
import { readView, VIEW_KEY, viewDocument } from '../../catalog/name-documents.ts';
import { hintedBy } from '../../pipelines/graph.ts';
import { refresh } from '../../pipelines/refresh.ts';
import { columnsOfQuery } from '../../query/query-columns.ts';
import { textOf } from '../../query/parse/tokens.ts';
import { fenceOffCreators } from '../../table/commit/fence.ts';
import { live, type Table, type View } from '../../table/table.ts';
import { transact, type WriteOptions, type Written } from '../../table/commit/transact.ts';
import { type Commands, committing } from '../command.ts';
import type { CreateView, ViewStatement } from '../parse/tables.ts';

function notAView({ name }: Table): SiltError {
  return new SiltError('table_exists', `${name} is a table, not a view. DROP TABLE takes it away.`);
}

async function isTable(resolver: Resolver, name: TableName): Promise<boolean> {
  const { location, log } = await resolver.resolve(name, 'read');
  return location !== undefined || live(await log.latest()) !== undefined;
}

/** Checks the query of the view `name`, and gives what is kept of it. It replaces any `earlier` one. */
export async function viewOf(
  resolver: Resolver,
  { query, names, comment }: CreateView,
  name: string,
  earlier: View | undefined,
  signal: AbortSignal | undefined,
): Promise<View> {
  const { runtime } = resolver.services;
  const found = await columnsOfQuery(resolver, query, { signal, within: name });
  if (
    names &&
    (names.length !== found.length || new Set(names.map((one) => one.toLowerCase())).size < names.length)
  )
    throw new SiltError(
      'column_mismatch',
      `The query gives ${found.length} columns. List as many different names, or none.`,
    );
  return {
    sql: textOf(query),
    names,
    columns: names ?? found.map((column) => column.name),
    comment,
    creator: resolver.user,
    id: earlier?.id ?? runtime.uuid(),
    version: (earlier?.version ?? -1) + 1,
    modifiedMs: runtime.now(),
  };
}

async function createView(
  statement: CreateView,
  resolver: Resolver,
  options: WriteOptions,
): Promise<Written> {
  const { name } = statement;
  const place = await resolver.resolve(name, 'define');
  return transact(place, options, async (base) => {
    if (await isTable(resolver, name)) throw notAView(place);
    const document = viewDocument(place.log.store);
    const earlier = await document.readForSwap();
    if (earlier && statement.ifNotExists) return { version: earlier.value.version, rows: 0 };
    if (earlier && !statement.replaces)
      throw new SiltError(
        'table_exists',
        `The view ${place.name} already exists. Use IF NOT EXISTS or OR REPLACE.`,
      );
    const view = await viewOf(resolver, statement, place.name, earlier?.value, options.signal);
    if (!(await document.swap(earlier?.stored, view))) return undefined;
    await fenceOffCreators(place);
    if (await isTable(resolver, name)) {
      // A table took the name meanwhile.
      await place.log.store.delete([VIEW_KEY]);
      throw notAView(place);
    }
    // A table that came and went has taken the view with it.
    const isGone = place.log.held?.version !== base?.version && !(await document.read());
    return isGone ? undefined : { version: view.version, rows: 0 };
  });
}

export const VIEW_COMMANDS: Commands<ViewStatement> = {
  createView: committing(async (statement, resolver, options) => {
    const written = await createView(statement, resolver, options);
    const owner = resolver.asOwner();
    // No commit tells the derived tables that read this view. A failed refresh is noted on its own table.
    for (const derived of await hintedBy(owner, await owner.resolve(statement.name, 'define')))
      await refresh(owner, derived).catch(() => undefined);
    return written;
  }),
  dropView: committing(async ({ name, ifExists }, resolver, options) => {
    const place = await resolver.resolve(name, 'define');
    return transact(place, options, async () => {
      if (await isTable(resolver, name)) throw notAView(place);
      if (!ifExists && !(await readView(place.log.store)))
        throw new SiltError(
          'table_not_found',
          `The view ${place.name} does not exist. SHOW VIEWS lists the views.`,
        );
      await place.log.store.delete([VIEW_KEY]);
      return { version: -1, rows: 0 };
    });
  }),
};
