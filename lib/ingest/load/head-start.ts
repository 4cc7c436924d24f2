// Nothing can be decided about a file until it is hashed, which takes one core. A large text file under a new path
// nearly always loads, so the other cores begin to encode it meanwhile. The load uses that work only if it plans the same.
// Gzipped text is sampled from its start, and encoded as it comes out of the decompression.
import { isDeepStrictEqual } from 'node:util';
import { readRange } from '../../base/files.ts';
import { GrowingFile } from '../../base/growing-file.ts';
import { MIB } from '../../base/limits.ts';
import type { Session } from '../../engine/session.ts';
import { compressionOf, decompress, type Unpacked } from '../../formats/decode.ts';
import { inspect } from '../../formats/source.ts';
import { LF, QUOTE } from '../../formats/text/records.ts';
import { isReadInPlace } from '../../storage/folder-or-bucket.ts';
import type { Table } from '../../table/table.ts';
import { Stager } from '../convert/stage.ts';
import { type ComingText, TextStager } from '../convert/stage-text.ts';
import type { Delivery } from '../landing/delivery.ts';
import { folderColumns } from '../landing/landing-path.ts';
import type { Input } from '../schema/input.ts';
import type { Target } from '../schema/plan.ts';
import { type InputFile, openInput } from '../target.ts';

const LEAST_BYTES = 4 * MIB;
const TEXT_NAME = /\.(csv|tsv|json|jsonl|ndjson)(\.gz)?$/i;
/** How much of a gzipped file's text is sampled. */
const START_BYTES = 1.25 * MIB;

/** Up to the last line end that is outside quotes. */
function wholeRows(text: Buffer): Buffer {
  let [end, isQuoted] = [0, false];
  for (let at = 0; at < text.length; at++) {
    if (text[at] === QUOTE) isQuoted = !isQuoted;
    else if (text[at] === LF && !isQuoted) end = at + 1;
  }
  return text.subarray(0, end);
}

/** For an attempt that has one delivery. */
export class HeadStart {
  readonly text: TextStager;
  readonly #session: Session;
  readonly #table: Table;
  readonly #target: Target;
  #begun: { file: InputFile; input: Input; atMs: number } | undefined;
  #unpacking: { path: string; content: Promise<Unpacked> } | undefined;

  constructor(session: Session, table: Table, target: Target) {
    this.text = new TextStager(session, isReadInPlace(table.log.store));
    this.#session = session;
    this.#table = table;
    this.#target = target;
  }

  /** The time that the encoded rows have as their `_ingested_at`. */
  get atMs(): number | undefined {
    return this.#begun?.atMs;
  }

  /** Ends once the file is sampled and the session is free again. Whatever fails here, the load will meet and report. */
  async begin(delivery: Delivery): Promise<void> {
    const { file, object, split, isStart } = delivery;
    if (object.size < LEAST_BYTES || object.size > this.#session.limits.wholeFileBytes) return;
    if (TEXT_NAME.test(file) && !split && !isStart) await this.#encode(delivery).catch(() => undefined);
  }

  /** The file as it was opened and sampled, if it is now wanted in the same way. It is given once. */
  takeInput({ resumeAt, unpacked, ...file }: InputFile): Input | undefined {
    const begun = this.#begun;
    this.#begun = undefined;
    return !resumeAt && !unpacked && isDeepStrictEqual(file, begun?.file) ? begun?.input : undefined;
  }

  takeUnpacking(path: string): Promise<Unpacked> | undefined {
    return this.#unpacking?.path === path ? this.#unpacking.content : undefined;
  }

  /** Ends what was begun and never asked for. */
  async stop(): Promise<void> {
    await Promise.allSettled([this.text.stop(), this.#unpacking?.content]);
  }

  async #encode({ file: name, store, object }: Delivery): Promise<void> {
    const { path, size, head } = await inspect(await this.#session.localPath(store, object));
    const compression = compressionOf(head);
    if (!compression) await this.#sample(name, path);
    else if (compression === 'gzip') await this.#encodeGzipped(name, path, size);
  }

  async #encodeGzipped(name: string, path: string, packedBytes: number): Promise<void> {
    const session = this.#session;
    // Gzip ends with the size of its last member. If that is not the size of the text, the load plans otherwise.
    const size = (await readRange(path, packedBytes - 4, 4)).readUInt32LE();
    if (size < packedBytes || size > session.limits.wholeFileBytes) return;
    const file = new GrowingFile(session.newPath());
    const content = decompress(session, path, 'gzip', file);
    this.#unpacking = { path, content };
    content.then(
      () => file.end('whole'),
      (error: unknown) => file.end({ error }),
    );
    await file.reach(START_BYTES);
    const start = await session.newFile(wholeRows(await readRange(file.path, 0, START_BYTES)));
    await this.#sample(name, start, { file, size });
  }

  async #sample(name: string, path: string, coming?: ComingText): Promise<void> {
    const [session, table, target] = [this.#session, this.#table, this.#target];
    const file = { name, formatName: name, folderColumns: folderColumns(name), path, defersCheck: true };
    const input = await openInput(session, table, target, file);
    // What had to be tidied or transcoded cannot be read as it comes.
    if (coming && input.source.path !== path) return;
    const { runtime } = table;
    const atMs = runtime.now();
    const options = { ...target, kept: undefined, runtime, ingestedAtMs: atMs, text: this.text };
    await new Stager(session, { ...options, firstLook: 'sample' }).beginEncoding(input, coming);
    this.#begun = { file, input, atMs };
  }
}
