import { stat } from 'node:fs/promises';
import { extname } from 'node:path';
import { shown } from '../base/errors.ts';
import { readRange } from '../base/files.ts';
import type { Session } from '../engine/session.ts';
import { withoutBadLines, withoutBadRows } from './text/bad-records.ts';
import { readCsvLayout } from './csv/layout.ts';
import { openCsvAs, type RowsLayout } from './csv/csv.ts';
import {
  assertFileSize,
  compressionOf,
  decompress,
  notInEncoding,
  transcode,
  type Unpacked,
} from './decode.ts';
import { openJsonFile } from './json/json.ts';
import { openParquetFile } from './parquet/parquet.ts';
import { jsonFrom, rowsAfter } from './text/resume.ts';
import { badFile, type Source, type SourceOptions } from './source.ts';

type Format = 'csv' | 'tsv' | 'json' | 'parquet' | 'arrow' | 'xlsx';

const HEAD_BYTES = 64 * 1024;
const FORMATS: Record<string, Format | 'byContent'> = {
  '.csv': 'csv',
  '.tsv': 'tsv',
  '.tab': 'tsv',
  '.json': 'json',
  '.jsonl': 'json',
  '.ndjson': 'json',
  '.parquet': 'parquet',
  '.pq': 'parquet',
  '.arrow': 'arrow',
  '.arrows': 'arrow',
  '.feather': 'arrow',
  '.ipc': 'arrow',
  '.xlsx': 'xlsx',
  '.xlsm': 'xlsx',
  '.txt': 'byContent',
  '': 'byContent',
};

export async function inspect(path: string): Promise<{ path: string; size: number; head: Buffer }> {
  const { size } = await stat(path);
  return { path, size, head: await readRange(path, 0, Math.min(size, HEAD_BYTES)) };
}

export function formatByName(name: string): Format | 'byContent' {
  const extension = extname(name.toLowerCase().replace(/\.(gz|gzip|zst|zstd)$/, ''));
  const format = FORMATS[extension];
  if (format) return format;
  throw badFile(
    `Files of type ${shown(extension)} cannot be loaded. Save it as CSV, TSV, JSON, JSON Lines, Parquet, Arrow or xlsx.`,
  );
}

export function binaryFormat(head: Buffer): Format | undefined {
  const magic = head.toString('latin1', 0, 6);
  if (magic.startsWith('PAR1')) return 'parquet';
  if (magic.startsWith('PK\x03\x04')) return 'xlsx';
  return magic === 'ARROW1' || magic.startsWith('\xff\xff\xff\xff') ? 'arrow' : undefined;
}

/** The kind of text that a file holds, if its name says which. `binary` where it is no text. */
export function textFormat(name: string, head: Buffer): 'csv' | 'tsv' | 'json' | 'binary' | undefined {
  const named = formatByName(name);
  const format = named === 'byContent' ? binaryFormat(head) : named;
  return format === 'parquet' || format === 'arrow' || format === 'xlsx' ? 'binary' : format;
}

/** Throws if `head` is no UTF-8 text at all. */
export function isJsonText(format: Format | undefined, head: Buffer): boolean {
  const start = head.toString('hex', 0, 4);
  if (start === '504b0304')
    throw badFile(
      'The file is a zip archive or a workbook, not text. Name a workbook .xlsx, and unpack an archive.',
    );
  if (/^(fffe|feff|..00..00)/.test(start))
    throw notInEncoding('The text', 'UTF-8', start.startsWith('feff') ? 'utf-16be' : 'utf-16le');
  return format ? format === 'json' : /^\s*(\[\s*[{\]]|\{\s*["}])/.test(head.toString());
}

/** The content of a local file, if that is compressed. */
export async function unpack(session: Session, path: string): Promise<Unpacked | undefined> {
  const { size, head } = await inspect(path);
  assertFileSize(size, session.limits);
  const compression = compressionOf(head);
  return compression && decompress(session, path, compression);
}

/** Opens the local file at `path`, whose extension is that of `name`. */
export async function openSource(
  session: Session,
  path: string,
  name: string,
  options: SourceOptions,
): Promise<{ source: Source; unpacked?: Unpacked }> {
  const named = formatByName(name);
  const file = await inspect(path);
  const unpacked = compressionOf(file.head) && (options.unpacked ?? (await unpack(session, path)));
  const content = unpacked ? await inspect(unpacked.path) : file;
  return { source: await openContent(session, content, named, options), unpacked };
}

async function openContent(
  session: Session,
  content: Awaited<ReturnType<typeof inspect>>,
  named: Format | 'byContent',
  options: SourceOptions,
): Promise<Source> {
  let file = content;
  assertFileSize(file.size, session.limits);
  if (file.size === 0) throw badFile('The file is empty. Send it again with its content.');

  if (file.head.toString('hex', 0, 4) === 'd0cf11e0')
    throw badFile(
      'The file is a workbook with a password, or in the old .xls format. Save it as .xlsx, with no password.',
    );
  const format = named === 'byContent' ? binaryFormat(file.head) : named;
  const { onBadRecord, footerRows = 0, resumeAt } = options;
  const rest = (source: Source): Source => (resumeAt ? rowsAfter(source, resumeAt.rows) : source);
  if (format === 'parquet') return rest(await openParquetFile(session, file.path, file.size));
  if (format === 'arrow') return rest(await (await import('./arrow/arrow.ts')).openArrow(session, file.path));
  if (format === 'xlsx') return rest(await (await import('./xlsx/open.ts')).openXlsx(session, file, options));

  if (options.encoding !== 'utf-8')
    file = await inspect(await transcode(session, file.path, options.encoding));
  if (isJsonText(format, file.head)) {
    let path = resumeAt ? await jsonFrom(session, file.path, resumeAt) : file.path;
    if (onBadRecord) path = await withoutBadLines(session, { path, head: file.head }, onBadRecord);
    const source = await openJsonFile(session, path === file.path ? file : await inspect(path));
    // The start of such a copy may be all blank lines, and tell nothing of how its records are framed.
    return (resumeAt && (await source.repair?.())) ?? source;
  }
  const whole = await readCsvLayout(session, file, format === 'tsv' ? '\t' : ',', options);
  const layout = resumeAt ? { ...whole, firstDataLine: resumeAt.line, isHeaderFirst: false } : whole;
  const placed: RowsLayout = { ...layout, firstDataOffset: resumeAt?.offset };
  if (!onBadRecord) return openCsvAs(session, file, placed, footerRows);
  const sifted = await inspect(await withoutBadRows(session, file.path, placed, footerRows, onBadRecord));
  return openCsvAs(session, sifted, layout, footerRows);
}
