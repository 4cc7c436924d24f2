// What a file's path under landing/ says about it. The CDK construct imports this, so it must not load a format's reader.
import { SiltError, shown } from '../../base/errors.ts';
import { unescape } from 'node:querystring';
import { folderNameParts, UNFINISHED_NAME } from '../../base/plain-name.ts';
import { type TableName, tableName } from '../../catalog/names.ts';
import { HIVE_NULL } from '../../protocol/paths.ts';
import { awsExportOf, isAwsSideFile } from '../../formats/aws/paths.ts';

const KEY_VALUE = /^([^=]+)=(.*)$/s;

export function isIgnored(file: string): boolean {
  const segments = file.split('/');
  const isHidden = (segment: string, index: number): boolean =>
    /^(\.|_|~\$)/.test(segment) && !(index < segments.length - 1 && KEY_VALUE.test(segment));
  return file.endsWith('/') || UNFINISHED_NAME.test(file) || segments.some(isHidden) || isAwsSideFile(file);
}

/** The folder that a path lies in, with its last `/`. */
export function folderOf(file: string): string {
  return file.slice(0, file.lastIndexOf('/') + 1);
}

/** The folders whose files load with a marker, or with an export's manifest. */
export function partFoldersOf(marker: string): string[] {
  const found = awsExportOf(marker);
  return found?.manifest === marker ? found.folders : [folderOf(marker)];
}

/** Whether the file would be ignored, but for a table that has its name as its marker. */
function mayBeMarker(file: string): boolean {
  return (
    isIgnored(file) &&
    /[^/]\/[^/]+$/.test(file) &&
    !UNFINISHED_NAME.test(file) &&
    !isIgnored(`${folderOf(file)}x`)
  );
}

/** Whether no table can want the file. */
export function isPassedOver(file: string): boolean {
  return isIgnored(file) && !mayBeMarker(file);
}

export function isMarker(file: string, marker: string | undefined): boolean {
  return marker !== undefined && file.endsWith(`/${marker}`);
}

/** A name that someone gives a file must stay below its table's folder. */
export function assertFileName(name: string): void {
  if (
    name
      .split(/[/\\]/)
      .some((segment) => /^\.{0,2}$|\p{Cc}/u.test(segment) || Buffer.byteLength(segment) > 255)
  ) {
    throw new SiltError(
      'invalid_name',
      `${shown(name)} is not a file name. Give one such as 2026/orders.csv.`,
    );
  }
}

/** The table that a landing folder feeds. Throws where its name cannot be one. */
export function tableForFolder(folder: string): TableName {
  return tableName(folderNameParts(folder));
}

export interface FolderColumn {
  header: string;
  value: string | null;
}

/** The `key=value` folders of a path. Hive escapes both parts as in a URL. */
export function folderColumns(file: string): FolderColumn[] {
  return file
    .split('/')
    .slice(0, -1)
    .flatMap((segment) => {
      const [, key, value = ''] = KEY_VALUE.exec(segment) ?? [];
      return key
        ? [{ header: unescape(key), value: value === HIVE_NULL || value === '' ? null : unescape(value) }]
        : [];
    });
}

/** The `key=value` columns of a file that has had these paths, oldest first. The newest path that has a key gives its value. */
export function folderColumnsAlong(...paths: string[]): FolderColumn[] {
  return paths.map(folderColumns).reduce((older, newer) => {
    const keys = new Set(newer.map(({ header }) => header.toLowerCase()));
    return [...older.filter(({ header }) => !keys.has(header.toLowerCase())), ...newer];
  }, []);
}

/** Whether a path gives another value to one of these columns, so that equal bytes make other rows there. */
export function givesOtherValues(file: string, columns: readonly FolderColumn[]): boolean {
  return folderColumns(file).some(({ header, value }) =>
    columns.some((other) => other.header.toLowerCase() === header.toLowerCase() && other.value !== value),
  );
}

/** A path less the extension that compressing it adds. */
export function uncompressedName(file: string): string {
  return file.replace(/\.(gz|gzip|zst|zstd)$/i, '');
}
