// Moves file actions between the engine and the log. A whole version's go as lines, so that no object is made for each.
import { readFile } from 'node:fs/promises';
import { literal } from '../../base/quote.ts';
import type { Session } from '../../engine/session.ts';
import { FILE_ACTION_FIELDS } from '../../log/file-list.ts';
import type { Add, Remove } from '../../protocol/actions.ts';
import { AS_LINES } from '../../values/value-text.ts';

/** Writes a member of a JSON object. For a NULL column it gives NULL, which `concat` skips. */
function optional(column: string, json = `to_json(${column})`): string {
  return `',"${column}":' || ${json}`;
}

async function actionLines(
  session: Session,
  files: string,
  kind: 'add' | 'remove',
  dataChange: boolean,
  members: string[],
): Promise<Buffer> {
  const path = session.newPath();
  const shared = [
    optional('partitionValues', "coalesce(to_json(partitionValues), '{}')"),
    optional('deletionVector', "json_merge_patch('{}', to_json(deletionVector))"),
    ...['size', 'baseRowId', 'defaultRowCommitVersion'].map((column) => optional(column)),
  ];
  const line = `concat('{"${kind}":{"path":', to_json(path), ',"dataChange":${dataChange}', ${[...shared, ...members].join(', ')}, '}}')`;
  await session.run(`COPY (SELECT ${line} FROM ${files}) TO ${literal(path)} (${AS_LINES})`);
  return readFile(path);
}

/** `files` is a FROM item like `liveFiles`, here and in `addLines`. */
export function removeLines(
  session: Session,
  files: string,
  nowMs: number,
  dataChange = true,
): Promise<Buffer> {
  return actionLines(session, files, 'remove', dataChange, [
    literal(`,"deletionTimestamp":${nowMs},"extendedFileMetadata":true`),
  ]);
}

export function addLines(session: Session, files: string, dataChange = true): Promise<Buffer> {
  return actionLines(
    session,
    files,
    'add',
    dataChange,
    ['modificationTime', 'stats', 'tags', 'clusteringProvider'].map((column) => optional(column)),
  );
}

export function removeOf(
  { path, partitionValues, size, deletionVector, baseRowId, defaultRowCommitVersion }: Add,
  nowMs: number,
  dataChange: boolean,
): Remove {
  return {
    path,
    deletionTimestamp: nowMs,
    dataChange,
    extendedFileMetadata: true,
    partitionValues,
    size,
    deletionVector,
    baseRowId,
    defaultRowCommitVersion,
  };
}

/** This takes a fraction of the time that a reviver of `JSON.parse` does. */
function withoutNulls(members: Record<string, unknown>): object {
  for (const [name, value] of Object.entries(members)) {
    if (value === null) delete members[name];
    else if (typeof value === 'object') withoutNulls(value as Record<string, unknown>);
  }
  return members;
}

/** Reads the add actions of some files as objects. `files` is a query over `liveFiles`. */
export async function addsOf(session: Session, files: string): Promise<Add[]> {
  const fields = Object.keys(FILE_ACTION_FIELDS.add).join(', ');
  const rows = await session.rows<{ json: string }>(
    `SELECT to_json(struct_pack(${fields})) AS json FROM (${files})`,
  );
  return rows.map(({ json }) => {
    // A null partition value is a value, where any other null is an absent member.
    const { partitionValues, ...add } = JSON.parse(json);
    return { ...withoutNulls(add), partitionValues: partitionValues ?? {} } as Add;
  });
}

/** Turns add actions into a FROM item like `liveFiles`, with any `more` fields of these types. */
export function asFiles(adds: readonly Add[], more: Record<string, string> = {}): string {
  return `(SELECT unnest(from_json(${literal(JSON.stringify(adds))}, ${literal(JSON.stringify([{ ...FILE_ACTION_FIELDS.add, ...more }]))}), max_depth := 2))`;
}

/** Counts the rows in a file, deleted ones included, where its statistics say. */
export function recordsOf({ stats }: Add): number | undefined {
  try {
    return (JSON.parse(stats ?? '{}') as { numRecords?: number }).numRecords;
  } catch {
    // Some writers log a bare NaN. Statistics are optional, so that is no damage.
    return undefined;
  }
}
