// Google Cloud Storage. Only a gs:// URL loads this file, and with it the SDK.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import type { IncomingHttpHeaders } from 'node:http';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { type FileMetadata, type Bucket as GoogleBucket, Storage } from '@google-cloud/storage';
import { present } from '../../base/collections.ts';
import { messageOf, SiltError } from '../../base/errors.ts';
import { MIB } from '../../base/limits.ts';
import {
  type Bucket,
  type UploadBody,
  type Identity,
  pages,
  type UploadPart,
  type Send,
  sizeOf,
  type Verdict,
  type Watch,
  type Write,
} from '../bucket.ts';
import { USER_AGENT } from './gcs-transport.ts';
import type { ObjectInfo } from '../object-store.ts';
import { requestFailure } from '../refusal.ts';
import { httpVerdict, NoAnswer } from '../requests.ts';

/** A resumable upload costs one more round trip. */
const ONE_REQUEST_BYTES = 8 * MIB;
/** The SDK cannot abort a request, so this is what frees the socket of one that was given up. */
const ABANDONED_MS = 600_000;

interface Listing {
  items?: FileMetadata[];
  prefixes?: string[];
  nextPageToken?: string;
}

/** The SDK throws its own errors, those of two HTTP clients, and plain JSON. */
interface GoogleError {
  code?: unknown;
  message?: string;
  response?: { status?: number };
}

function statusOf({ code, response }: GoogleError): number | undefined {
  return response?.status ?? (Number(code) || undefined);
}

/** Where a download fails, the message is the whole JSON answer. */
function reasonOf({ message = '' }: GoogleError): string {
  return /"message": *"((?:[^"\\]|\\.)*)"/.exec(message)?.[1] ?? message;
}

/** The generation stands in as the ETag, which a change of metadata would move too. */
function infoOf({ name = '', size, timeCreated = '', generation }: FileMetadata): ObjectInfo {
  return {
    key: name,
    size: Number(size ?? 0),
    modifiedMs: Date.parse(timeCreated),
    etag: String(generation),
  };
}

async function* chunksOf(content: UploadBody, watch: Watch): AsyncGenerator<Uint8Array> {
  if ('path' in content) {
    for await (const chunk of createReadStream(content.path) as AsyncIterable<Buffer>) {
      watch.progress();
      yield chunk;
    }
  } else if (content.bytes.length > 0) yield content.bytes;
}

export class GcsBucket implements Bucket {
  readonly keysPerDelete = 1;
  readonly #bucket: GoogleBucket;

  constructor(name: string) {
    const storage = new Storage({
      retryOptions: { autoRetry: false, retryableErrorFn: () => false },
      timeout: ABANDONED_MS,
      userAgent: USER_AGENT,
    });
    // Unlike Google's other SDKs, this one leaves the path out after STORAGE_EMULATOR_HOST.
    storage.baseUrl = `${storage.apiEndpoint}/storage/v1`;
    this.#bucket = storage.bucket(name);
  }

  url(key: string): string {
    return `gs://${this.#bucket.name}/${key}`;
  }

  verdictOf(error: unknown): Verdict {
    const [status, reason] = [statusOf(error as GoogleError), reasonOf(error as GoogleError)];
    if (status === 404 && !/bucket does not exist/i.test(reason)) return 'absent';
    // An organization's policy refuses with a 412 too.
    if (status === 412 && !/constraint/i.test(reason)) return 'unmet';
    return httpVerdict(status, error);
  }

  failure(url: string, cause: unknown): SiltError {
    const [status, reason] = [statusOf(cause as GoogleError), reasonOf(cause as GoogleError)];
    if (status === 401 || /default credentials|invalid_grant/.test(reason))
      return new SiltError(
        'storage_failed',
        `No valid Google credentials were found for ${url}. Set GOOGLE_APPLICATION_CREDENTIALS, or run gcloud auth application-default login. (${reason})`,
        { cause },
      );
    return requestFailure(
      url,
      status ? `${status}: ${reason}` : reason,
      cause,
      status === 403 || status === 404,
    );
  }

