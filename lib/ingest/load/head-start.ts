// Nothing can be decided about a file until it is hashed, which takes one core. A large text file under a new path
// nearly always loads, so the other cores begin to encode it meanwhile. The load uses that work only if it plans the same.
// Text that is still being downloaded or decompressed is sampled from its start, and hashed and encoded as it comes.
// A download that starts over may bring another object, so it voids all of that.
import { isDeepStrictEqual } from 'node:util';
import { readRange } from '../../base/files.ts';
import { GrowingFile } from '../../base/growing-file.ts';
import { sha256OfAll } from '../../base/hash.ts';
import { MIB } from '../../base/limits.ts';
import type { Session } from '../../engine/session.ts';
import { compressionOf, gunzipFile, type Unpacked } from '../../formats/decode.ts';
import { LF, QUOTE } from '../../formats/text/records.ts';
import { isReadInPlace } from '../../storage/folder-or-bucket.ts';
import type { Table } from '../../table/table.ts';
import { Stager } from '../convert/stage.ts';
import { type ComingText, TextStager } from '../convert/stage-text.ts';
import type { Delivery } from '../landing/delivery.ts';
import { folderColumns } from '../landing/landing-path.ts';
import { compareUploads, type Placed } from '../order/upload-order.ts';
import type { Input } from '../schema/input.ts';
import type { Target } from '../schema/plan.ts';
import { type InputFile, openInput } from '../target.ts';
import type { BegunContent } from './content.ts';
import type { OpenReceipt } from './open-receipt.ts';

const LEAST_BYTES = 4 * MIB;
const TEXT_NAME = /\.(csv|tsv|json|jsonl|ndjson)(\.gz)?$/i;
/** How much is sampled of a text that is still coming. */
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

interface LocalText {
  name: string;
  path: string;
}

/** A delivery's file on this machine. */
interface Arrival extends Placed {
  copy: Promise<GrowingFile>;
}

/** For one attempt at a commit. It encodes only if every one of the attempt's deliveries is begun. */
export class HeadStart implements BegunContent {
  readonly text: TextStager;
  /** The time that the encoded rows have as their `_ingested_at`. */
  atMs: number | undefined;
  readonly #session: Session;
  readonly #table: Table;
  readonly #target: Target;
  readonly #deliveryCount: number;
  readonly #arrivals: Arrival[] = [];
  /** Both are by local path. */
  readonly #sampled = new Map<string, { file: InputFile; input: Input }>();
  readonly #hashes = new Map<string, Promise<string | undefined>>();
  #unpacking: { packed: GrowingFile; content: Promise<Unpacked> } | undefined;

  constructor(session: Session, table: Table, target: Target, deliveryCount: number) {
    this.text = new TextStager(session, isReadInPlace(table.log.store));
    this.#session = session;
    this.#table = table;
    this.#target = target;
    this.#deliveryCount = deliveryCount;
  }

