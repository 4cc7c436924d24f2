// Sets a version's file list against what the store holds.
import { isAbsolute } from './file-urls.ts';
import { writeFile } from 'node:fs/promises';
import { fileListLiteral } from '../base/quote.ts';
import type { Session } from '../engine/session.ts';
import { decodedPath, liveFiles } from '../log/file-list.ts';
import type { Snapshot } from '../log/snapshot.ts';

const MAX_REPORTED = 1000;

export interface MissingFile {
  key: string;
  size: bigint;
  /** Null where it is absent. */
  storedSize: bigint | null;
}

/** The live files under the table's root that are absent, or not of their logged size. */
export async function missingFiles(session: Session, snapshot: Snapshot): Promise<MissingFile[]> {
  async function* listing(): AsyncGenerator<string> {
    let lines = '';
    for await (const { key, size } of snapshot.store.list('')) {
      lines += `${JSON.stringify({ key, storedSize: size })}\n`;
      if (lines.length < 65_536) continue;
      yield lines;
      lines = '';
    }
    yield lines;
  }
  const path = session.newPath();
  await writeFile(path, listing());
  return session.rows<MissingFile>(`
    SELECT key, size, storedSize FROM (SELECT ${decodedPath('path')} AS key, size FROM ${await liveFiles(session, snapshot)} WHERE NOT ${isAbsolute('path')})
    LEFT JOIN read_json(${fileListLiteral([path])}, format = 'newline_delimited', columns = {key: 'VARCHAR', storedSize: 'BIGINT'}) USING (key)
    WHERE storedSize IS DISTINCT FROM size ORDER BY key LIMIT ${MAX_REPORTED}`);
}
