// The table of the formats that can be loaded, and how a file's own is chosen. A new format is one more entry.
import { basename, extname } from 'node:path/posix';
import { shown } from '../base/errors.ts';
import type { Session } from '../engine/session.ts';
import { AWS_FORMATS, awsFormatOf } from './aws/formats.ts';
import { findExtension, withoutCompressions } from './file-name.ts';
import { openParquetFiles, parquetAsText } from './parquet/parquet.ts';
import { badFile, type LocalFile, type Source, type SourceOptions } from './source.ts';
import { openDelimited, openJsonText } from './text/open-text.ts';
import { isXml } from './xml/head.ts';

/** Opens a file that an archive held. */
type MemberOpener = (path: string, name: string, options: SourceOptions) => Promise<Source>;

/** The content of such a file as text, where its values can be seen that way. */
type MemberText = (path: string) => Promise<AsyncIterable<Buffer> | undefined>;

export interface Format {
  /** Its value in `silt.ingest.format`, which protocol/properties/property-registry.ts must list too. */
  name: string;
  extensions: string[];
  /** Whether a file is of this format, going by its first bytes after any decompression, and by its path. */
  recognises?(head: Buffer, name: string): boolean;
  /** `file` has been decompressed, and if it is text, converted to UTF-8. */
  open(session: Session, file: LocalFile, options: SourceOptions, openMember: MemberOpener): Promise<Source>;
  /** It has no lines, and no encoding or one that it states itself. PURGE cannot find a value by searching its bytes. */
  isBinary?: boolean;
  /** Whether the file ends in a footer, and so cannot grow. */
  hasFooter?(head: Buffer): boolean;
  /** Writes a binary file's values out as text for PURGE to search, and returns that file's path. */
  asText?: (session: Session, path: string, textOf: MemberText) => Promise<string | undefined>;
  /**
   * The units between which a huge file is split. Text that has them is also resumed at a byte once it has
   * grown, which `open` must then do. Any other file is read whole, and its loaded rows are skipped.
   */
  splitsInto?: 'rows' | 'objects' | 'rowGroups';
  /** For delimited text: the separator to assume where the rows show none. With an empty one, each line is a cell. */
  separator?: string;
  /** For AWS's outputs: whether each event is a line. `open` itself skips the events that have been loaded. */
  events?: 'lines' | 'objects';
}

function startsWith(magic: RegExp): (head: Buffer) => boolean {
  return (head) => magic.test(head.toString('latin1', 0, 8));
}

/** Text may start with a column called PK, and then a tab or a line end. */
const isZipped = startsWith(/^PK(?![\t\r\n])\p{Cc}{2}/u);

function delimited(name: string, extensions: string[], separator: string): Format {
  const open: Format['open'] = (session, file, options) => openDelimited(session, file, separator, options);
  return { name, extensions, separator, splitsInto: 'rows', open };
}

const CSV = delimited('csv', ['.csv'], ',');

const ZIP: Format = {
  name: 'zip',
  extensions: ['.zip'],
  // A workbook is an archive too, which only its list of members shows. `open` then reads it as one.
  recognises: isZipped,
  open: async (...args) => (await import('./zip/open.ts')).openZip(...args),
  isBinary: true,
  hasFooter: () => true,
  asText: async (...args) => (await import('./zip/open.ts')).zipAsText(...args),
};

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
    name: 'avro',
    extensions: ['.avro'],
    recognises: startsWith(/^Obj\p{Cc}(?<![\t\r\n])/u),
    open: async (session, file) => (await import('./avro/open.ts')).openAvro(session, file),
    isBinary: true,
    asText: async (session, path) => (await import('./avro/open.ts')).avroAsText(session, path),
  },
  {
    name: 'xml',
    extensions: ['.xml'],
    recognises: isXml,
    open: async (session, file, options) => (await import('./xml/open.ts')).openXml(session, file, options),
    isBinary: true,
    hasFooter: () => true,
    asText: async (session, path) => (await import('./xml/open.ts')).xmlAsText(session, path),
  },
  ZIP,
  {
    name: 'xlsx',
    extensions: ['.xlsx', '.xlsm'],
    recognises: isZipped,
    open: async (session, file, options) => (await import('./xlsx/open.ts')).openXlsx(session, file, options),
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
  delimited('lines', [], ''),
];

const EXTENSIONS = [...FORMATS.flatMap(({ extensions }) => extensions), '.txt', '.log', '.dat', '.psv'];
/** Backups, temporary files, checksums, documents and programs. Some could pass for a table or a zip archive. */
const NO_DATA =
  /(~|#|\.(bak|backup|bkp?|old|orig|save|swp|temp|partial|download|lock|md5|sha\d+|sig|pdf|docx?|pptx?|xls|xlsb|od[pst]|rtf|html?|md|png|jpe?g|gif|svg|exe|jar|sh|py|js|sql|ya?ml))$/i;

/** The formats that have the file's extension. None where its name says nothing. */
export function formatsByName(name: string): Format[] {
  const found = findExtension(basename(name), EXTENSIONS);
  return FORMATS.filter(({ extensions }) => found && extensions.includes(found.extension));
}

/** A file's own name less the extension of its format, and whatever rotation and compression have added. */
export function withoutExtension(name: string): string | undefined {
  const found = findExtension(name, EXTENSIONS);
  return found && !found.isFollowed ? found.stem : undefined;
}

/** What a file's name says of it. Throws where that is a backup, a temporary file or no data, unless a format is `stated`. */
export function checkName(path: string, stated?: string): SourceOptions['nameSays'] {
  if (stated) return 'format';
  const name = withoutCompressions(basename(path));
  const found = findExtension(name, EXTENSIONS) ?? findExtension(name, ['.gz', '.zst']);
  if (found?.isFollowed || NO_DATA.test(name))
    throw badFile(
      `Files of type ${shown(extname(name) || name)} cannot be loaded: the name is that of a backup, a temporary file or no table. ` +
        'If it holds rows that no other file has, rename it. Otherwise dismiss it with silt unload.',
    );
  if (formatsByName(name).length > 0) return 'format';
  return found?.extension === '.txt' || extname(name) === '' ? 'text' : 'nothing';
}

/**
 * A `stated` format holds for every file. Otherwise the name narrows the choice, and the content decides among what
 * is left. With no name, the content alone does.
 */
export function formatOf(head: Buffer, name = '', stated?: string): Format {
  const chosen = [...FORMATS, ...AWS_FORMATS].find((format) => format.name === stated);
  // The format of an archive's members is what is stated.
  if (chosen) return ZIP.recognises?.(head, name) ? ZIP : chosen;
  const named = formatsByName(name);
  const candidates = named.length > 0 ? named : FORMATS;
  return candidates.find((format) => format.recognises?.(head, name)) ?? named.at(-1) ?? CSV;
}

/** The format that the table names, or else the one of AWS's that the file shows. Either overrides its extension. */
export function statedFormatOf(head: Buffer, name: string, options: SourceOptions): string | undefined {
  return options.format ?? awsFormatOf(head, name, options);
}