  /** Ends once the session is free again. Whatever fails here, the load will meet and report. */
  async begin({ delivery, file, uploadedUs }: OpenReceipt): Promise<void> {
    const { object, split, isStart } = delivery;
    if (object.size < LEAST_BYTES || object.size > this.#session.limits.wholeFileBytes) return;
    if (!TEXT_NAME.test(file) || split || isStart) return;
    const copy = this.#copyOf(delivery);
    copy.catch(() => undefined);
    if (this.#arrivals.push({ file, uploadedUs, copy }) < this.#deliveryCount) return;
    const encoding = this.#deliveryCount > 1 ? this.#encodeAll() : this.#encodeOne(delivery, copy);
    await encoding.catch(() => undefined);
  }

  /** The file as it was opened and sampled, if it is now wanted in the same way. It is given once. */
  takeInput({ resumeAt, unpacked, ...file }: InputFile): Input | undefined {
    const sampled = this.#sampled.get(file.path);
    this.#sampled.delete(file.path);
    return !resumeAt && !unpacked && isDeepStrictEqual(file, sampled?.file) ? sampled?.input : undefined;
  }

  async hashOf(path: string): Promise<string | undefined> {
    return this.#hashes.get(path);
  }

  contentOf(path: string): Promise<Unpacked> | undefined {
    const { packed, content } = this.#unpacking ?? {};
    return packed?.path === path && !packed.hasFailed ? content : undefined;
  }

  /** Ends what was begun and never asked for. */
  async stop(): Promise<void> {
    await Promise.allSettled([this.text.stop(), this.#unpacking?.content, ...this.#hashes.values()]);
  }

  /** The file on this machine, as soon as its download has started, if it needs one. */
  #copyOf({ store, object }: Delivery): Promise<GrowingFile> {
    return new Promise((resolve, reject) => {
      const onDownload = (copy: GrowingFile): void => {
        this.#hashes.set(
          copy.path,
          sha256OfAll(copy.chunks()).catch(() => undefined),
        );
        resolve(copy);
      };
      this.#session
        .localPath(store, { ...object, onDownload })
        .then((path) => resolve(GrowingFile.whole(path)), reject);
    });
  }

  /** The kernel reads several files as one text, so they must be whole, and in the order of their loading. */
  async #encodeAll(): Promise<void> {
    // Of several snapshots, only the newest loads.
    if (this.#target.settings.mode === 'snapshot') return;
    const files: LocalText[] = [];
    for (const { file: name, copy } of this.#arrivals.toSorted(compareUploads)) {
      const file = await copy;
      await file.reach(Number.POSITIVE_INFINITY);
      if (compressionOf(await readRange(file.path, 0, 4))) return;
      files.push({ name, path: file.path });
    }
    await this.#sample(files);
  }

  async #encodeOne(delivery: Delivery, copy: Promise<GrowingFile>): Promise<void> {
    const file = await copy;
    const isGrowing = await file.reach(START_BYTES);
    const compression = compressionOf(await readRange(file.path, 0, 4));
    if (compression === 'gzip') await this.#encodeGzipped(delivery, file);
    else if (compression) return;
    else if (isGrowing) await this.#sampleStart(delivery.file, { file, size: delivery.object.size });
    else await this.#sample([{ name: delivery.file, path: file.path }]);
  }

  async #encodeGzipped({ file: name, store, object }: Delivery, packed: GrowingFile): Promise<void> {
    const session = this.#session;
    // Gzip ends with the size of its last member. If that is not the size of the text, the load plans otherwise.
    const end = await store.getRange(object.key, object.size - 4, object.size, object.versionId);
    const size = end.readUInt32LE();
    if (size < object.size || size > session.limits.wholeFileBytes) return;
    const file = new GrowingFile(session.newPath());
    const content = gunzipFile(session, packed.chunks(), file);
    this.#unpacking = { packed, content };
    content.then(
      () => file.end('whole'),
      (error: unknown) => file.end({ error }),
    );
    await this.#sampleStart(name, { file, size });
  }

  async #sampleStart(name: string, coming: ComingText): Promise<void> {
    await coming.file.reach(START_BYTES);
    const start = await this.#session.newFile(wholeRows(await readRange(coming.file.path, 0, START_BYTES)));
    await this.#sample([{ name, path: start }], coming);
  }

  async #sample(texts: readonly LocalText[], coming?: ComingText): Promise<void> {
    const [session, table, target] = [this.#session, this.#table, this.#target];
    const opened: { file: InputFile; input: Input }[] = [];
    for (const { name, path } of texts) {
      const file = { name, formatName: name, folderColumns: folderColumns(name), path, defersCheck: true };
      const input = await openInput(session, table, target, file);
      // What had to be tidied or transcoded cannot be read as it comes.
      if (coming && input.source.path !== path) return;
      opened.push({ file, input });
    }
    const { runtime } = table;
    const atMs = runtime.now();
    const options = { ...target, kept: undefined, runtime, ingestedAtMs: atMs, text: this.text };
    const inputs = opened.map(({ input }) => input);
    await new Stager(session, { ...options, firstLook: 'sample' }).beginEncoding(inputs, coming);
    for (const sampled of opened) this.#sampled.set(sampled.file.path, sampled);
    this.atMs = atMs;
  }
}
