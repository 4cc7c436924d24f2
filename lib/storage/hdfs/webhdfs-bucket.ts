// Reads a Hadoop cluster's files through WebHDFS, its REST API.
import { Readable } from 'node:stream';
import { hasErrno, messageOf, type SiltError } from '../../base/errors.ts';
import { type Bucket, pages, type Send, type UploadPart, type Verdict, type Watch } from '../bucket.ts';
import type { ObjectInfo } from '../object-store.ts';
import { Refusal, requestFailure } from '../refusal.ts';
import { httpVerdict } from '../requests.ts';

interface FileStatus {
  pathSuffix: string;
  type: 'FILE' | 'DIRECTORY' | 'SYMLINK';
  length: number;
  modificationTime: number;
  fileId?: number;
}

interface DirectoryListing {
  partialListing: { FileStatuses: { FileStatus: FileStatus[] } };
  remainingEntries: number;
}

/** A NameNode that has just started asks to be tried again. */
const PASSING_EXCEPTIONS = ['RetriableException', 'SafeModeException'];

class HadoopError extends Error {
  readonly status: number;
  readonly exception: string | undefined;

  constructor(status: number, { exception, message }: { exception?: string; message?: string } = {}) {
    super(exception ? `${exception}: ${message?.split('\n')[0]}` : `HTTP ${status}`);
    this.status = status;
    this.exception = exception;
  }
}

function infoOf(key: string, { length, modificationTime, fileId }: FileStatus): ObjectInfo {
  return { key, size: length, modifiedMs: modificationTime, etag: `${fileId}-${modificationTime}-${length}` };
}

/** A folder's files come where its name and a slash would, as in a bucket. */
function sortKey({ pathSuffix, type }: FileStatus): string {
  return type === 'DIRECTORY' ? `${pathSuffix}/` : pathSuffix;
}

function credentials(): Record<string, string> {
  const { SILT_HDFS_TOKEN: delegation, HADOOP_USER_NAME: user } = process.env;
  if (delegation) return { delegation };
  return user ? { 'user.name': user } : {};
}

export class WebHdfsBucket implements Bucket {
  readonly keysPerDelete = 1;
  readonly #cluster: string;
  readonly #fetch: typeof fetch;

  constructor(cluster: string, send: typeof fetch = fetch) {
    this.#cluster = cluster;
    this.#fetch = send;
  }

  url(key: string): string {
    return `${this.#cluster}/${key}`;
  }

  verdictOf(error: unknown): Verdict {
    // A connection that broke off is tried again. One that cannot be made would only slow down every listing.
    if (!(error instanceof HadoopError))
      return hasErrno((error as Error).cause, 'UND_ERR_SOCKET', 'ECONNRESET') ? 'unanswered' : 'failed';
    if (error.exception === 'FileNotFoundException') return 'absent';
    return PASSING_EXCEPTIONS.includes(error.exception ?? '') ? 'busy' : httpVerdict(error.status, error);
  }

  /** Every failure counts as lasting, so that a cluster which has been shut down holds up no other table. */
  failure(url: string, cause: unknown): SiltError {
    return requestFailure(url, messageOf((cause as Error).cause ?? cause), cause, true);
  }

  async head(key: string, watch: Watch): Promise<ObjectInfo | undefined> {
    const answer = await this.#get(key, { op: 'GETFILESTATUS' }, watch);
    const { FileStatus: status } = (await answer.json()) as { FileStatus: FileStatus };
    return status.type === 'FILE' ? infoOf(key, status) : undefined;
  }

  /** The NameNode redirects to a DataNode, whose answer does not describe the file. */
  async open(key: string, { range }: UploadPart, watch: Watch): ReturnType<Bucket['open']> {
    const info = await this.head(key, watch);
    if (!info) return undefined;
    const { start = 0, end = info.size } = range ?? {};
    const size = Math.max(0, Math.min(end, info.size) - start);
    if (size === 0) return { info: { ...info, size }, body: Readable.from([]) };
    const { body } = await this.#get(key, { op: 'OPEN', offset: String(start), length: String(size) }, watch);
    return { info: { ...info, size }, body: Readable.from(body ?? []) };
  }

  async *list(prefix: string, startAfter: string | undefined, send: Send): AsyncGenerator<ObjectInfo> {
    const after = startAfter?.startsWith(prefix) ? startAfter.slice(prefix.length) : '';
    // Hadoop sorts a folder by its bare name, so the listing starts before any such name that `after` begins with.
    const from = /^[^ -/]*/.exec(after)?.[0].slice(0, -1) ?? '';
    for (const status of await this.#entries(prefix, from, send)) {
      const key = prefix + sortKey(status);
      if (status.type === 'DIRECTORY') yield* this.list(key, startAfter, send);
      else if (status.type === 'FILE' && key > (startAfter ?? '')) yield infoOf(key, status);
    }
  }

  async *prefixes(prefix: string, send: Send): AsyncGenerator<string> {
    for (const status of await this.#entries(prefix, '', send))
      if (status.type === 'DIRECTORY') yield prefix + sortKey(status);
  }

  write(key: string): Promise<never> {
    return Promise.reject(this.#readOnly(key));
  }

  delete([key = '']: readonly string[]): Promise<never> {
    return Promise.reject(this.#readOnly(key));
  }

  #readOnly(key: string): SiltError {
    return new Refusal(
      'unsupported',
      `Siltlake only reads Hadoop, so it cannot change ${this.url(key)}. Copy the table into the lake with DEEP CLONE, and change the copy.`,
    );
  }

  async #entries(folder: string, from: string, send: Send): Promise<FileStatus[]> {
    const read = async (startAfter = from, watch: Watch): Promise<DirectoryListing | undefined> => {
      const query = { op: 'LISTSTATUS_BATCH', ...(startAfter && { startafter: startAfter }) };
      const answer = await this.#get(folder, query, watch).catch((error: unknown) => {
        if (this.verdictOf(error) !== 'absent') throw error;
      });
      return ((await answer?.json()) as { DirectoryListing: DirectoryListing } | undefined)?.DirectoryListing;
    };
    const statusesOf = (page?: DirectoryListing): FileStatus[] =>
      page?.partialListing.FileStatuses.FileStatus ?? [];
    const nextOf = (page?: DirectoryListing): string | undefined =>
      page?.remainingEntries ? statusesOf(page).at(-1)?.pathSuffix : undefined;
    const entries: FileStatus[] = [];
    // Listing a file gives that file, with no name.
    for await (const page of pages(send, read, nextOf))
      entries.push(...statusesOf(page).filter(({ pathSuffix }) => pathSuffix !== ''));
    return entries.toSorted((a, b) => (sortKey(a) < sortKey(b) ? -1 : 1));
  }

  async #get(key: string, query: Record<string, string>, { signal }: Watch): Promise<Response> {
    const origin = this.#cluster.replace(/^(s?)webhdfs/, 'http$1');
    const path = key.split('/').map(encodeURIComponent).join('/');
    const parameters = new URLSearchParams({ ...query, ...credentials() }).toString();
    const answer = await this.#fetch(`${origin}/webhdfs/v1/${path}?${parameters}`, { signal });
    if (answer.ok) return answer;
    const body = (await answer.json().catch(() => ({}))) as { RemoteException?: object };
    throw new HadoopError(answer.status, body.RemoteException);
  }
}
