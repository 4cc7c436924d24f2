// Makes plain Parquet copies of files that cannot be handed out as they are. Each day's copies have a folder,
// and are handed out only on that day, so that a bucket may expire them by age.
import { writeFile } from 'node:fs/promises';
import { present } from '../base/collections.ts';
import { inParallel } from '../base/concurrency.ts';
import { SiltError } from '../base/errors.ts';
import { DAY_MS } from '../base/limits.ts';
import type { Resolver } from '../catalog/resolver.ts';
import type { Session } from '../engine/session.ts';
import type { Snapshot } from '../log/snapshot.ts';
import { deleteAll } from '../storage/folder-or-bucket.ts';
import { prefixed } from '../storage/prefixed.ts';
import type { LiveTable } from '../table/table.ts';
import { strayFiles } from './lenders.ts';
import type { FilePart } from './parts.ts';
import { type PlainFile, plainFiles, type SharedDefinition, writeCopy } from './plain-files.ts';
import { storeCopy } from './races.ts';

export type StoredFile = Required<PlainFile> & { isCopy: boolean };

export interface Handout {
  session: Session;
  resolver: Resolver;
  /** The table as the request found it. */
  source: LiveTable;
  snapshot: Snapshot;
  shape: SharedDefinition;
  deadlineMs: number;
}

function folderAt(timeMs: number): string {
  return `${new Date(timeMs).toISOString().slice(0, 10)}/`;
}

export function todaysKey({ services }: Resolver, id: string): string {
  return `${folderAt(services.runtime.now())}${id}.parquet`;
}

/** Makes the copies that are not there yet, and leaves out those with no rows. Past `deadlineMs` it starts no second one. */
async function withCopies(
  { session, resolver, source, shape, deadlineMs }: Handout,
  files: readonly PlainFile[],
): Promise<StoredFile[]> {
  const [store, { runtime }] = [resolver.storage.copies, resolver.services];
  const nowMs = runtime.now();
  const keyOf = (id: string, timeMs = nowMs): string => `${folderAt(timeMs)}${id}.parquet`;
  const wanted = new Map(files.flatMap(({ id, part, stored }) => (stored ? [] : [[id, part] as const])));
  const sizes = new Map(
    await inParallel(wanted.keys(), async (id) => [id, (await store.head(keyOf(id)))?.size] as const),
  );
  const missing = [...wanted].filter(([id]) => sizes.get(id) === undefined);
  for (const [index, [id, part]] of missing.entries()) {
    if (index > 0 && runtime.now() > deadlineMs) {
      throw new SiltError(
        'not_ready',
        `${missing.length - index} of ${files.length} files are still to be made ready. Send the request again; it goes on from here.`,
      );
    }
    await session.step(async () => {
      let path = session.newPath();
      // A reader that renews its URLs over midnight must find the same bytes.
      if (!(await store.download(keyOf(id, nowMs - DAY_MS), path)))
        path = (await writeCopy(session, shape, part)) ?? (await writeFile(path, '').then(() => path));
      sizes.set(id, await storeCopy(store, keyOf(id), path, [source]));
    });
  }
  return files
    .map(({ part, id, stored }) => ({
      part,
      id,
      isCopy: !stored,
      stored: stored ?? { store, key: keyOf(id), size: present(sizes.get(id)) },
    }))
    .filter(({ stored }) => stored.size > 0);
}

/** The files to give out for `parts`: data files where those will do, and otherwise copies. */
export async function filesToHandOut(handout: Handout, parts: readonly FilePart[]): Promise<StoredFile[]> {
  const { session, resolver, snapshot, shape } = handout;
  const strays = await strayFiles(
    resolver,
    snapshot,
    parts.map(({ url }) => url),
  );
  const plain = await plainFiles(session, snapshot, shape, parts, strays);
  return withCopies(handout, plain);
}

/** Deletes the copies from before yesterday. */
export async function expireCopies({ storage: { copies }, services: { runtime } }: Resolver): Promise<void> {
  for (const day of await copies.listFolders(''))
    if (`${day}/` < folderAt(runtime.now() - DAY_MS)) await deleteAll(prefixed(copies, `${day}/`));
}
