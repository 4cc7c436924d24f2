// A file too large for one function takes the same path to its commit as any other. Only its hashing and its
// staging are done here, and they leave their results on the job's shelf: the load stops for each round
// of tasks, and finds them when it is run again.
import { createHash } from 'node:crypto';
import { present, sum } from '../../base/collections.ts';
import { hasCode, SiltError } from '../../base/errors.ts';
import { sha256, sha256OfChunks } from '../../base/hash.ts';
import { formatBytes, limitExceeded } from '../../base/limits.ts';
import type { Session } from '../../engine/session.ts';
import { compressionOf, type Decompressed, HEAD_BYTES } from '../../formats/decode.ts';
import {
  bytesOf,
  cutFile,
  type LargeFile,
  openPiece,
  type FileChunk,
  plainBytesOf,
} from '../../formats/split/pieces.ts';
import { readAs } from '../../formats/source.ts';
import { HANDED_OVER, type JobOptions, type OrHandedOver } from '../../jobs/job.ts';
import type { JobRun } from '../../jobs/records.ts';
import { runJob } from '../../jobs/run.ts';
import { purgedAt } from '../../log/horizon.ts';
import { isEnabled } from '../../protocol/properties/properties.ts';
import { IDENTITY_STEP } from '../../protocol/schema/schema.ts';
import { live, type Table } from '../../table/table.ts';
import { discardFiles } from '../../table/write/uploads.ts';
import type { OpenReceipt } from '../load/open-receipt.ts';
import type { Input } from '../schema/input.ts';
import {
  columnsText,
  inputOf,
  type PiecePlan,
  type PieceResult,
  type PieceTask,
  type PieceWork,
  pooledColumns,
  type SplitRequest,
} from './split-tasks.ts';
import { type StageOptions, Stager } from '../convert/stage.ts';
import { sourceOptions } from '../target.ts';
import type { LoadAttempt, StagedDeliveries } from '../load/load-attempt.ts';
import type { StreamedFile } from '../landing/delivery.ts';

type Staging = Pick<StageOptions, 'kept' | 'ingestedAtMs' | 'findMisfit'>;

export function cannotBeSplitFor({ limits }: Table, what: string): SiltError {
  const remedy = 'Send it as smaller files, or load it from your own machine with silt retry.';
  return limitExceeded(`The size of a file that ${what}`, formatBytes(limits.wholeFileBytes), remedy);
}

export class SplitFile implements StreamedFile {
  /** Set once a round of tasks has been handed over, so that the load must be run again after it. */
  isHandedOver = false;
  readonly #kind: PieceWork;
  readonly #file: LargeFile;
  readonly #plan: Pick<PiecePlan, 'job' | 'request'>;
  readonly #options: JobOptions;

  constructor(kind: PieceWork, file: LargeFile, job: JobRun, request: SplitRequest, options: JobOptions) {
    this.#kind = kind;
    this.#file = file;
    this.#plan = { job, request };
    this.#options = options;
  }

