// A workbook is a zip archive of XML parts. Each is read as a stream.
import { crc32 } from 'node:zlib';
import { SaxesParser } from 'saxes';
import yauzl from 'yauzl';
import type { SiltError } from '../../base/errors.ts';
import { limitExceeded } from '../../base/limits.ts';
import type { Session } from '../../engine/session.ts';
import { assertFileSize } from '../decode.ts';
import { assertRatio } from '../ratio.ts';
import { badFile, blameFile } from '../source.ts';

const MAX_PARTS = 20_000;

export type Attributes = Record<string, string | undefined>;

/** Elements come by their local names, whatever prefix their writer chose. */
export interface XmlHandlers {
  open?(name: string, attributes: Attributes): void;
  text?(text: string): void;
  close?(name: string): void;
}

function damage(why: string): string {
  return `The workbook is cut off or damaged (${why}). Save it as .xlsx and send it again.`;
}

export function damagedWorkbook(why: string): SiltError {
  return badFile(damage(why));
}

function localName(name: string): string {
  return name.slice(name.indexOf(':') + 1);
}

export class Archive {
  readonly #session: Session;
  readonly #zip: yauzl.ZipFile;
  readonly #parts = new Map<string, yauzl.Entry>();

  private constructor(session: Session, zip: yauzl.ZipFile) {
    this.#session = session;
    this.#zip = zip;
  }

  static async with<T>(session: Session, path: string, work: (archive: Archive) => Promise<T>): Promise<T> {
    const blame = (error: unknown): never => blameFile(error, damage);
    const zip = await yauzl.openPromise(path, { autoClose: false }).catch(blame);
    try {
      const archive = new Archive(session, zip);
      await archive.#list().catch(blame);
      return await work(archive);
    } finally {
      zip.close();
    }
  }

  /** A part's size once unpacked. Undefined where there is no such part. */
  sizeOf(part: string): number | undefined {
    return this.#parts.get(part.toLowerCase())?.uncompressedSize;
  }

  /** Yields after each chunk, so that the caller can take what the handlers gathered, or stop. */
  async *stream(part: string, handlers: XmlHandlers): AsyncGenerator<void> {
    const entry = this.#parts.get(part.toLowerCase());
    if (!entry) throw damagedWorkbook(`it lacks ${part}`);
    const parser = new SaxesParser({ position: false, xmlns: false });
    parser.on('opentag', ({ name, attributes }) => handlers.open?.(localName(name), attributes));
    parser.on('text', (text) => handlers.text?.(text));
    parser.on('cdata', (text) => handlers.text?.(text));
    parser.on('closetag', ({ name }) => handlers.close?.(localName(name)));
    const decoder = new TextDecoder('utf-8', { fatal: true });
    let checksum = 0;
    try {
      for await (const chunk of await this.#zip.openReadStreamPromise(entry)) {
        this.#session.throwIfStopped();
        checksum = crc32(chunk as Buffer, checksum);
        parser.write(decoder.decode(chunk as Buffer, { stream: true }));
        yield;
      }
      if (checksum !== entry.crc32) throw damagedWorkbook(`the checksum of ${part} is wrong`);
      parser.close();
    } catch (error) {
      blameFile(error, damage);
    }
    yield;
  }

  async read(part: string, handlers: XmlHandlers): Promise<void> {
    for await (const _ of this.stream(part, handlers));
  }

  /** The sizes are those that the archive states, and a part that outgrows its own fails to read. */
  async #list(): Promise<void> {
    if (this.#zip.entryCount > MAX_PARTS)
      throw limitExceeded("The number of the workbook's parts", MAX_PARTS, 'Save the sheet as CSV.');
    let bytes = 0;
    for await (const entry of this.#zip.eachEntry()) {
      this.#parts.set(entry.fileName.toLowerCase(), entry);
      bytes += entry.uncompressedSize;
    }
    assertFileSize(bytes, this.#session.limits);
    assertRatio('The unpacked workbook', bytes, this.#zip.fileSize);
  }
}
