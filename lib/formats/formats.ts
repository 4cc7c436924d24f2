// The table of the formats that can be loaded, and how a file's own is chosen. A new format is one more entry.
import { extname } from 'node:path';
import { shown } from '../base/errors.ts';
import type { Session } from '../engine/session.ts';
import { openParquetFiles, parquetAsText } from './parquet/parquet.ts';
import { badFile, type LocalFile, type Source, type SourceOptions } from './source.ts';
import { openDelimited, openJsonText } from './text/open-text.ts';

export interface Format {
  name: string;
  extensions: string[];
  /** Whether a file is of this format, going by its first bytes after any decompression, and by its path. */
  recognises?(head: Buffer, name: string): boolean;
  /** `file` has been decompressed, and if it is text, converted to UTF-8. */
  open(session: Session, file: LocalFile, options: SourceOptions): Promise<Source>;
  /** It has no encoding and no lines, so PURGE cannot find a value by searching its bytes. */
  isBinary?: boolean;
  /** Whether the file ends in a footer, and so cannot grow. */
  hasFooter?(head: Buffer): boolean;
  /** Writes a binary file's values out as text for PURGE to search, and returns that file's path. */
  asText?: (session: Session, path: string) => Promise<string>;
  /**
   * The units between which a huge file is split. Text that has them is also resumed at a byte once it has
   * grown, which `open` must then do. Any other file is read whole, and its loaded rows are skipped.
   */
  splitsInto?: 'rows' | 'objects' | 'rowGroups';
  /** For delimited text: the separator to assume where the rows show none. */
  separator?: string;
}

function startsWith(magic: RegExp): (head: Buffer) => boolean {
  return (head) => magic.test(head.toString('latin1', 0, 8));
}

function delimited(name: string, extensions: string[], separator: string): Format {
  const open: Format['open'] = (session, file, options) => openDelimited(session, file, separator, options);
  return { name, extensions, separator, splitsInto: 'rows', open };
}

const CSV = delimited('csv', ['.csv'], ',');

/** The first that recognises a file wins, so a special kind of JSON or text stands above the general one. */
const FORMATS: Format[] = [
  {
    name: 'parquet',
    extensions: ['.parquet', '.pq'],
    recognises: startsWith(/^PAR1/),
    open: (session, { path, size }) => openParquetFiles(session, [path], size),
    isBinary: true,
    hasFooter: () => true,
    asText: parquetAsText,
    splitsInto: 'rowGroups',
  },
  {
    name: 'arrow',
    extensions: ['.arrow', '.arrows', '.feather', '.ipc'],
    recognises: startsWith(/^(ARROW1|\xff{4})/),
    open: async (session, { path }) => (await import('./arrow/arrow.ts')).openArrow(session, path),
    isBinary: true,
    hasFooter: startsWith(/^ARROW1/),
  },
  {
    name: 'xlsx',
    extensions: ['.xlsx', '.xlsm'],
    recognises: startsWith(/^PK\p{Cc}{2}/u),
    open: async (...args) => (await import('./xlsx/open.ts')).openXlsx(...args),
    isBinary: true,
    hasFooter: () => true,
  },
  {
    name: 'json',
    extensions: ['.json', '.jsonl', '.ndjson'],
    recognises: (head) => /^\s*(\[\s*[{\]]|\{\s*["}])/.test(head.toString()),
    open: openJsonText,
    splitsInto: 'objects',
  },
  delimited('tsv', ['.tsv', '.tab'], '\t'),
  CSV,
];

function extensionOf(name: string): string {
  return extname(name.toLowerCase().replace(/\.(gz|gzip|zst|zstd)$/, ''));
}

/** The formats that have the file's extension. None where its name says nothing. */
function formatsByName(name: string): Format[] {
  return FORMATS.filter(({ extensions }) => extensions.includes(extensionOf(name)));
}

export function assertLoadableName(name: string): void {
  const extension = extensionOf(name);
  if (extension === '' || extension === '.txt' || formatsByName(name).length > 0) return;
  throw badFile(
    `Files of type ${shown(extension)} cannot be loaded. Save it as CSV, TSV, JSON, JSON Lines, Parquet, Arrow or xlsx.`,
  );
}

/** The name narrows the choice, and the content decides among what is left. With no name, the content alone does. */
export function formatOf(head: Buffer, name = ''): Format {
  const named = formatsByName(name);
  const candidates = named.length > 0 ? named : FORMATS;
  return candidates.find((format) => format.recognises?.(head, name)) ?? named.at(-1) ?? CSV;
}
