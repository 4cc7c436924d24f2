// Takes a file's name apart: `orders.csv.2.gz` is the stem `orders`, the extension `.csv`, a rotation and a compression.

const COMPRESSION = '\\.(?:gz|gzip|zst|zstd|snappy|lz4|bz2|xz|7z)';
const DATE = '(?:19|20)\\d\\d[-_.]?(?:0[1-9]|1[0-2])(?:[-_.]?\\d\\d(?:[-_.t]?\\d{1,6}){0,4}z?)?';
/** A small number, a date or a Unix time. Eight other digits are more likely the random ending of a download. */
const ROTATION = `[-_.](?:${DATE}|\\d{1,6}|1\\d{9}(?:\\d{3})?)`;
const COMPRESSIONS = new RegExp(`(?:${COMPRESSION})+$`, 'i');
const ADDITIONS = new RegExp(`^(?:${COMPRESSION})*(?:${ROTATION})?(?:\\.\\d{1,6})?(?:${COMPRESSION})*$`, 'i');

export function withoutCompressions(name: string): string {
  return name.replace(COMPRESSIONS, '');
}

/**
 * The last of the `known` extensions in a name, in lower case, with what stands before it. `isFollowed` means that
 * something other than a rotation or a compression comes after it, as in a backup.
 */
export function findExtension(
  name: string,
  known: readonly string[],
): { stem: string; extension: string; isFollowed: boolean } | undefined {
  const found = [...name.matchAll(/\.[a-z\d]+/gi)].findLast(([part]) => known.includes(part.toLowerCase()));
  if (!found) return undefined;
  const { 0: extension, index } = found;
  const isFollowed = !ADDITIONS.test(name.slice(index + extension.length));
  return { stem: name.slice(0, index), extension: extension.toLowerCase(), isFollowed };
}
