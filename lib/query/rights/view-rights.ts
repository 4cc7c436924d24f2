// Decides how a view is read: as a part of its reader's query, or apart from it, behind a barrier.
import { inParallel } from '../../base/concurrency.ts';
import { SiltError } from '../../base/errors.ts';
import type { TableName } from '../../catalog/names.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import type { View } from '../../table/table.ts';
import { type Macro, mayCallAll } from '../../catalog/macros.ts';

/** This is a view whose reader may not read all that it names. */
export interface Barrier {
  /** This is the schema and the view as the query spells them. */
  path: string[];
  name: string;
  view: View;
  /** These are the views that lead to it, and then itself. */
  chain: string[];
  /** It has the rights of the view's creator. */
  resolver: Resolver;
  /** The lake's owner may know why it fails. */
  showsErrors: boolean;
}

/** This is what a view's own query and its macros name. The views among them are judged in their turn. */
export interface ViewNames {
  names: TableName[];
  macros: Macro[];
  readsInformation: boolean;
  /** Tells whether one of those views is a barrier for the user of this resolver. */
  meetsBarrier(resolver: Resolver): Promise<boolean>;
}

async function readsAll(resolver: Resolver, { names, macros }: ViewNames): Promise<boolean> {
  if (!resolver.user) return true;
  if (!(await mayCallAll(resolver, macros))) return false;
  const found = await inParallel(names, (name) => resolver.unaudited().read(name));
  return !found.some(({ table }) => table.isHidden);
}

/**
 * Throws unless the view's creator may still read what it names. It then tells whether the reader may too, in which
 * case the view has nothing to hide.
 */
export async function isOpenTo(
  reader: Resolver,
  { name, view }: Pick<Barrier, 'name' | 'view'>,
  findNamed: () => Promise<ViewNames>,
): Promise<boolean> {
  if (reader.user?.id === view.creator?.id) return true;
  const creator = reader.through(name, view.creator);
  try {
    const named = await findNamed();
    const { readsInformation, meetsBarrier } = named;
    if ((await creator.rights())?.isKnown !== false && (await readsAll(creator, named))) {
      // The creator's expressions must stay off the rows that are hidden from the creator, whoever reads.
      if (creator.user && (await meetsBarrier(creator.unaudited()))) return false;
      // What `information_schema` lists depends on whose rights it is read with.
      return !readsInformation && (await readsAll(reader, named));
    }
  } catch (error) {
    if (!reader.user) throw error;
    throw maskedError(error, name);
  }
  throw new SiltError(
    'access_denied',
    `The view ${name} runs with the rights of ${view.creator?.name}, who has been dropped or may not read all that it reads. The lake's owner can GRANT that, or take the view over with CREATE OR REPLACE.`,
  );
}

/** An error from behind a barrier may name a hidden table or quote a hidden row, so only its sort is passed on. */
export function maskedError(error: unknown, view: string): unknown {
  if (!(error instanceof SiltError) || error.code === 'cancelled') return error;
  if (error.kind === 'transient')
    return new SiltError(error.code, `The view ${view} cannot be read just now. Try again.`);
  if (error.code === 'query_too_large')
    return new SiltError(
      error.code,
      `The view ${view} needs too much time or memory. Name fewer of its columns, or compare some with constants in WHERE.`,
    );
  return new SiltError('query_failed', `The view ${view} failed. The lake's owner can query it to see why.`);
}
