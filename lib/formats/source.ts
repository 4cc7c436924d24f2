// What every format's reader takes and gives.
import { statSync } from 'node:fs';
import { messageOf, SiltError } from '../base/errors.ts';
import { readRange } from '../base/files.ts';
import { type Wording, worded } from '../base/wording.ts';
import type { SqlType } from '../engine/types.ts';
import type { DataType, StructField } from '../protocol/schema/schema.ts';
import type { DurationLeaf } from './convert/durations.ts';
import type { Position } from './fault.ts';
import type { TextLayout } from './kernel/task.ts';
import type { Observed } from './observe/observed.ts';
import type { TextRecord } from './text/records.ts';

export interface LocalFile {
  path: string;
  size: number;
  /** Its first 64 KiB. */
  head: Buffer;
}

export async function inspect(path: string): Promise<LocalFile> {
  const { size } = statSync(path);
  return { path, size, head: await readRange(path, 0, Math.min(size, 64 * 1024)) };
}

export interface BadRecord {
  line: number;
  text: string;
  reason: string;
}

/** Where to go on reading a file that has grown. Text goes by the offset and line, and other formats by the rows. */
export interface ResumePoint {
  /** How many rows lie before it, bad ones included. */
  rows: number;
  /** In the file's text as UTF-8. */
  offset: number;
  line: number;
}

/** What a table's settings say about reading bytes. */
export interface SourceOptions {
  /** The file's content, where it has been decompressed already. */
  unpacked?: { path: string; size: number; sha256: string };
  /** The name of the format that every file has, whatever its name and content say. */
  format?: string;
  /** What the file's name tells: its format, only that it may be text (`.txt`, or no extension), or nothing. */
  nameSays?: 'format' | 'text' | 'nothing';
  encoding: string;
  delimiter?: string;
  /** Empty where quotes are plain text. */
  quote?: string;
  escape?: string;
  comment?: string;
  /** `true` vouches for the first row; a list names the columns of a file that has no header. */
  header?: true | string[];
  footerRows?: number;
  sheet?: string;
  /** The dotted path to the records in JSON or XML. */
  records?: string;
  /** It came from a program or a stream, which may send its rows with nothing around them. */
  isBody?: boolean;
  nullValues: string[];
  /** Is told of each malformed record, which is then left out instead of rejecting the file. */
  onBadRecord?: (record: BadRecord) => void;
  /** Only the rows from here on are read. How the file is laid out still comes from its start. */
  resumeAt?: ResumePoint;
  /** The headers that the table knows, in lower case. They tell a header from a title or from data. */
  knownHeaders: ReadonlySet<string>;
  /** The table's columns, with `void` for one that has no type yet. They tell XML what is a list though it has one item. */
  schema?: DataType;
  /** The columns by which rows are matched, where they are. */
  key?: string[];
  /** What the path of an archive's member says, by the rules of landing. */
  paths?: {
    isIgnored(path: string): boolean;
    folderColumns(path: string): { header: string; value: string | null }[];
  };
  /** The caller runs `Source.check` if it needs to, which spares a pass over a file that the kernel reads. */
  defersCheck?: boolean;
  /** The file was unpacked from an archive. */
  isMember?: boolean;
  /** Those whose columns hold numbers. */
  numberHeaders?: ReadonlySet<string>;
  /** The table's columns. AWS's outputs are looked for only where this is given. */
  tableColumns?: readonly StructField[];
  newColumns?: 'infer' | 'add' | 'reject';
}

export interface SourceColumn {
  header: string;
  /** Absent where the cells are text, whose type has yet to be inferred. */
  type?: SqlType;
  /** For such text: the type that the format gives it, whatever its values look like. */
  statedType?: DataType;
  /** A workbook holds some of its cells as text, whatever they look like. */
  holdsText?: boolean;
  /** Some of its number cells have a decimal point. */
  holdsFractions?: boolean;
  /** Some of its text cells are numbers with two readings, such as `1,234`, and none shows the mark to be a point. */
  holdsAmbiguousText?: boolean;
  /** Some of its number cells have the format of a code, such as `00000`. */
  holdsCodes?: boolean;
  durations?: DurationLeaf[];
}

/** A file that DuckDB can read. */
export interface Source {
  format: 'csv' | 'sheet' | 'json' | 'typed';
  /** A key: sources for which it is equal can be read by one query. */
  layout: string;
  path: string;
  size: number;
  /** Empty for JSON, where each record names its own. */
  columns: SourceColumn[];
  isCommaSeparated?: boolean;
  /** `path` is a Parquet file, whose values are read as they are stored. */
  isParquet?: boolean;
  /** How many rows the file says that it has. A load that finds another number rejects it. */
  statedRows?: number;
  notes: string[];
  /** A query with `file`, the index in `paths`, and `c0`, `c1`… or, for JSON, `json`. */
  read(paths: string[]): string;
  /** Set where `path` is text that the kernel may read in place of `read`. */
  text?: TextLayout;
  /** Under `defersCheck`: what must pass before the rows of `read` are trusted. If it fails, `repair` is next. */
  check?(): Promise<void>;
  /** Where in the file the query's nth row is. */
  locate(row: number): Promise<Position>;
  /** For an archive: the member that the query's nth row is from. */
  memberAt?(row: number): Promise<string>;
  /** For JSON that came with a schema: what a key can hold, given what its values showed. */
  stated?(key: string, seen: Observed): Observed;
  /** The keys of that schema that are columns even if no record has them. */
  statedKeys?: string[];
  /** Where `stated` needs only keys: a small file, to `read` in place of `path`, whose rows have them all. */
  keySample?: string;
  /** Its columns come and go from file to file, so a new one in place of a known one is no sign of a rename. */
  hasOptionalColumns?: boolean;
  /** The text of the query's rows, in batches. */
  records?(): AsyncIterable<TextRecord[]>;
  /** Where there is no text but rows have numbers of their own: a query with the `line` of each. */
  lines?: string;
  /** After DuckDB refused the file: a source that it can read, or an error that names the line. */
  repair?(): Promise<Source>;
}

/** The source with other rows, which must come from `read`: the faster ways that read its file directly are removed. */
export function readAs(source: Source, read: Source['read']): Source {
  return {
    ...source,
    read,
    text: undefined,
    isParquet: undefined,
    statedRows: undefined,
    keySample: undefined,
  };
}

export function badFile(message: Wording, cause?: unknown): SiltError {
  return new SiltError('bad_file', message, { cause });
}

export function noTable(remedy: Wording): SiltError {
  return badFile(
    worded`The file's name does not say what it is, and its content is neither JSON nor a table. ${remedy}`,
  );
}

/** Blames the file for what a decoder threw, unless that is an error of ours or of the disk. */
export function blameFile(error: unknown, explain: (why: string) => string): never {
  if (error instanceof SiltError || (error instanceof Error && 'syscall' in error)) throw error;
  throw badFile(explain(messageOf(error)), error);
}

/** The remedy of changing a setting. Ingest spells it as the statement that sets it. */
export function setting(name: string, value: string): Wording {
  return [{ property: `silt.ingest.${name}`, value }];
}
