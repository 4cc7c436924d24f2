// One table's routes: its description and history, writes and uploads.
import { randomUUID } from 'node:crypto';
import { messageOf, shown, SiltError } from '../lib/base/errors.ts';
import { jsonLines } from '../lib/formats/output/json-lines.ts';
import { MEDIA_TYPES } from '../lib/formats/output/media-types.ts';
import type { Row } from '../lib/engine/values.ts';
import type { LakeTable } from '../lib/lake/table/lake-table.ts';
import { RequestError } from './errors.ts';
import { readRowSet } from './statements.ts';
import type { ApiRequest, Transport } from './transport.ts';

/** Objects, or the bytes of a file in any landing format, which its content decides. */
export type TableContent = Iterable<object> | AsyncIterable<object> | { content: Blob | Uint8Array | string };

export interface Abortable {
  signal?: AbortSignal;
}

export interface TableWriteOptions extends Abortable {
  /** One is made for each call. Give your own to make the call safe to repeat from another process. */
  idempotencyKey?: string;
}

export interface TableWrite {
  version: number;
  rows: number;
}

export function tablePath(name: string): string {
  // A URL drops these as steps of its path.
  if (/^\.{0,2}$/.test(name)) throw new RequestError('invalid_name', `${shown(name)} is no table's name.`);
  return `/v1/tables/${encodeURIComponent(name)}`;
}

/** Objects are gathered first, since a request may have to be sent again. */
async function blobOf(rows: TableContent): Promise<Blob> {
  if (typeof rows !== 'object' || rows === null || ArrayBuffer.isView(rows))
    throw new RequestError('invalid_argument', 'Give an array of objects, or { content }.');
  if (Symbol.iterator in rows || Symbol.asyncIterator in rows) {
    const chunks: Uint8Array[] = [];
    try {
      for await (const chunk of jsonLines(rows)) chunks.push(chunk);
    } catch (cause) {
      throw cause instanceof SiltError ? new RequestError(cause.code, messageOf(cause), { cause }) : cause;
    }
    return new Blob(chunks, { type: MEDIA_TYPES.jsonl[0] });
  }
  const { content } = rows;
  if (typeof content === 'string' || content instanceof Uint8Array || content instanceof Blob)
    if (Object.keys(rows).length === 1) return new Blob([content]);
  throw new RequestError('invalid_argument', 'Put a single row in an array.');
}

export class ClientTable {
  readonly #transport: Transport;
  readonly #path: string;

  constructor(transport: Transport, name: string) {
    this.#transport = transport;
    this.#path = tablePath(name);
  }

  describe({ signal }: Abortable = {}): ReturnType<LakeTable['describe']> {
    return this.#transport.json({ method: 'GET', path: this.#path, signal });
  }

  /** Lists the commits, newest first. */
  history({ signal, ...query }: Abortable & { limit?: number } = {}): Promise<Row[]> {
    return this.#list('history', query, signal);
  }

  /** Lists the receipts of its files, oldest first. */
  loads({ signal, ...query }: Abortable & { file?: string; limit?: number; before?: string } = {}): Promise<
    Row[]
  > {
    return this.#list('loads', query, signal);
  }

  /** Adds rows in one commit, and creates the table if need be. */
  append(rows: TableContent, options: TableWriteOptions = {}): Promise<TableWrite> {
    return this.#write(rows, { mode: 'append' }, options);
  }

  overwrite(rows: TableContent, options: TableWriteOptions = {}): Promise<TableWrite> {
    return this.#write(rows, { mode: 'overwrite' }, options);
  }

  /** Matches rows by the columns in `key`, by default the table's `silt.ingest.key`. */
  upsert(rows: TableContent, options: TableWriteOptions & { key?: string[] } = {}): Promise<TableWrite> {
    return this.#write(rows, { mode: 'upsert', key: options.key?.join(',') }, options);
  }

  /** Puts a file of any size in landing, and gives its path there. `loads` tells what becomes of it. */
  async upload(
    content: TableContent,
    { name, signal, idempotencyKey = randomUUID() }: TableWriteOptions & { name?: string } = {},
  ): Promise<{ file: string }> {
    const [body, path] = [await blobOf(content), `${this.#path}/uploads`];
    const { url, file, expiresAt } = await this.#transport.json<{
      url: string;
      file: string;
      expiresAt: string | null;
    }>({ method: 'POST', path, query: { name }, idempotencyKey, signal });
    // A local server takes the file itself. Credentials go only to the address that the client was given.
    const target =
      expiresAt === null ? { query: Object.fromEntries(new URL(url).searchParams) } : { signedUrl: url };
    await this.#transport.send({ method: 'PUT', path, body, idempotencyKey, signal, ...target }, (response) =>
      response.arrayBuffer(),
    );
    return { file };
  }

  async #list(route: string, query: ApiRequest['query'], signal: AbortSignal | undefined): Promise<Row[]> {
    const request = { method: 'GET', path: `${this.#path}/${route}`, query, signal } as const;
    return (await this.#transport.send(request, readRowSet<Row>)).rows;
  }

  async #write(
    rows: TableContent,
    query: ApiRequest['query'],
    { idempotencyKey = randomUUID(), signal }: TableWriteOptions,
  ): Promise<TableWrite> {
    const body = await blobOf(rows);
    const headers = { 'content-type': body.type || 'application/octet-stream' };
    const path = `${this.#path}/rows`;
    return this.#transport.json({ method: 'POST', path, query, headers, body, idempotencyKey, signal });
  }
}
