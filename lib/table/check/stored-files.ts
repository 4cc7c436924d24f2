// Sets a version's file list against what the store holds.
import { inParallel } from '../../base/concurrency.ts';
import { SiltError } from '../../base/errors.ts';
import { fileListLiteral } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { decodedPath, liveFiles } from '../../log/file-list.ts';
import { damaged, type Snapshot } from '../../log/snapshot.ts';
import { vectorKey } from '../../protocol/deletion-vectors.ts';
import { rootOf } from '../../storage/folder-or-bucket.ts';
import type { ObjectInfo } from '../../storage/object-store.ts';
import { fileUrl, isAbsolute, locate } from '../scan/file-urls.ts';

const MAX_REPORTED = 1000;

export interface MissingFile {
  key: string;
  size: bigint;
  /** Null where it is absent. */
  storedSize: bigint | null;
}

/** A FROM item for a store's listing, which may be too long to hold in memory: `key`, `size`, `modifiedMs`. */
export async function listedFiles(session: Session, objects: AsyncIterable<ObjectInfo>): Promise<string> {
  async function* chunks(): AsyncGenerator<string> {
    let lines = '';
    for await (const { key, size, modifiedMs } of objects) {
      lines += `${JSON.stringify({ key, size, modifiedMs })}\n`;
      if (lines.length < 65_536) continue;
      yield lines;
      lines = '';
    }
    yield lines;
  }
  const path = await session.newFile(chunks());
  return `read_json(${fileListLiteral([path])}, format = 'newline_delimited', columns = {key: 'VARCHAR', size: 'BIGINT', modifiedMs: 'DOUBLE'})`;
}

/** The live files under the table's root that are absent, or not of their logged size. */
export async function missingFiles(session: Session, snapshot: Snapshot): Promise<MissingFile[]> {
  const stored = await listedFiles(session, snapshot.store.list(''));
  return session.rows<MissingFile>(`
    SELECT key, size, storedSize FROM (SELECT ${decodedPath('path')} AS key, size FROM ${await liveFiles(session, snapshot)} WHERE NOT ${isAbsolute('path')})
    LEFT JOIN (SELECT key, size AS storedSize FROM ${stored}) USING (key)
    WHERE storedSize IS DISTINCT FROM size ORDER BY key LIMIT ${MAX_REPORTED}`);
}

/** The files that hold a version's deletion vectors, each with the `pathOrInlineDv` that names it. */
export async function vectorFiles(
  session: Session,
  snapshot: Snapshot,
): Promise<{ name: string; url: string; size: number }[]> {
  const stored = `(FROM (SELECT deletionVector.* FROM ${await liveFiles(session, snapshot)}) WHERE storageType IN ('u', 'p'))`;
  const absolute = await fileUrl(
    session,
    snapshot,
    `(FROM ${stored} WHERE storageType = 'p')`,
    'pathOrInlineDv',
  );
  const vectors = await session.rows<{ name: string; url: string | null; size: number }>(`
    SELECT pathOrInlineDv AS name, CASE WHEN storageType = 'p' THEN ${absolute} END AS url, sum(sizeInBytes)::DOUBLE AS size
    FROM ${stored} GROUP BY ALL`);
  return vectors.map(({ name, url, size }) => ({
    name,
    url: url ?? rootOf(snapshot.store) + vectorKey(name),
    size,
  }));
}

export function fileGone({ name, version }: Snapshot, file: string): SiltError {
  return new SiltError(
    'version_not_found',
    `Version ${version} of ${name} cannot be brought back: its file ${file} is gone. Nothing was changed; choose a later version.`,
  );
}

/** Refuses a version that lacks a data file or a deletion vector, wherever that lies. */
export async function assertWhole(session: Session, snapshot: Snapshot): Promise<void> {
  const [gone] = await missingFiles(session, snapshot);
  if (gone?.storedSize === null) throw fileGone(snapshot, gone.key);
  if (gone)
    throw damaged(
      snapshot.name,
      `the data file ${gone.key} has ${gone.storedSize} bytes, but the log says ${gone.size}.`,
    );
  const files = await liveFiles(session, snapshot);
  const borrowed = await session.rows<{ url: string }>(
    `SELECT ${await fileUrl(session, snapshot, files)} AS url FROM ${files} WHERE ${isAbsolute('path')}`,
  );
  const stores = borrowed.length > 0 ? await snapshot.neighbours() : undefined;
  const known = stores ? { ...snapshot, neighbours: async () => stores } : snapshot;
  await inParallel([...borrowed, ...(await vectorFiles(session, snapshot))], async ({ url }) => {
    const { store, key } = await locate(known, url);
    if (!(await store.head(key))) throw fileGone(snapshot, url);
  });
}