  async head(key: string): Promise<ObjectInfo & { writeId?: string }> {
    const [metadata] = await this.#bucket.file(key).getMetadata();
    return { ...infoOf(metadata), writeId: metadata.metadata?.siltwrite?.toString() };
  }

  async open(
    key: string,
    { range }: UploadPart,
    watch: Watch,
  ): Promise<{ info: ObjectInfo; body: Readable }> {
    // We want the stored bytes even under Content-Encoding: gzip, since sizes and ranges refer to those.
    const body = this.#bucket.file(key).createReadStream({
      ...(range && { start: range.start, end: range.end - 1 }),
      decompress: false,
      validation: false,
    });
    // An error also reaches whoever reads the body. A listener for `readable` makes the SDK send the request.
    body.on('error', () => undefined).once('readable', () => undefined);
    const { signal } = watch;
    const [{ statusCode, headers }] = (await once(body, 'response', { signal })) as [
      { statusCode: number; headers: IncomingHttpHeaders },
    ];
    if (statusCode >= 300) throw (await once(body, 'error', { signal }))[0];
    const info = {
      key,
      size: Number(headers['content-length'] ?? (range ? 0 : headers['x-goog-stored-content-length']) ?? 0),
      modifiedMs: Date.parse(headers['last-modified'] ?? ''),
      etag: String(present(headers['x-goog-generation'])),
    };
    if (!Number.isNaN(info.modifiedMs)) return { info, body };
    return { info: { ...info, modifiedMs: (await this.head(key)).modifiedMs }, body };
  }

  async write(key: string, { content, expected, writeId }: Write, watch: Watch): Promise<Identity> {
    const md5 = createHash('md5');
    for await (const chunk of chunksOf(content, watch)) md5.update(chunk);
    const file = this.#bucket.file(key);
    const upload = file.createWriteStream({
      resumable: sizeOf(content) > ONE_REQUEST_BYTES,
      preconditionOpts: expected === undefined ? {} : { ifGenerationMatch: expected ?? 0 },
      // The service checks the hash before it stores. The SDK's own check comes after, and deletes whatever is there.
      validation: false,
      metadata: { md5Hash: md5.digest('base64'), metadata: { siltwrite: writeId } },
    });
    await pipeline(chunksOf(content, watch), upload, { signal: watch.signal }).catch((error: unknown) => {
      if (error instanceof Error && error.name === 'FetchError') throw new NoAnswer(messageOf(error));
      throw error;
    });
    return { etag: String(present(file.metadata.generation)) };
  }

  async *list(prefix: string, startAfter: string | undefined, send: Send): AsyncIterable<ObjectInfo> {
    // GCS includes the start offset in its listing, so that key is left out here.
    for await (const { items = [] } of this.#pages(
      { prefix, ...(startAfter && { startOffset: startAfter }) },
      send,
    ))
      for (const item of items) if (item.name !== startAfter) yield infoOf(item);
  }

  async *prefixes(prefix: string, send: Send): AsyncIterable<string> {
    for await (const { prefixes = [] } of this.#pages({ prefix, delimiter: '/' }, send)) yield* prefixes;
  }

  delete([key = '']: readonly string[]): Promise<unknown> {
    return this.#bucket.file(key).delete();
  }

  #pages(query: object, send: Send): AsyncIterable<Listing> {
    const fields = 'items(name,size,timeCreated,generation),prefixes,nextPageToken';
    return pages<Listing, string>(
      send,
      async (pageToken) =>
        (
          await this.#bucket.getFiles({
            ...query,
            ...(pageToken && { pageToken }),
            fields,
            autoPaginate: false,
          })
        )[2] as Listing,
      (page) => page.nextPageToken,
    );
  }
}