  async hashes(lengths: number[]): Promise<Map<number, string>> {
    const hash = async (): Promise<[number, string][]> => [
      ...(await sha256OfChunks(bytesOf(this.#file), lengths)),
    ];
    return new Map(lengths.length === 0 ? [] : await this.#shelved(['hashes', lengths], hash));
  }

  /** What a compressed file holds. Undefined for any other, and for one that its staging will reject. */
  async decompressed(session: Session): Promise<Decompressed | undefined> {
    const { store, object } = this.#file;
    const magic = await store.getRange(object.key, 0, Math.min(4, object.size), object.versionId);
    if (!compressionOf(magic)) return undefined;
    const chunks = (): Promise<AsyncIterable<Uint8Array>> => plainBytesOf(session, this.#file, magic);
    const { found } = await this.#shelved(['decompressed'], async () => {
      const hash = createHash('sha256');
      let [size, head] = [0, Buffer.alloc(0)];
      try {
        for await (const chunk of await chunks()) {
          session.throwIfStopped();
          if (size < HEAD_BYTES) head = Buffer.concat([head, chunk.subarray(0, HEAD_BYTES - size)]);
          hash.update(chunk);
          if ((size += chunk.length) > session.limits.fileBytes) return {};
        }
      } catch (error) {
        if (hasCode(error, 'bad_file', 'limit_exceeded')) return {};
        throw error;
      }
      return { found: { sha256: hash.digest('hex'), size, head: head.toString('base64') } };
    });
    const hashStarts = async (lengths: number[]): Promise<Map<number, string>> => {
      const hash = async (): Promise<[number, string][]> => [
        ...(await sha256OfChunks(await chunks(), lengths)),
      ];
      return new Map(lengths.length === 0 ? [] : await this.#shelved(['decompressed', lengths], hash));
    };
    return found && { ...found, head: Buffer.from(found.head, 'base64'), hashStarts };
  }

  /** Throws the file's fault. */
  async stage(
    { session, table, base, target }: LoadAttempt,
    opened: OpenReceipt,
    { kept, ingestedAtMs, findMisfit }: Staging,
  ): Promise<OrHandedOver<StagedDeliveries>> {
    const { definition, settings, isNew } = target;
    const options = sourceOptions(table, target);
    if (settings.mirror) throw cannotBeSplitFor(table, 'goes to a mirror');
    if (definition.schema.fields.some(({ metadata }) => IDENTITY_STEP in metadata))
      throw cannotBeSplitFor(table, 'fills an identity column');
    const marks = [options.format, options.delimiter, options.quote, options.escape, options.comment];
    const all = await this.#shelved(['pieces', options.encoding, options.header, ...marks], () =>
      cutFile(session, this.#file, options, table.runtime.uuid),
    );
    const plan = { ...this.#plan, definition, isNew };
    const pieces = opened.resumeAt ? await this.#after(table, all, opened.resumeAt.rows, plan) : all;
    if (pieces === HANDED_OVER) return pieces;
    // A purge deletes the files that are in no commit.
    const state = [
      pieces,
      live(base)?.metadata ?? base?.version,
      base?.protocol,
      base && purgedAt(base),
      isNew,
      kept !== undefined,
    ];
    const seen = await this.#round(table, pieces, ['seen', state], plan);
    if (seen === HANDED_OVER) return seen;
    const { outline, conversion, format } = await this.#shelved(['outline', state], async () => {
      const columns = pooledColumns(seen);
      // Staging no rows under all the pieces' observations settles the columns, as for a whole file.
      const source = await openPiece(session, this.#file, present(pieces[0]), options);
      const empty = readAs(source, (paths) => `FROM (${source.read(paths)}) LIMIT 0`);
      const input = inputOf(this.#file.name, empty, columns);
      const cannotWiden = new Set<string>();
      const stager = new Stager(session, {
        ...target,
        kept,
        findMisfit,
        cannotWiden,
        ingestedAtMs,
        runtime: table.runtime,
        firstLook: 'all',
      });
      const { files: _, loaded, ...rest } = await stager.stageOne(input);
      // Unchanged, it is a snapshot, whose store would not survive as JSON.
      const { protocol, metadata, schema } = rest.definition;
      rest.definition = { protocol, metadata, schema };
      return {
        format: source.format,
        outline: { ...rest, loaded: present(loaded.get(input)) },
        conversion: {
          columns: columnsText(columns),
          planned: rest.definition,
          stubborn: [...cannotWiden],
          ingestedAtMs,
        },
      };
    });
    // Such a commit has change files, which would have to hold the new rows too.
    if (
      kept &&
      settings.key.length === 0 &&
      (outline.rewrite ?? (!opened.resumeAt && opened.replaces[0])) &&
      isEnabled(definition.metadata.configuration, 'delta.enableChangeDataFeed')
    )
      throw cannotBeSplitFor(table, 'rewrites rows under a change feed');
    const results = await this.#round(table, pieces, ['converted', state], { ...plan, conversion });
    if (results === HANDED_OVER) return results;
    const input = {
      file: opened.file,
      source: { format },
      unpacked: await this.decompressed(session),
    } as Input;
    const loaded = new Map([[input, { ...outline.loaded, rows: sum(results.map(({ rows = 0 }) => rows)) }]]);
    return {
      written: { ...outline, files: [], loaded },
      parts: new Map([[opened, opened.content.parts.map((part) => ({ ...part, input, badRows: [] }))]]),
      stored: { adds: results.flatMap(({ adds = [] }) => adds), ingestedMs: conversion.ingestedAtMs },
    };
  }

  /** The pieces without the file's first rows. The last stays, even if that empties it. */
  async #after(
    table: Table,
    pieces: FileChunk[],
    rows: number,
    plan: Omit<PiecePlan, 'key'>,
  ): Promise<OrHandedOver<PieceTask[]>> {
    const counts = await this.#round(table, pieces, ['counted', pieces], { ...plan, isCount: true });
    if (counts === HANDED_OVER) return counts;
    let [first, skipsRows] = [0, rows];
    while (first < pieces.length - 1 && skipsRows >= (counts[first]?.rows ?? 0))
      skipsRows -= counts[first++]?.rows ?? 0;
    return [{ ...present(pieces[first]), skipsRows }, ...pieces.slice(first + 1)];
  }

  /** One task for each piece. The fault that comes first in the file is thrown. */
  async #round(
    table: Table,
    pieces: PieceTask[],
    name: unknown[],
    plan: Omit<PiecePlan, 'key'>,
  ): Promise<OrHandedOver<PieceResult[]>> {
    const key = keyOf(name);
    let results: PieceResult[] | undefined;
    // The calls of earlier passes answer at once, whichever round they were for.
    while (!(results = await this.#read<PieceResult[]>(key))) {
      const answer = await runJob(this.#kind, { table }, this.#options, async () => ({
        plan: { ...plan, key },
        tasks: pieces,
        bytes: Number.POSITIVE_INFINITY,
      }));
      this.isHandedOver = answer === HANDED_OVER;
      if (this.isHandedOver) return HANDED_OVER;
    }
    const fault = results.find((result) => result.fault)?.fault;
    if (!fault) return results;
    await discardFiles(
      table,
      results.flatMap(({ adds = [] }) => adds),
    );
    throw new SiltError(fault.code, fault.message);
  }

  /** Of two steps that run at once, both go on with what the first stored. */
  async #shelved<T>(name: unknown[], make: () => Promise<T>): Promise<T> {
    const key = keyOf(name);
    const found = await this.#read<T>(key);
    if (!found) await this.#file.shelf.create(key, Buffer.from(JSON.stringify(await make())));
    return found ?? present(await this.#read<T>(key));
  }

  async #read<T>(key: string): Promise<T | undefined> {
    const stored = await this.#file.shelf.get(key);
    return stored && (JSON.parse(stored.bytes.toString()) as T);
  }
}

function keyOf(name: unknown[]): string {
  return sha256(JSON.stringify(name));
}
