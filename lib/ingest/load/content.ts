// The bytes that a delivery brings: one file, or all the files of a marker's folder.
import { posix } from 'node:path';
import { present, sum } from '../../base/collections.ts';
import { inParallel } from '../../base/concurrency.ts';
import { hasCode, hasErrno, ignoring } from '../../base/errors.ts';
import { readRange } from '../../base/files.ts';
import { sha256, sha256OfChunks, sha256OfFile, sha256OfStarts } from '../../base/hash.ts';
import type { Session } from '../../engine/session.ts';
import {
  assertFileSize,
  type Decompressed,
  HEAD_BYTES,
  TooLargeToHold,
  type Unpacked,
} from '../../formats/decode.ts';
import { startOfFile } from '../../formats/text/grown-text.ts';
import { unpack } from '../../formats/open.ts';
import { bytesOf } from '../../formats/split/pieces.ts';
import type { LoadPart } from '../../protocol/actions.ts';
import type { ReceiptEntry } from '../../receipts/receipt.ts';
import type { ObjectInfo, ObjectStore } from '../../storage/object-store.ts';
import type { Delivery } from '../landing/delivery.ts';
import { folderOf, isIgnored } from '../landing/landing-path.ts';
import { listParts } from '../landing/exports.ts';

export interface ContentFile {
  /** Its path under landing/. */
  file: string;
  object: ObjectInfo;
  /** Where it can be read on this machine. Empty for a file that is split. */
  path: string;
  sha256: string;
  /** By length, the hashes of its first bytes. */
  hashStarts(lengths: number[]): Promise<Map<number, string>>;
  /** Its content, if it is compressed, sound and not split. */
  unpack(): Promise<Unpacked | undefined>;
  /** What can be known of that content without holding it, and so also where the file is split. */
  decompressed(): Promise<Decompressed | undefined>;
  /** The fault of a content that is too large for this process, though its compressed file is not. */
  excess?(): Promise<TooLargeToHold | undefined>;
}

export interface Content {
  /** For a folder, of its files' names and hashes. */
  sha256: string;
  size: number;
  parts: ContentFile[];
  /** Set for a marker's folder: says which files in it are this table's. */
  belongs?: (file: string) => boolean;
  /** PURGE erased rows of it, under any path of the table. */
  isErased?: boolean;
}

/** What is being worked out about a local file already. Undefined where nothing is. */
export interface BegunContent {
  hashOf(path: string): Promise<string | undefined>;
  contentOf(path: string): Promise<Unpacked> | undefined;
}

type Listed = Pick<ContentFile, 'file' | 'object'>;

/** A delivery's hashes outlast a lost race, by key and ETag. */
export type Hashes = Map<string, string>;

async function listFolder(delivery: Delivery, belongs: (file: string) => boolean): Promise<Listed[]> {
  return (await listParts(delivery)).filter(
    ({ file }) => !isIgnored(file) && posix.basename(file) !== posix.basename(delivery.file) && belongs(file),
  );
}

/** What is wrong with a file is for its load to say. */
const ignoreUnsound = ignoring('bad_file', 'limit_exceeded');

async function described(unpacked: Unpacked | undefined): Promise<Decompressed | undefined> {
  if (!unpacked) return undefined;
  const { path, ...content } = unpacked;
  return {
    ...content,
    head: await readRange(path, 0, HEAD_BYTES),
    hashStarts: (lengths) => sha256OfStarts(path, lengths),
  };
}

/** By length, the hashes of the first bytes of a compressed file's content. */
export async function unpackedStarts(part: ContentFile, lengths: number[]): Promise<Map<number, string>> {
  const content = lengths.length > 0 ? await part.decompressed() : undefined;
  return content?.hashStarts(lengths) ?? new Map();
}

