import { sha256 } from '../base/hash.ts';

export const HIVE_NULL = '__HIVE_DEFAULT_PARTITION__';

/** The longest name that file systems take. */
const MAX_FOLDER_BYTES = 255;

/** Hive's escapes, and the characters that Windows forbids in a name. */
const UNSAFE_IN_FOLDER = /["#%'*/:=?\\{[\]^<>|\p{Cc}]|[. ]$/gu;

function escapeFolderPart(text: string): string {
  return text.replace(UNSAFE_IN_FOLDER, (character) =>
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

/** A path under the table's root, as the URI that the log holds. */
export function toLogPath(relativePath: string): string {
  return relativePath
    .split('/')
    .map((segment) => encodeURIComponent(segment).replaceAll('%3D', '='))
    .join('/');
}
