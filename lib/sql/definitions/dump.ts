// Writes a lake's definitions as the files that would make them again.
import { compareText } from '../../base/collections.ts';
import { SiltError } from '../../base/errors.ts';
import type { Resolver } from '../../catalog/resolver.ts';
import { parseFiles } from './files.ts';
import { KINDS } from './kinds/kinds.ts';
import { readDefinitions } from './plan.ts';
import { escapeVariables } from './variables.ts';

export interface Dump {
  /** The text of each file, by its path in the folder. */
  files: Record<string, string>;
  /** These tell of each definition that is left out, and why. */
  notes: string[];
}

/** A folder with no file at all is taken for a mistyped one. */
const EMPTY_LAKE = { 'lake.sql': '-- This lake has no definitions yet.\n' };

export async function dumpFiles(resolver: Resolver): Promise<Dump> {
  const { held, unreadable } = await readDefinitions(resolver);
  const notes = [...unreadable].map(([key, error]) => `The ${key} is left out. ${error.message}`);
  // Of two routes that match a path equally well the older wins, so routes keep their order.
  const ordered = [...held].toSorted(
    ([aKey, a], [bKey, b]) =>
      KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind) ||
      (a.statement.kind === 'createRoute' ? 0 : compareText(aKey, bKey)),
  );
  const files: Dump['files'] = {};
  for (const [key, { kind, statement, isImplicit }] of ordered) {
    if (isImplicit) continue;
    const file = `${kind.fileOf(statement)}.sql`;
    const text = `${escapeVariables(await kind.print(statement, resolver))};\n`;
    try {
      // Another engine may have stored what no statement of ours can say, such as a CHECK with its own functions.
      await parseFiles(resolver, { [file]: text }, {});
      files[file] = files[file] ? `${files[file]}\n${text}` : text;
    } catch (error) {
      if (!(error instanceof SiltError) || error.kind === 'transient') throw error;
      notes.push(`The ${key} is left out, since no statement can make it. ${error.message}`);
    }
  }
  return { files: Object.keys(files).length > 0 ? files : { ...EMPTY_LAKE }, notes };
}
