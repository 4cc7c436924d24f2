// The table's `_iceberg/` folder. Its files never change, except the pointer, which says which of them count.
import { messageOf } from '../../../base/errors.ts';
import { ICEBERG_FOLDER } from '../../../protocol/paths.ts';
import { rootOf } from '../../../storage/folder-or-bucket.ts';
import type { Table } from '../../table.ts';

/** Iceberg wants a scheme, and takes the rest as it stands. */
export function uriOf(url: string): string {
  return url.startsWith('/') ? `file://${url}` : url;
}

/** A file of the metadata is gone or damaged. All of it can be made again from the log. */
export class LostFile extends Error {}

/** The key of a file of the metadata. It goes by the name alone, and so never leads out of the folder. */
export function keyOf(uri: string): string {
  return `${ICEBERG_FOLDER}metadata/${uri.slice(uri.lastIndexOf('/') + 1)}`;
}

/** An Iceberg engine that cleans up a table's location finds neither the log nor the data in this one. */
export function locationOf({ log }: Table): string {
  return uriOf(rootOf(log.store) + ICEBERG_FOLDER.slice(0, -1));
}

/** Stores a file under a name that `nameOf` makes unique, and gives its URI. */
export async function writeFile(
  table: Table,
  nameOf: (uuid: string) => string,
  bytes: Buffer,
): Promise<string> {
  const uri = `${locationOf(table)}/metadata/${nameOf(table.runtime.uuid())}`;
  await table.log.store.put(keyOf(uri), bytes);
  return uri;
}

export async function readFile<T>({ log }: Table, uri: string, parse: (bytes: Buffer) => T): Promise<T> {
  const stored = await log.store.get(keyOf(uri));
  if (!stored) throw new LostFile(`${uri} is gone.`);
  try {
    return parse(stored.bytes);
  } catch (cause) {
    throw new LostFile(`${uri} cannot be read: ${messageOf(cause)}`, { cause });
  }
}