export async function readContent(
  session: Session,
  delivery: Delivery,
  hashes: Hashes,
  belongs?: Content['belongs'],
  begun?: BegunContent,
): Promise<Content> {
  const listed = belongs ? await listFolder(delivery, belongs) : [delivery];
  const parts = await inParallel(listed, async ({ file, object }): Promise<ContentFile> => {
    const { split } = delivery;
    if (split) {
      const whole = present((await split.hashes([object.size])).get(object.size));
      return {
        file,
        object,
        path: '',
        sha256: whole,
        hashStarts: (lengths) => split.hashes(lengths),
        unpack: async () => undefined,
        decompressed: () => split.decompressed(session),
      };
    }
    assertFileSize(object.size, session.limits);
    const local = await session.localPath(delivery.store, object);
    const path = delivery.isStart && !belongs ? await startOfFile(session, local, object.size) : local;
    const name = `${object.key}\n${object.etag}`;
    const hash = hashes.get(name) ?? (await begun?.hashOf(path)) ?? (await sha256OfFile(path));
    hashes.set(name, hash);
    let unpacking: Promise<Unpacked | undefined> | undefined;
    const unpacked = (): Promise<Unpacked | undefined> =>
      (unpacking ??= begun?.contentOf(path) ?? unpack(session, path));
    return {
      file,
      object,
      path,
      sha256: hash,
      hashStarts: (lengths) => sha256OfStarts(path, lengths),
      unpack: () => unpacked().catch(ignoreUnsound),
      excess: () =>
        unpacked().then(
          () => undefined,
          (error: unknown) => (error instanceof TooLargeToHold ? error : undefined),
        ),
      decompressed: async () => described(await unpacked().catch(ignoreUnsound)),
    };
  });
  const names = parts.map((part) => [part.file.slice(folderOf(delivery.file).length), part.sha256]);
  return {
    sha256: belongs ? sha256(JSON.stringify(names)) : (parts[0]?.sha256 ?? ''),
    size: sum(parts.map(({ object }) => object.size)),
    parts,
    belongs,
  };
}

/** Reads a file that is no delivery, to compare it with one. Undefined where there is none. */
export async function readFileAt(
  session: Session,
  store: ObjectStore,
  key: string,
): Promise<ContentFile | undefined> {
  const object = await store.head(key);
  return (
    object && (await readContent(session, { file: key, store, object, origin: 'direct' }, new Map())).parts[0]
  );
}

/** For `catch`: a file that is gone, closed to us or too large to read shows nothing. */
export function ignoreUnreadable(error: unknown): undefined {
  if (!hasErrno(error, 'ENOENT', 'EACCES', 'EPERM') && !hasCode(error, 'not_found', 'limit_exceeded'))
    throw error;
}

/**
 * What has changed since the content was read. A version of an object cannot; but a local file is read
 * in place while its writer may not be done, and a folder is only what it was for as long as its marker is.
 */
export async function changedSince(
  delivery: Delivery,
  { parts, belongs }: Content,
): Promise<'file' | 'folder' | undefined> {
  const { store, object } = delivery;
  const isSame = (a: ObjectInfo | undefined, b: ObjectInfo | undefined): boolean =>
    a?.key === b?.key &&
    a?.etag === b?.etag &&
    (a?.versionId ?? b?.versionId) === (b?.versionId ?? a?.versionId);
  if (!belongs && (object.versionId !== undefined || delivery.isStart)) return undefined;
  if (!isSame(await store.head(object.key), object)) return 'file';
  if (!belongs) return undefined;
  const now = await listFolder(delivery, belongs);
  const isAsRead =
    now.length === parts.length && now.every((part, at) => isSame(part.object, parts[at]?.object));
  return isAsRead ? undefined : 'folder';
}

/** A folder's files, as its receipt lists them. */
export function loadPartsOf({ parts, belongs }: Content): LoadPart[] | undefined {
  if (!belongs) return undefined;
  return parts.map(({ file, sha256: hash, object }) => ({
    file,
    sha256: hash,
    upload: object.versionId ?? object.etag,
  }));
}

/** Whether a longer upload of the path starts with the content. Only a versioned bucket still has its bytes. */
export async function isStartOf(
  session: Session,
  { store, object }: Delivery,
  content: Content,
  { size, upload, unpacked }: ReceiptEntry,
): Promise<boolean> {
  if (object.versionId === undefined || upload === undefined) return false;
  try {
    const own = unpacked && (await content.parts[0]?.unpack());
    if (own && own.size <= unpacked.size) {
      const path = await session.newFile(bytesOf({ store, object: { ...object, size, versionId: upload } }));
      const longer = await unpack(session, path).catch(ignoreUnsound);
      return !!longer && (await sha256OfFile(longer.path, own.size)) === own.sha256;
    }
    if (size <= content.size) return false;
    const start = bytesOf({ store, object: { ...object, versionId: upload } });
    return (
      content.size === 0 || (await sha256OfChunks(start, [content.size])).get(content.size) === content.sha256
    );
  } catch (error) {
    if (hasCode(error, 'not_found')) return false;
    throw error;
  }
}
