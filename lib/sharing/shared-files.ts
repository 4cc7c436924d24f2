// The files that a recipient is given. Each holds just the rows and columns that it stands for.
import { present } from '../base/collections.ts';
import { liveFiles } from '../log/file-list.ts';
import { physical } from '../protocol/schema/column-mapping.ts';
import type { Definition } from '../protocol/features.ts';
import { field, struct } from '../protocol/schema/schema.ts';
import type { Changes } from '../table/feed/changes.ts';
import { filesMatching } from '../table/scan/skipping.ts';
import { partitionFields } from '../values/partition-values.ts';
import { type Handout, type StoredFile, filesToHandOut } from './copies.ts';
import { hintedFilter, type Hints } from './hints.ts';
import type { LinkedFile } from './links.ts';
import { type ChangedPart, changedParts, liveParts, type FilePart } from './parts.ts';

/** The bounds of a file with deleted rows may be those of a deleted row, which hints could then search out. */
const LIVE_STATS = `CASE WHEN deletionVector.storageType IS NULL THEN stats
  ELSE json_object('numRecords', try((stats ->> 'numRecords')::BIGINT))::VARCHAR END`;

export interface SharedFile {
  action: 'file' | 'add' | 'remove' | 'cdf';
  id: string;
  stored: LinkedFile;
  /** Under the names that the shape's files use. */
  partitionValues: Record<string, string | null>;
  stats?: string;
  version?: number;
  timestamp?: number;
}

function describer({ snapshot, shape }: Handout): (file: StoredFile) => Omit<SharedFile, 'action'> {
  const [held, shown] = [partitionFields(physical(snapshot)), partitionFields(physical(shape))];
  return ({ id, stored, isCopy, part: { partitionValues, stats, rows } }) => ({
    id,
    stored,
    partitionValues: Object.fromEntries(
      shown.map(({ name }, index) => [name, partitionValues[present(held[index]).name] || null]),
    ),
    // The log's bounds are those of the file before it was copied.
    stats: rows === null ? undefined : (!isCopy && stats) || JSON.stringify({ numRecords: rows }),
  });
}

function firstRows(parts: FilePart[], limit: number): FilePart[] {
  let before = 0;
  return parts.filter(({ rows }) => (before += rows ?? 0) - (rows ?? 0) < limit);
}

export async function versionFiles(handout: Handout, hints: Hints): Promise<SharedFile[]> {
  const { session, snapshot } = handout;
  const files = `(SELECT * REPLACE (${LIVE_STATS} AS stats) FROM ${await liveFiles(session, snapshot)})`;
  const matching = filesMatching(snapshot, files, hintedFilter(snapshot.schema, hints));
  const parts = await liveParts(session, snapshot, `FROM (${matching}) WHERE isWanted`);
  // A file that may match a predicate may have no row that does, so its rows cannot count toward a limit.
  const limit = hints.jsonPredicateHints || hints.predicateHints?.length ? undefined : hints.limitHint;
  const described = describer(handout);
  const stored = await filesToHandOut(handout, limit === undefined ? parts : firstRows(parts, limit));
  return stored.map((file) => ({ action: 'file', ...described(file) }));
}

function withChangeType<T extends Definition>(definition: T): T {
  return { ...definition, schema: struct([...definition.schema.fields, field('_change_type', 'string')]) };
}

/** `handout` is for the last version of the range. */
export async function changeFiles(handout: Handout, changes: Changes): Promise<SharedFile[]> {
  const parts = await changedParts(handout.session, changes);
  const typed = {
    ...handout,
    snapshot: withChangeType(handout.snapshot),
    shape: withChangeType(handout.shape),
  };
  const stored = [
    ...(await filesToHandOut(
      handout,
      parts.filter(({ change }) => change !== null),
    )),
    ...(await filesToHandOut(
      typed,
      parts.filter(({ change }) => change === null),
    )),
  ];
  const described = describer(handout);
  const files = stored.map((file): SharedFile & { version: number } => {
    const { entry, change } = file.part as ChangedPart;
    const { version, timestampMs } = present(changes.commits[entry]);
    const action = change === null ? 'cdf' : change === 'insert' ? 'add' : 'remove';
    return { action, ...described(file), version, timestamp: timestampMs };
  });
  return files.toSorted((a, b) => a.version - b.version);
}
