// From a local file to a `Source`: decompress it, choose its format, convert text to UTF-8, and open it.
import type { Session } from '../engine/session.ts';
import {
  assertFileSize,
  compressionOf,
  decompress,
  notInEncoding,
  transcode,
  type Unpacked,
} from './decode.ts';
import { checkName, type Format, formatOf, statedFormatOf } from './formats.ts';
import { badFile, inspect, type LocalFile, noTable, type Source, type SourceOptions } from './source.ts';
import { rowsAfter } from './text/resume.ts';
import { isUtf8File } from './text/utf8-check.ts';

/** The first bytes of bzip2, xz, LZ4, framed Snappy and 7-Zip. */
const OTHER_COMPRESSION = /^(425a683.314159265359|fd377a585a00|04224d18|ff060000734e61507059|377abcaf271c)/;

/** The format of text that is in UTF-8 by now. Throws if `head` is plainly something else. */
export function textFormatOf(head: Buffer, name: string, stated?: string): Format {
  const start = head.toString('hex', 0, 4);
  if (start === '504b0304')
    throw badFile(
      'The file is a zip archive or a workbook, not text. Name a workbook .xlsx, and an archive .zip.',
    );
  if (OTHER_COMPRESSION.test(head.toString('hex', 0, 10)) || compressionOf(head))
    throw badFile(
      'The file is compressed in a way that cannot be read. Compress it once, with gzip or zstd.',
    );
  if (/^(fffe|feff|..00..00)/.test(start))
    throw notInEncoding('UTF-8', start.startsWith('feff') ? 'utf-16be' : 'utf-16le');
  return formatOf(head, name, stated);
}

/** The content of a local file, if that is compressed. */
export async function unpack(session: Session, path: string): Promise<Unpacked | undefined> {
  const { size, head } = await inspect(path);
  assertFileSize(size, session.limits);
  const compression = compressionOf(head);
  return compression && decompress(session, path, compression);
}

/** Opens the local file at `path`, which came under `name`. */
export async function openSource(
  session: Session,
  path: string,
  name: string,
  options: SourceOptions,
): Promise<{ source: Source; unpacked?: Unpacked }> {
  const nameSays = checkName(name, options.format);
  const file = await inspect(path);
  const unpacked = compressionOf(file.head) && (options.unpacked ?? (await unpack(session, path)));
  const content = unpacked ? await inspect(unpacked.path) : file;
  return { source: await openContent(session, content, name, { ...options, nameSays }), unpacked };
}

async function openContent(
  session: Session,
  content: LocalFile,
  name: string,
  options: SourceOptions,
): Promise<Source> {
  assertFileSize(content.size, session.limits);
  const stated = statedFormatOf(content.head, name, options);
  // DynamoDB exports an empty partition as an empty file.
  if (content.size === 0 && stated !== 'dynamodb')
    throw badFile('The file is empty. Send it again with its content.');
  if (content.head.toString('hex', 0, 4) === 'd0cf11e0')
    throw badFile(
      'The file is a workbook with a password, or in the old .xls format. Save it as .xlsx, with no password.',
    );
  const { encoding, resumeAt } = options;
  let [file, format] = [content, formatOf(content.head, name, stated)];
  if (!format.isBinary) {
    // A program's rows and a stream's records are in UTF-8, whatever the table's files are in.
    const isUtf8 =
      encoding === 'utf-8' || (options.isBody && format.name === 'json' && (await isUtf8File(file.path)));
    if (!isUtf8) file = await inspect(await transcode(session, file.path, encoding));
    format = textFormatOf(file.head, name, stated);
    if (options.nameSays === 'nothing' && file.head.includes(0))
      throw noTable('Save it as CSV, JSON, Parquet or another format that can be loaded.');
  }
  const source = await format.open(
    session,
    file,
    options,
    async (...member) => (await openSource(session, ...member)).source,
  );
  return resumeAt && !resumesAtByte(format) && !format.events ? rowsAfter(source, resumeAt.rows) : source;
}

export function resumesAtByte({ isBinary, splitsInto }: Format): boolean {
  return !isBinary && splitsInto !== undefined;
}
