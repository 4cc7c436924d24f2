// Nothing can be decided about a file until it is hashed, which takes one core. A large text file under a new path
// nearly always loads, so the other cores begin to encode it meanwhile. The load uses that work only if it plans the same.
import { isDeepStrictEqual } from 'node:util';
import { MIB } from '../../base/limits.ts';
import type { Session } from '../../engine/session.ts';
import { compressionOf } from '../../formats/decode.ts';
import { inspect } from '../../formats/source.ts';
import { isReadInPlace } from '../../storage/folder-or-bucket.ts';
import type { Table } from '../../table/table.ts';
import { Stager } from '../convert/stage.ts';
import { TextStager } from '../convert/stage-text.ts';
import type { Delivery } from '../landing/delivery.ts';
import { folderColumns } from '../landing/landing-path.ts';
import type { Input } from '../schema/input.ts';
import type { Target } from '../schema/plan.ts';
import { type InputFile, openInput } from '../target.ts';

const LEAST_BYTES = 4 * MIB;
const TEXT_NAME = /\.(csv|tsv|json|jsonl|ndjson)$/i;

/** For an attempt that has one delivery. */
export class HeadStart {
  readonly text: TextStager;
  readonly #session: Session;
  readonly #table: Table;
  readonly #target: Target;
  #begun: { file: InputFile; input: Input; atMs: number } | undefined;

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

  async #encode({ file: name, store, object }: Delivery): Promise<void> {
    const [session, table, target] = [this.#session, this.#table, this.#target];
    const path = await session.localPath(store, object);
    if (compressionOf((await inspect(path)).head)) return;
    const file = { name, formatName: name, folderColumns: folderColumns(name), path, defersCheck: true };
    const input = await openInput(session, table, target, file);
    const { runtime } = table;
    const atMs = runtime.now();
    const options = { ...target, kept: undefined, runtime, ingestedAtMs: atMs, text: this.text };
    await new Stager(session, { ...options, firstLook: 'sample' }).beginEncoding(input);
    this.#begun = { file, input, atMs };
  }
}
