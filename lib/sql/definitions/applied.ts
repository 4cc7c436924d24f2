// Remembers what each folder of definitions has named, since only that may ever be removed.
import type { Resolver } from '../../catalog/resolver.ts';
import { StoredDocument } from '../../storage/document.ts';
import type { Variables } from './variables.ts';

export interface AppliedDefinition {
  parts?: string[];
  /** This is the id of a table. Another table that has come to have its name is not the files' to remove. */
  tableId?: string;
}

export interface AppliedFolder {
  name: string;
  /** With other values for these, the same files make other definitions, as for `dev` and `prod` in one lake. */
  variables: Variables;
  /** These are listed by their keys. */
  definitions: Record<string, AppliedDefinition>;
  /** An apply has begun and not ended, so `definitions` has those of both the old files and the new. */
  isUnfinished?: boolean;
}

function documentOf({ storage }: Resolver): StoredDocument<{ folders: AppliedFolder[] }> {
  const remedy = 'Delete it. The next apply then removes nothing, and starts a new record.';
  return new StoredDocument(storage.tables, '.silt/applied', remedy, ({ folders }) => Array.isArray(folders));
}

export async function appliedFolders(resolver: Resolver): Promise<AppliedFolder[]> {
  return (await documentOf(resolver).read())?.folders ?? [];
}

function isSameFolder(a: AppliedFolder, b: AppliedFolder): boolean {
  return a.name === b.name && JSON.stringify(a.variables) === JSON.stringify(b.variables);
}

/** Stores `folder` in place of `earlier`, which may have had another name. */
export async function recordFolder(
  resolver: Resolver,
  folder: AppliedFolder,
  earlier = folder,
): Promise<void> {
  await documentOf(resolver).update(resolver.services, ({ folders } = { folders: [] }) => {
    const others = folders.filter((other) => !isSameFolder(other, folder) && !isSameFolder(other, earlier));
    return { folders: Object.keys(folder.definitions).length > 0 ? [...others, folder] : others };
  });
}

function lastPart(name: string): string | undefined {
  return name.split(/[\\/]/).at(-1);
}

/**
 * Finds the record of these files. A folder is known by its path. A checkout in another place has another path, so
 * it is also known by its own name together with most of what it defined.
 */
export function ownFolder(
  folders: AppliedFolder[],
  { name, variables, definitions }: AppliedFolder,
): AppliedFolder | undefined {
  const candidates = folders.filter((folder) =>
    Object.entries(folder.variables).every(([key, value]) => (variables[key] ?? value) === value),
  );
  const isMoved = (folder: AppliedFolder): boolean => {
    const keys = Object.keys(folder.definitions).filter((key) => !key.startsWith('schema '));
    const shared = keys.filter((key) => key in definitions);
    return lastPart(folder.name) === lastPart(name) && shared.length > 0 && shared.length * 2 >= keys.length;
  };
  return candidates.findLast((folder) => folder.name === name) ?? candidates.findLast(isMoved);
}
