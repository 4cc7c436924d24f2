/** Any text as a name that needs no quotes: `Sales Orders` is `sales_orders`. */
export function plainName(text: string): string {
  return text
    .normalize('NFC')
    .toLowerCase()
    .split(/[^\p{L}\p{M}\p{N}_]+/u)
    .filter((word) => word !== '')
    .join('_');
}

/** The table that a landing folder is named for, with its schema if it gives one. */
export function folderNameParts(folder: string): string[] {
  const [first = '', ...rest] = folder.split('.');
  return (rest.length > 0 ? [first, rest.join('_')] : [first]).map((part) => plainName(part));
}

/** Endings that tools give to a file that is still being written, or that holds no data. */
export const UNFINISHED_NAME = /\.(tmp|part|filepart|crdownload|crc)$|_\$folder\$$/i;
