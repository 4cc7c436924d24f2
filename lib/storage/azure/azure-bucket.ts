// A container of Azure Blob Storage, with or without a hierarchical namespace. Only its URLs load this file and the SDK.
import type { Readable } from 'node:stream';
import type { BlobGetPropertiesResponse, BlobItem, ContainerClient, RestError } from '@azure/storage-blob';
import { compareText, present } from '../../base/collections.ts';
import { messageOf, SiltError } from '../../base/errors.ts';
import { MIB } from '../../base/limits.ts';
import type { AzureAccount } from './azure-account.ts';
import {
  type Bucket,
  type Identity,
  pages,
  type UploadPart,
  type Send,
  type Verdict,
  type Watch,
  type Write,
} from '../bucket.ts';
import type { ObjectInfo } from '../object-store.ts';
import { requestFailure } from '../refusal.ts';
import { httpVerdict } from '../requests.ts';

const ONE_REQUEST_BYTES = 16 * MIB;
const VERDICTS = new Map<string, Verdict>([
  ['BlobNotFound', 'absent'],
  ['PathNotFound', 'absent'],
  ['BlobAlreadyExists', 'unmet'],
  ['ConditionNotMet', 'unmet'],
  ['ServerBusy', 'busy'],
  // Another writer's commit of the blob discarded our staged blocks.
  ['InvalidBlockList', 'busy'],
  ['REQUEST_SEND_ERROR', 'unanswered'],
  ['PARSE_ERROR', 'unanswered'],
]);

type Described = Pick<BlobGetPropertiesResponse, 'contentLength' | 'lastModified' | 'etag'>;

/** The answer to a HEAD has no body, and its code is in a header. */
function codeOf(error: unknown): string {
  const { code, response } = error as RestError;
  return response?.headers.get('x-ms-error-code') ?? code ?? '';
}

/** A listing's ETag comes without the quotes. */
function identityOf(etag: string | undefined): Identity {
  return { etag: `"${present(etag).replaceAll('"', '')}"` };
}

function infoOf(key: string, { contentLength = 0, lastModified, etag }: Described): ObjectInfo {
  return { key, size: contentLength, modifiedMs: lastModified?.getTime() ?? 0, ...identityOf(etag) };
}

/** In a hierarchical namespace, and where Hadoop has written, each folder shows as an empty blob. */
function isFolder({ metadata = {} }: Pick<BlobItem, 'metadata'>): boolean {
  return Object.entries(metadata).some(
    ([name, value]) => /^hdi_isfolder$/i.test(name) && /^true$/i.test(value),
  );
}

export class AzureBucket implements Bucket {
  readonly keysPerDelete = 1;
  readonly #container: ContainerClient;
  readonly #root: string;

  constructor({ service, host }: AzureAccount, container: string) {
    this.#container = service.getContainerClient(container);
    this.#root = `abfss://${container}@${host}/`;
  }

  url(key: string): string {
    return this.#root + key;
  }

  verdictOf(error: unknown): Verdict {
    return VERDICTS.get(codeOf(error)) ?? httpVerdict((error as RestError).statusCode, error);
  }

  /** The SDK's error holds the request, and so a SAS token. It is not kept as the cause, which loggers print. */
  failure(url: string, error: unknown): SiltError {
    const [code, reason = ''] = [codeOf(error), messageOf(error).split('\n')[0]];
    if (error instanceof Error && /Authentication|CredentialUnavailable/.test(error.name))
      return new SiltError(
        'storage_failed',
        `No Azure credentials were found for ${url}. Run az login, or set AZURE_STORAGE_CONNECTION_STRING. (${reason})`,
      );
    const isRefused = code === 'ContainerNotFound' || code.startsWith('Authorization');
    return requestFailure(url, [code, reason].filter(Boolean).join(': '), undefined, isRefused);
  }

  async head(key: string, { signal }: Watch): Promise<(ObjectInfo & { writeId?: string }) | undefined> {
    const blob = await this.#container.getBlobClient(key).getProperties({ abortSignal: signal });
    return isFolder(blob) ? undefined : { ...infoOf(key, blob), writeId: blob.metadata?.siltwrite };
  }

  async open(
    key: string,
    { range }: UploadPart,
    { signal }: Watch,
  ): Promise<{ info: ObjectInfo; body: Readable } | undefined> {
    const blob = await this.#container
      .getBlobClient(key)
      .download(range?.start, range && range.end - range.start, { abortSignal: signal, maxRetryRequests: 0 });
    const body = blob.readableStreamBody as Readable;
    if (!isFolder(blob)) return { info: infoOf(key, blob), body };
    body.on('error', () => undefined).resume();
    return undefined;
  }

  async write(key: string, { content, expected, writeId }: Write, watch: Watch): Promise<Identity> {
    const blob = this.#container.getBlockBlobClient(key);
    const options = {
      conditions: expected === null ? { ifNoneMatch: '*' } : { ifMatch: expected },
      metadata: { siltwrite: writeId },
      maxSingleShotSize: ONE_REQUEST_BYTES,
      abortSignal: watch.signal,
      onProgress: () => watch.progress(),
    };
    const { etag } = await ('bytes' in content
      ? blob.uploadData(content.bytes, options)
      : blob.uploadFile(content.path, options));
    return identityOf(etag);
  }

  /** A hierarchical namespace sorts `/` before all else. From its first folder on, the listing is sorted here. */
  async *list(prefix: string, startAfter: string | undefined, send: Send): AsyncIterable<ObjectInfo> {
    // Both orders agree on what follows a name of letters and digits, such as a version. A server may ignore the hint.
    const startFrom =
      startAfter?.startsWith(prefix) && /^\w+$/.test(startAfter.slice(prefix.length))
        ? startAfter
        : undefined;
    const listing = this.#pages(send, (abortSignal) =>
      this.#container.listBlobsFlat({ prefix, startFrom, includeMetadata: true, abortSignal }),
    );
    let unsorted: ObjectInfo[] | undefined;
    for await (const { segment } of listing) {
      for (const blob of segment.blobItems) {
        if (isFolder(blob)) unsorted ??= [];
        else if (startAfter !== undefined && compareText(blob.name, startAfter) <= 0) continue;
        else if (unsorted) unsorted.push(infoOf(blob.name, blob.properties));
        else yield infoOf(blob.name, blob.properties);
      }
    }
    if (unsorted) yield* unsorted.toSorted((a, b) => compareText(a.key, b.key));
  }

  async *prefixes(prefix: string, send: Send): AsyncIterable<string> {
    const listing = this.#pages(send, (abortSignal) =>
      this.#container.listBlobsByHierarchy('/', { prefix, abortSignal }),
    );
    for await (const { segment } of listing) yield* (segment.blobPrefixes ?? []).map(({ name }) => name);
  }

  delete([key = '']: readonly string[], { signal }: Watch): Promise<unknown> {
    return this.#container.getBlobClient(key).delete({ abortSignal: signal });
  }

  #pages<Page extends { continuationToken?: string }>(
    send: Send,
    listing: (signal: AbortSignal) => { byPage(from: { continuationToken?: string }): AsyncIterator<Page> },
  ): AsyncIterable<Page> {
    return pages<Page, string>(
      send,
      async (continuationToken, { signal }) =>
        (await listing(signal).byPage({ continuationToken }).next()).value as Page,
      (page) => page.continuationToken,
    );
  }
}
