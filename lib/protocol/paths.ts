// How a data file's path is spelled, in the store and in the log.
import { sha256 } from '../base/hash.ts';

export const HIVE_NULL = '__HIVE_DEFAULT_PARTITION__';

/** Holds a table's Iceberg metadata. The underscore keeps it from any engine's VACUUM. */
export const ICEBERG_FOLDER = '_iceberg/';

/** The longest name that file systems take. */
const MAX_FOLDER_BYTES = 255;

/** Hive's escapes, and the characters that Windows forbids in a name. */
const UNSAFE_IN_FOLDER = /["#%'*/:=?\\{[\]^<>|\p{Cc}]|[. ]$/gu;

const ESCAPED_BY_HIVE = /["#%'*/:=?\\{[\]^\x7f]|[^ -\u{10ffff}]/gu;

function escapeFolderPart(text: string, unsafe = UNSAFE_IN_FOLDER): string {
  return text.replace(unsafe, (character) =>
    Buffer.from(character).toString('hex').toUpperCase().replace(/../g, '%$&'),
  );
}

/** The `a=1/b=x/` in front of a partition's files. Readers go by the log, never by these names. */
export function partitionFolder(values: Iterable<[string, string | null]>): string {
  return [...values]
    .map(
      ([name, value]) => `${escapeFolderPart(name)}=${value === null ? HIVE_NULL : escapeFolderPart(value)}`,
    )
    .map((folder) => `${Buffer.byteLength(folder) > MAX_FOLDER_BYTES ? sha256(folder) : folder}/`)
    .join('');
}

/** The same exactly as Hive spells it, for readers that take the values from the names. */
export function hiveFolder(values: readonly [string, string | null][]): string {
  const escaped = (text: string): string => escapeFolderPart(text, ESCAPED_BY_HIVE);
  return values
    .map(([name, value]) => `${escaped(name)}=${value === null ? HIVE_NULL : escaped(value)}/`)
    .join('');
}

/** A path under the table's root, as the URI that the log holds. */
export function toLogPath(relativePath: string): string {
  return relativePath
    .split('/')
    .map((segment) => encodeURIComponent(segment).replaceAll('%3D', '='))
    .join('/');
}
