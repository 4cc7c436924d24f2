// Reads and writes a folder of definitions. It is synchronous, since the CDK construct reads one too.
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { SiltError } from './errors.ts';

/** Hidden files and folders are left out, and with them the lock files of editors. */
function sqlPaths(folder: string, below = ''): string[] {
  return readdirSync(join(folder, below))
    .filter((name) => !name.startsWith('.') && name !== 'node_modules')
    .flatMap((name) => {
      const path = below + name;
      if (statSync(join(folder, path)).isDirectory()) return sqlPaths(folder, `${path}/`);
      return /\.sql$/i.test(name) ? [path] : [];
    });
}

function textOf(path: string): string {
  const bytes = readFileSync(path);
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new SiltError('invalid_argument', `${path} is not UTF-8 text. Save it as that.`, { cause });
  }
}

/** Gives the text of each `.sql` file at any depth, by its path in the folder. */
export function readSqlFolder(folder: string): Record<string, string> {
  const remedy = 'Name the folder that holds the definitions.';
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory())
    throw new SiltError('not_found', `There is no folder ${folder}. ${remedy}`);
  const paths = sqlPaths(folder).toSorted();
  if (paths.length === 0) throw new SiltError('not_found', `There is no .sql file in ${folder}. ${remedy}`);
  return Object.fromEntries(paths.map((path) => [path, textOf(join(folder, path))]));
}

export function writeSqlFolder(folder: string, files: Record<string, string>): void {
  const [taken] = existsSync(folder) ? sqlPaths(folder) : [];
  if (taken !== undefined)
    throw new SiltError(
      'invalid_argument',
      `${folder} has definitions already, such as ${taken}, and a dump overwrites none. Name a new folder.`,
    );
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text, { flag: 'wx' });
  }
}
