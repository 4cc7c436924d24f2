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
import { assertLoadableName, type Format, formatOf } from './formats.ts';
import { badFile, inspect, type LocalFile, type Source, type SourceOptions } from './source.ts';
import { rowsAfter } from './text/resume.ts';

/** The format of text that is in UTF-8 by now. Throws if `head` is plainly something else. */
export function textFormatOf(head: Buffer, name: string): Format {
  const start = head.toString('hex', 0, 4);
  if (start === '504b0304')
    throw badFile(
      'The file is a zip archive or a workbook, not text. Name a workbook .xlsx, and unpack an archive.',
    );
  if (/^(fffe|feff|..00..00)/.test(start))
    throw notInEncoding('UTF-8', start.startsWith('feff') ? 'utf-16be' : 'utf-16le');
  return formatOf(head, name);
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
  assertLoadableName(name);
  const file = await inspect(path);
  const unpacked = compressionOf(file.head) && (options.unpacked ?? (await unpack(session, path)));
  const content = unpacked ? await inspect(unpacked.path) : file;
  return { source: await openContent(session, content, name, options), unpacked };
}

async function openContent(
  session: Session,
  content: LocalFile,
  name: string,
  options: SourceOptions,
): Promise<Source> {
  assertFileSize(content.size, session.limits);
  if (content.size === 0) throw badFile('The file is empty. Send it again with its content.');
  if (content.head.toString('hex', 0, 4) === 'd0cf11e0')
    throw badFile(
      'The file is a workbook with a password, or in the old .xls format. Save it as .xlsx, with no password.',
    );
  const { encoding, resumeAt } = options;
  let [file, format] = [content, formatOf(content.head, name)];
  if (!format.isBinary) {
    if (encoding !== 'utf-8') file = await inspect(await transcode(session, file.path, encoding));
    format = textFormatOf(file.head, name);
  }
  const source = await format.open(session, file, options);
  return resumeAt && !resumesAtByte(format) ? rowsAfter(source, resumeAt.rows) : source;
}

export function resumesAtByte({ isBinary, splitsInto }: Format): boolean {
  return !isBinary && splitsInto !== undefined;
}
