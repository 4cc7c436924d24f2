// The table that a landing file goes to when no route takes it.
import type { TableName } from '../../catalog/names.ts';
import { withoutCompressions } from '../../formats/file-name.ts';
import { withoutExtension } from '../../formats/formats.ts';
import { tableForFolder } from './landing-path.ts';

/** Spark names the codec inside a file, as in `a.snappy.parquet`. */
const CODEC = /\.(snappy|gz|zstd|lz4)$/i;
const EXTENSION = /\.[a-z][a-z0-9]*$/i;
const DAY =
  '(19|20)\\d\\d[-_. ]?(0[1-9]|1[0-2])[-_. ]?(0[1-9]|[12]\\d|3[01])|\\d\\d[-_.]\\d\\d[-_.](19|20)\\d\\d';
const TIME = '[-_. T]?\\d\\d([-_.:]?\\d\\d){1,2}([-_.]?\\d+)?Z?';
const MONTH = '(19|20)\\d\\d[-_.]?(0[1-9]|1[0-2])';
const TRAILING_DATE = new RegExp(`[-_. ]*(?<!\\d)((${DAY})(${TIME})?|${MONTH})$`, 'i');

/** A file's name less a trailing date, and less its extensions if it still has them. */
export function stemOf(name: string, hasExtensions: boolean): string {
  const stem = hasExtensions
    ? (withoutExtension(name)?.replace(CODEC, '') ?? withoutCompressions(name).replace(EXTENSION, ''))
    : name;
  return stem.replace(TRAILING_DATE, '') || stem;
}

export function tableForFile(file: string): TableName {
  const [first = '', ...rest] = file.split('/');
  return tableForFolder(rest.length > 0 ? first : stemOf(first, true));
}
