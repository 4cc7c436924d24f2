// Unpacks the members of a zip archive to the scratch disk. Their names never become paths there.
import { writeFile } from 'node:fs/promises';
import { crc32 } from 'node:zlib';
import yauzl from 'yauzl';
import { shown } from '../../base/errors.ts';
import { readRange } from '../../base/files.ts';
import { limitExceeded } from '../../base/limits.ts';
import type { Session } from '../../engine/session.ts';
import { assertFileSize } from '../decode.ts';
import { assertRatio } from '../ratio.ts';
import { badFile, blameFile } from '../source.ts';

const MAX_MEMBERS = 20_000;
/** Of archives in each other. */
const MAX_DEPTH = 3;
/** What macOS and Windows put in an archive by themselves. */
const LITTER = /(^|\/)(__MACOSX\/|(\._[^/]*|\.DS_Store|Thumbs\.db|desktop\.ini|Icon\r)$)/i;
/** Office's and LibreOffice's documents are zip archives too. */
const DOCUMENT_PARTS = new Set([
  '[content_types].xml',
  '_rels/.rels',
  'xl/workbook.xml',
  'meta-inf/manifest.xml',
]);

export interface Member {
  /** Its path in the archive, after that of any archive that holds it. */
  name: string;
  path: string;
}

function isLink({ externalFileAttributes }: yauzl.Entry): boolean {
  return ((externalFileAttributes >>> 16) & 0o170000) === 0o120000;
}

/** Some tools update a member by adding it again. Loading both copies would double its rows, and either alone may lose some. */
function assertDistinctNames(entries: readonly yauzl.Entry[], folder: string): void {
  const names = new Set<string>();
  for (const { fileName } of entries) {
    if (names.has(fileName))
      throw badFile(
        `The archive has two members named ${shown(folder + fileName)}. Pack it again with only the current one, or give each its own name.`,
      );
    names.add(fileName);
  }
}

class Unpacker {
  readonly #session: Session;
  readonly #packedBytes: number;
  readonly #isWanted: (name: string) => boolean;
  #bytes = 0;
  #entries = 0;

  constructor(session: Session, packedBytes: number, isWanted: (name: string) => boolean) {
    this.#session = session;
    this.#packedBytes = packedBytes;
    this.#isWanted = isWanted;
  }

  async unpack(path: string, folder: string, depth: number): Promise<Member[] | undefined> {
    const zip = await yauzl.openPromise(path, { autoClose: false });
    try {
      if ((this.#entries += zip.entryCount) > MAX_MEMBERS)
        throw limitExceeded("The number of the archive's members", MAX_MEMBERS, 'Split the archive.');
      const entries: yauzl.Entry[] = [];
      for await (const entry of zip.eachEntry()) entries.push(entry);
      if (entries.some(({ fileName }) => DOCUMENT_PARTS.has(fileName.toLowerCase()))) return undefined;
      if (depth > MAX_DEPTH)
        throw limitExceeded('The depth of archives in each other', MAX_DEPTH, 'Unpack the inner ones.');
      const wanted = entries
        .filter((entry) => entry.uncompressedSize > 0 && !isLink(entry) && !LITTER.test(entry.fileName))
        .filter(({ fileName }) => this.#isWanted(folder + fileName.replace(/^(\.\/)+/, '')));
      assertDistinctNames(wanted, folder);
      // These are the sizes that the archive states. A member that outgrows its own fails to read.
      for (const { uncompressedSize } of wanted) this.#bytes += uncompressedSize;
      assertFileSize(this.#bytes, this.#session.limits);
      assertRatio('The unpacked archive', this.#bytes, this.#packedBytes);
      const members: Member[] = [];
      for (const entry of wanted) {
        const name = folder + entry.fileName;
        const member = { name, path: await this.#extract(zip, entry, name) };
        const isArchive = (await readRange(member.path, 0, 4)).toString('hex') === '504b0304';
        members.push(...((isArchive && (await this.unpack(member.path, `${name}/`, depth + 1))) || [member]));
      }
      return members;
    } finally {
      zip.close();
    }
  }

  async #extract(zip: yauzl.ZipFile, entry: yauzl.Entry, name: string): Promise<string> {
    if (entry.isEncrypted())
      throw badFile(`The member ${shown(name)} has a password. Pack the archive without one.`);
    if (![0, 8].includes(entry.compressionMethod))
      throw badFile(
        `The member ${shown(name)} is packed by method ${entry.compressionMethod}. Pack it with Deflate, or send it with gzip.`,
      );
    const session = this.#session;
    async function* checked(): AsyncGenerator<Buffer> {
      let checksum = 0;
      for await (const chunk of (await zip.openReadStreamPromise(entry)) as AsyncIterable<Buffer>) {
        session.throwIfStopped();
        checksum = crc32(chunk, checksum);
        yield chunk;
      }
      if (checksum !== entry.crc32) throw new Error(`the checksum of ${shown(name)} is wrong`);
    }
    const path = session.newPath();
    await writeFile(path, checked());
    return path;
  }
}

/** The files in an archive and in the archives inside it, but for empty ones. Undefined where it is an office document. */
export function unpackMembers(
  session: Session,
  { path, size }: { path: string; size: number },
  isWanted: (name: string) => boolean,
): Promise<Member[] | undefined> {
  return new Unpacker(session, size, isWanted)
    .unpack(path, '', 1)
    .catch((error: unknown) =>
      blameFile(error, (why) => `The zip archive is cut off or damaged (${why}). Send it again.`),
    );
}
