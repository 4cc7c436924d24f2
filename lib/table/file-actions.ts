// Log lines for all of a version's files, written by the engine so that no object is made for each.
import { readFile } from 'node:fs/promises';
import { literal } from '../base/quote.ts';
import type { Session } from '../engine/session.ts';
import { AS_LINES } from '../values/value-text.ts';
import { liveFiles } from '../log/file-list.ts';
import type { Snapshot } from '../log/snapshot.ts';

/** A member of a JSON object; NULL, which `concat` skips, where the column is. */
function optional(column: string, json = `to_json(${column})`): string {
  return `',"${column}":' || ${json}`;
}

async function actionLines(
  session: Session,
  snapshot: Snapshot,
  kind: 'add' | 'remove',
  members: string[],
): Promise<Buffer> {
  const path = session.newPath();
  const shared = [
    optional('partitionValues', "coalesce(to_json(partitionValues), '{}')"),
    optional('deletionVector', "json_merge_patch('{}', to_json(deletionVector))"),
    ...['size', 'baseRowId', 'defaultRowCommitVersion'].map((column) => optional(column)),
  ];
  const line = `concat('{"${kind}":{"path":', to_json(path), ',"dataChange":true', ${[...shared, ...members].join(', ')}, '}}')`;
  await session.run(
    `COPY (SELECT ${line} FROM ${await liveFiles(session, snapshot)}) TO ${literal(path)} (${AS_LINES})`,
  );
  return readFile(path);
}

export function removeLines(session: Session, snapshot: Snapshot, nowMs: number): Promise<Buffer> {
  return actionLines(session, snapshot, 'remove', [
    literal(`,"deletionTimestamp":${nowMs},"extendedFileMetadata":true`),
  ]);
}

export function addLines(session: Session, snapshot: Snapshot): Promise<Buffer> {
  return actionLines(
    session,
    snapshot,
    'add',
    ['modificationTime', 'stats', 'tags', 'clusteringProvider'].map((column) => optional(column)),
  );
}
