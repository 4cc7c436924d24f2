import { stat } from 'node:fs/promises';
import { basename, dirname, resolve } from 'node:path';
import { toArray } from '../../base/collections.ts';
import { hasErrno, SiltError } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import { FolderStore } from '../../storage/folder/folder-store.ts';
import type { Delivery } from './delivery.ts';
import { assertFileName, isIgnored } from './landing-path.ts';

export interface LocalFiles {
  deliveries: Delivery[];
  ignored: string[];
}

/** The files at `path`, named as `cp -r` would name them in the landing folder `folder`. */
export async function localFiles(
  runtime: Runtime,
  folder: string,
  path: string,
  as: string | undefined,
  isWanted: (file: string) => Promise<boolean>,
): Promise<LocalFiles> {
  if (as !== undefined) assertFileName(as);
  const stats = await stat(path).catch((cause: unknown) => {
    throw hasErrno(cause, 'ENOENT', 'ENOTDIR')
      ? new SiltError('not_found', `There is no file or folder ${path}.`, { cause })
      : cause;
  });
  const absolute = resolve(path);
  const name = as ?? (/(^|[/\\])\.[/\\]?$/.test(path) ? '' : basename(absolute));
  const store = new FolderStore(stats.isDirectory() ? absolute : dirname(absolute), runtime);
  const objects = stats.isDirectory()
    ? await toArray(store.list(''))
    : [await store.head(basename(absolute))];
  const found: LocalFiles = { deliveries: [], ignored: [] };
  for (const object of objects) {
    if (!object)
      throw new SiltError('invalid_argument', `${path} is not a regular file. Save it to one first.`);
    const file = [folder, name, stats.isDirectory() && object.key].filter(Boolean).join('/');
    const isHidden = isIgnored(stats.isDirectory() ? object.key : name);
    // A hidden folder that is named on purpose still loads.
    if ((isHidden || !isIgnored(file)) && !(await isWanted(file))) found.ignored.push(store.url(object.key));
    else found.deliveries.push({ file, store, object, origin: 'direct' });
  }
  return found;
}
